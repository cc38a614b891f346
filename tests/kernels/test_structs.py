import pickle
from dataclasses import dataclass, replace

import numba
import numpy as np
import pytest

from dgm.kernels.structs import Struct


@dataclass(frozen=True)
class Inner(Struct):
    cube: np.ndarray
    doubled: bool


@dataclass(frozen=True)
class Outer(Struct):
    shift: int
    inner: Inner
    scale: float
    out: np.ndarray


@numba.njit(_nrt=False)
def fill(outer):
    cube = outer.inner.cube
    for i in range(len(outer.out)):
        outer.out[i] = (
            (cube[i, 1, 2] + cube[i][2][-1] + outer.shift) * outer.scale * (1 + outer.inner.doubled)
        )


@pytest.mark.parametrize(("dtype", "doubled"), [(np.int16, True), (float, False)])
def test_a_kernel_sees_every_field_also_of_a_copy(dtype, doubled):
    cube = np.arange(60, dtype=dtype).reshape(4, 3, 5)
    first = Outer(-7, Inner(cube, doubled), 3, np.zeros(4))
    for outer in (pickle.loads(pickle.dumps(first)), replace(first, scale=-0.5, out=np.zeros(2))):
        fill(outer)
        expected = (cube[:, 1, 2] + cube[:, 2, -1] - 7) * outer.scale * (1 + doubled)
        assert outer.out.tolist() == expected[: len(outer.out)].tolist()
    assert not first.out.any()


def test_an_array_with_gaps_is_refused():
    with pytest.raises(AssertionError, match="cube"):
        Inner(np.zeros((4, 3, 5))[::2], True)
