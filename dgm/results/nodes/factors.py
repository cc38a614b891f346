"""The groups of variables that hidden factors move together."""

import numpy as np

_ROTATED_ROWS = 2_000  # the variables with the largest loadings decide the rotation
_SALIENT, _STRONG = 0.2, 0.6  # loadings
_NORMAL_LOWER_QUARTILE = 0.3186  # of |z|


def _varimax(loadings: np.ndarray) -> np.ndarray:
    """The rotation that gives each factor's squared loadings the most variance (Kaiser, 1958)."""
    rotation, before = np.eye(loadings.shape[1]), 0.0
    for _ in range(200):
        turned = loadings @ rotation
        squares = turned * turned
        left, values, right = np.linalg.svd(loadings.T @ (turned * (squares - squares.mean(axis=0))))
        rotation = left @ right
        if values.sum() <= before * (1 + 1e-5):
            break
        before = values.sum()
    return rotation


def promax(loadings: np.ndarray) -> np.ndarray:
    """The loadings on factors that may correlate, and each move few variables (Hendrickson and White, 1964).

    What is common to all the variables goes into the factors' correlations, and out of the loadings.
    """
    largest = loadings[np.argsort(-np.vecdot(loadings, loadings), kind="stable")[:_ROTATED_ROWS]]
    simple = largest @ _varimax(largest)
    transform = np.linalg.lstsq(largest, simple * simple * simple)[0]
    transform /= np.maximum(np.linalg.norm(transform, axis=0), 1e-300)
    return loadings @ (transform * np.linalg.norm(np.linalg.pinv(transform), axis=1))  # factors of variance 1


def memberships(loadings: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The variables that a rotated factor singles out, that factor, and their absolute loadings on it.

    A loading counts if it is beyond sampling error, and either strong or over 2.5 times the scale of the
    factor's own. A factor that is salient in over three quarters of the variables singles out none.
    """
    sizes = np.abs(promax(loadings))
    quartile = np.quantile(sizes, 0.25, axis=0)
    least = np.where(
        quartile < _SALIENT, np.minimum(2.5 * quartile / _NORMAL_LOWER_QUARTILE, _STRONG), np.inf
    )
    sizes[sizes < np.maximum(least, max(_SALIENT, 3 / np.sqrt(n)))] = 0
    members = np.flatnonzero(sizes.any(axis=1))
    return members, sizes[members].argmax(axis=1), sizes[members].max(axis=1)
