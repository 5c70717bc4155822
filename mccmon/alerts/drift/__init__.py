"""Has a model's MCC fallen from its own normal? `watch.Drift` is the way in; docs/drift.md has the method."""
