"""MCC and what is known about it, in pure numpy."""
