"""Arithmetic and random bits for kernels' inner loops, which a call to a library would keep from vectorising.

`exp` and `log1p` have a relative error below 1e-11.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from dgm.kernels.jit import jitable

SPLITMIX_STEP = np.uint64(0x9E3779B97F4A7C15)
_LN2 = float(np.log(2))
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))
_inline = jitable(forceinline=True, fastmath={"contract"})


def _bitcast(source: Any, target: Any) -> Any:
    """A function for kernels that reads the bits of one type as another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda context, value: (target(source), generate))


_bits, _from_bits = _bitcast(types.float64, types.int64), _bitcast(types.int64, types.float64)


@_inline
def exp(x: float) -> float:
    """e^x, with x clipped to +-300 so that products of results neither overflow nor go subnormal."""
    x = min(max(x, -300.0), 300.0)
    power = np.floor(x * (1 / _LN2) + 0.5)
    r = x - power * _LN2
    tail = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * tail))))
    return series * _from_bits((np.int64(np.int32(power)) + 1023) << 52)


@_inline
def log1p(x: float) -> float:
    """log(1 + x) for finite x > -1."""
    power = (_bits(1 + x) - _ROOT_HALF_BITS) >> 52
    rest = x if power == 0 else _from_bits(_bits(1 + x) - (power << 52)) - 1
    y = rest / (2 + rest)
    s = y * y
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13))))))
    return np.int32(power) * _LN2 + 2 * y * series


@_inline
def splitmix(state: np.uint64) -> np.uint64:
    """64 random bits from a state that advances by `SPLITMIX_STEP` (Steele, Lea and Flood 2014)."""
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
