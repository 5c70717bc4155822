"""Errors that reach the user as one message, which names the place, the cause and the remedy."""


class Failure(Exception):
    """mccmon cannot go on."""

    exit_code = 1


class BadInput(Failure):
    """The command line, the settings or an input file must change."""

    exit_code = 2


class Unavailable(Exception):
    """Something outside is down for now. Nothing was consumed, so the same call can be made again."""
