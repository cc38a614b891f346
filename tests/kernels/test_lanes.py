"""Vectors of eight floats, and the arithmetic that is built on them, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dgm.kernels import lanes
from dgm.kernels.jit import kernel
from dgm.kernels.products import add_products
from dgm.kernels.vectormath import exp, log1p, log1p_ratio

numbers = st.floats(-300, 300, allow_subnormal=False)


@kernel
def on_lanes(values, out):
    x = lanes.load(values, 1)
    size = lanes.maximum(x, 0 - x)
    lanes.store(exp(x), out, 0, 0)
    lanes.store(log1p(size), out, 1, 0)
    lanes.store(lanes.where(x >= 1, lanes.sqrt(size), 2 / (1 + size)), out, 2, 0)
    lanes.store(lanes.cumulative(size) + lanes.counting_from(3), out, 3, 0)
    lanes.store(log1p_ratio(size, 500 + x), out, 4, 0)
    return lanes.largest(x), lanes.last(x), lanes.count(x < 0), lanes.total(x)


@given(arrays(float, 9, elements=numbers))
def test_lanes_compute_what_arrays_do(values):
    out, x = np.empty((5, 8)), values[1:]
    assert on_lanes(values, out) == (x.max(), x[-1], (x < 0).sum(), x.cumsum()[-1])
    size = np.abs(x)
    chosen = np.where(x >= 1, np.sqrt(size), 2 / (1 + size))
    expected = [
        np.exp(x),
        np.log1p(size),
        chosen,
        size.cumsum() + np.arange(3, 11),
        np.log1p(size / (500 + x)),
    ]
    np.testing.assert_allclose(out, expected, 1e-11, 1e-300)


@kernel
def on_a_number(x):
    return exp(x), log1p(abs(x)), log1p(-1 / (2 + abs(x)))


@given(numbers)
def test_exp_and_log1p_of_a_number_are_accurate(x):
    expected = (np.exp(x), np.log1p(abs(x)), np.log1p(-1 / (2 + abs(x))))
    np.testing.assert_allclose(on_a_number(x), expected, rtol=1e-11)


@given(st.integers(1, 40), st.integers(1, 9), st.booleans())
def test_products_of_chosen_rows(n, height, symmetric):
    rng = np.random.default_rng(n)
    matrix, left = rng.normal(size=(12, n)).astype(np.float32), rng.integers(12, size=(1, height))
    right = left if symmetric else rng.integers(12, size=(1, 5))
    out = np.zeros((height + 2, right.size))
    add_products(
        matrix, left, np.array([height]), right, np.array([right.size]), np.array([2]), symmetric, out
    )
    np.testing.assert_allclose(out[2:], matrix[left[0]].astype(float) @ matrix[right[0]].T, atol=1e-12)
