class Restarts:
    """Each call checkpoints a watcher and returns a new one, restored from all checkpoints so far."""

    def __init__(self, make):
        self._make, self.stored = make, {}

    def __call__(self, watcher, _now=None):
        self.stored = {k: v for k, v in (self.stored | dict(watcher.changes())).items() if v is not None}
        restored = self._make()
        restored.restore(self.stored)
        return restored
