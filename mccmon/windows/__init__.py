"""Pairs → cells."""
