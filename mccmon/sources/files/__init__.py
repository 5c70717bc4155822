"""CSV, Parquet and JSON Lines files, read once or followed."""
