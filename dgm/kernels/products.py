"""Products of a few chosen rows of a large float32 matrix, summed in float64."""

import numpy as np

from dgm.kernels.jit import fast_kernel


@fast_kernel
def add_products(
    matrix: np.ndarray,
    left: np.ndarray,
    heights: np.ndarray,
    right: np.ndarray,
    widths: np.ndarray,
    starts: np.ndarray,
    symmetric: bool,
    out: np.ndarray,
) -> None:
    """For each set, add the products of its `left` rows with its `right` rows to `out`, from row `starts`."""
    for s in range(len(left)):
        block, last = out[starts[s] :], heights[s] - 1
        for b in range(widths[s]):
            column, stop = matrix[right[s, b]], b + 1 if symmetric else heights[s]
            for a in range(0, stop, 4):  # four rows at a time share each load of `column`
                w, x = matrix[left[s, a]], matrix[left[s, min(a + 1, last)]]
                y, z = matrix[left[s, min(a + 2, last)]], matrix[left[s, min(a + 3, last)]]
                first = second = third = fourth = 0.0
                for i in range(len(column)):
                    value = np.float64(column[i])
                    first, second = first + value * w[i], second + value * x[i]
                    third, fourth = third + value * y[i], fourth + value * z[i]
                sums = (first, second, third, fourth)
                for k in range(a, min(a + 4, stop)):
                    block[k, b] += sums[k - a]
                    if symmetric:
                        block[b, k] = block[k, b]
