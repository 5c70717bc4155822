"""Tells you when a production classifier has got worse."""

from typing import TYPE_CHECKING

__all__ = ["Confusion", "mcc"]

if TYPE_CHECKING:
    from mccmon.stats.library import Confusion, mcc
else:
    # The command line passes through here, and `--help` should not wait for numpy.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from mccmon.stats import library

        globals()[name] = getattr(library, name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
