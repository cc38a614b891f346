"""The one place that sets Numba's options."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}


def _compile(function: F, **options: Any) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))


def kernel(function: F) -> F:
    """Compile with IEEE arithmetic, cached on disk, releasing the GIL."""
    return _compile(function)


def fast_kernel(function: F) -> F:
    """Like `kernel`, but the compiler may reorder floating-point arithmetic."""
    return _compile(function, fastmath=_REORDER)
