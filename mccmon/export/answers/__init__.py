"""The answers of `query` and `gate`, written for people and other programs."""
