"""The daemon's pipeline over finished files, in the data's own time."""
