"""Arithmetic and random bits for kernels' inner loops, which a call to a library would keep from vectorising.

`exp` and `log1p` take a number or `lanes`. They have a relative error below 1e-11.
"""

from typing import Any

import numpy as np

from dgm.kernels.jit import jitable
from dgm.kernels.lanes import count, floor, maximum, minimum, power_of_two, rounded_log2, where

SPLITMIX_STEP = np.uint64(0x9E3779B97F4A7C15)
_LN2 = float(np.log(2))
_NEAR = 0.172
_inline = jitable(forceinline=True, fastmath={"contract"})


@_inline
def exp(x: Any) -> Any:
    """e^x, with x clipped to +-300 so that products of results neither overflow nor go subnormal."""
    x = minimum(maximum(x, -300.0), 300.0)
    power = floor(x * (1 / _LN2) + 0.5)
    r = x - power * _LN2
    square = r * r  # the terms are grouped so that few products wait for each other (Estrin's scheme)
    middle = (1 / 24 + r * (1 / 120)) + square * (1 / 720 + r * (1 / 5040))
    tail = middle + square * square * (1 / 40320 + r * (1 / 362880))
    series = (1 + r) + square * (1 / 2 + r * (1 / 6)) + square * square * tail
    return series * power_of_two(power)


@_inline
def _twice_atanh(y: Any) -> Any:
    """log((1 + y) / (1 - y)), for |y| up to `_NEAR`."""
    s = y * y
    square = s * s
    tail = (2 / 9 + s * (2 / 11)) + square * (2 / 13)
    return y * ((2 + s * (2 / 3)) + square * (2 / 5 + s * (2 / 7)) + square * square * tail)


@_inline
def log1p(x: Any) -> Any:
    """log(1 + x) for x between -1 and 1e307."""
    power = rounded_log2(1 + x)
    rest = where(power == 0, x, (1 + x) * power_of_two(0 - power) - 1)
    return power * _LN2 + _twice_atanh(rest / (2 + rest))


@_inline
def log1p_ratio(top: Any, bottom: Any) -> Any:
    """log(1 + top / bottom) for positive lanes. Small ratios take a single division."""
    y = top / (2 * bottom + top)
    return log1p(top / bottom) if count(y > _NEAR) else _twice_atanh(y)


@_inline
def splitmix(state: np.uint64) -> np.uint64:
    """64 random bits from a state that advances by `SPLITMIX_STEP` (Steele, Lea and Flood 2014)."""
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
