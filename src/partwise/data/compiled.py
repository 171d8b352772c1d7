"""The one way that hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit

#: Sums may be reordered so that they vectorise, but infinities keep their meaning.
_REORDERING = {"contract", "reassoc", "nsz", "arcp"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, free of the GIL, and cache beside the source or in the user's home."""
    return _compiled(function, nogil=True)


def brief_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that keeps the GIL, for work that is over sooner than another thread can wake."""
    return _compiled(function, nogil=False)


def _compiled(function: Callable[..., Any], nogil: bool) -> Any:
    compiled = njit(nogil=nogil, error_model="numpy", fastmath=_REORDERING)(function)
    # Where neither can be written, as in some containers, each run compiles afresh.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled
