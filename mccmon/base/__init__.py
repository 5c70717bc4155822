"""What every stage stands on: units, errors, compiled loops and durable state."""
