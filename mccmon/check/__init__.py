"""Samples each source and shows how it is understood. It reads and writes no state."""
