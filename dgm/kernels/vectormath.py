"""Arithmetic and random bits for kernels' inner loops, which a call to a library would keep from vectorising.

`exp` and `log1p` take a number or `lanes`, and have a relative error below 1e-11.
"""

from typing import Any

import numpy as np

from dgm.kernels.jit import jitable
from dgm.kernels.lanes import floor, maximum, minimum, power_of_two, rounded_log2, where

SPLITMIX_STEP = np.uint64(0x9E3779B97F4A7C15)
_LN2 = float(np.log(2))
_inline = jitable(forceinline=True, fastmath={"contract"})


@_inline
def exp(x: Any) -> Any:
    """e^x, with x clipped to +-300 so that products of results neither overflow nor go subnormal."""
    x = minimum(maximum(x, -300.0), 300.0)
    power = floor(x * (1 / _LN2) + 0.5)
    r = x - power * _LN2
    tail = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * tail))))
    return series * power_of_two(power)


@_inline
def log1p(x: Any) -> Any:
    """log(1 + x) for x between -1 and 1e307."""
    power = rounded_log2(1 + x)
    rest = where(power == 0, x, (1 + x) * power_of_two(0 - power) - 1)
    y = rest / (2 + rest)
    s = y * y
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13))))))
    return power * _LN2 + 2 * y * series


@_inline
def splitmix(state: np.uint64) -> np.uint64:
    """64 random bits from a state that advances by `SPLITMIX_STEP` (Steele, Lea and Flood 2014)."""
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
