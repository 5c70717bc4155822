"""Real servers that tests start on loopback."""

import time

PATIENCE = 120


def eventually(found, what):
    """The first true result of `found()`."""
    deadline = time.monotonic() + PATIENCE
    while not (result := found()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return result


def as_user(user):
    """What to put before a command to run it as this user, if any.

    `subprocess` would fork to change the user, which fails once the tests' tasks have reserved much memory.
    """
    return ("setpriv", f"--reuid={user}", "--regid=65534", "--clear-groups") if user else ()
