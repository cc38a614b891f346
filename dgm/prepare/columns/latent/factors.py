"""The components that move so many columns that no sparse graph accounts for them.

They only serve to keep the graph behind the missing and coarse cells sparse, and stay in the data.
"""

import numpy as np

from dgm.data.subsets import spread_over
from dgm.prepare.columns.latent.graph import normalised, sure_deviate
from dgm.prepare.columns.latent.noise import Noise

_MOST = 30
_GLIMPSE = 256  # columns
_MARGIN = 1.2  # over the largest eigenvalue of noise


def loadings(residuals: np.ndarray, hermite: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal columns, one for each factor of these centred cells, and the share of each that is signal.

    The rest of a component is the columns' own noise. Without it they would be linearly dependent.
    """
    n, p = residuals.shape
    chosen = spread_over(p, _GLIMPSE)
    some = residuals[:, chosen]
    correlation = normalised(some.T @ some)
    most = min(_MOST, len(correlation) // 10, n // 8)
    sizes, directions = (part[..., ::-1][..., :most] for part in np.linalg.eigh(correlation))
    sparse = Noise(hermite[chosen]).sketch(correlation, sure_deviate(p), n, most=2)
    expected = np.einsum("ik,ik->k", directions, sparse @ directions)
    beyond = sizes > _MARGIN * (1 + np.sqrt(len(correlation) / n)) ** 2 * expected
    count = np.flatnonzero(beyond).max(initial=-1) + 1
    scores = some @ directions[:, :count]
    for _ in range(3):  # subspace iteration on all the columns
        found = np.linalg.qr(residuals.T @ scores)[0]
        scores = residuals @ found
    sizes = np.sum(scores**2, axis=0)
    noise = (np.sum(residuals**2) - sizes.sum()) / (p - count)
    return found, 1 - np.sqrt(noise / np.maximum(sizes, noise + 1e-300))


def scores(residuals: np.ndarray, missing: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Each row's factors, given the cells that it has. The others are 0 in `residuals`."""
    found = first = residuals @ loadings
    if loadings.size and missing.any():
        for _ in range(4):
            found = first + (found @ loadings.T * missing) @ loadings
    return found
