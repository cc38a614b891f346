"""Low-rank updates of large matrices, in one pass and with no temporary."""

import numpy as np
from scipy.linalg import get_blas_funcs


def subtract_product(target: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`target - left @ right`. A `target` in C order is overwritten."""
    if not left.size:
        return target
    gemm = get_blas_funcs("gemm", (target,))
    return gemm(-1, right.T, left.T, 1, target.T, overwrite_c=True).T
