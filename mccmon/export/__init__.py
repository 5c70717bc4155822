"""One immutable snapshot → metrics, JSON, page and table."""
