"""Cells → alert states."""
