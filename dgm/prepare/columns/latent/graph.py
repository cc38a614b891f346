"""A quick graph of the sure edges among a few hundred columns, and the Gaussian distribution on it."""

import numpy as np

from dgm.prepare.columns.latent import kernels
from dgm.prepare.selection import select_forward

_MOST_NEIGHBOURS = 24  # that one column chooses; a hub has more, who chose it
_SWEEPS = 50


def sure_deviate(p: int) -> float:
    """The |z| that about one of the pairs among p independent columns passes."""
    return float(np.sqrt(max(1.7 * np.log(max(p * (p - 1) / 2, 1)), 11)))


def least_correlation(z: float, n: int) -> float:
    """The correlation among n rows that has this normal deviate."""
    return float(np.sqrt(-np.expm1(-z * z / max(n - 2.5, 1))))


def normalised(matrix: np.ndarray) -> np.ndarray:
    """With a unit diagonal."""
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-12))
    return matrix * np.outer(scale, scale) + np.diag(matrix.diagonal() < 1e-12)


def find_edges(covariance: np.ndarray, z: float, n: int, most: int = _MOST_NEIGHBOURS) -> np.ndarray:
    """The symmetric mask of the pairs in which either column chooses the other, and needs it to the end."""
    least, chosen = least_correlation(z, n) ** 2, np.zeros(covariance.shape, bool)
    found = select_forward(
        normalised(covariance), np.ones(len(chosen)), np.full(min(most, n // 8 + 1), least)
    )
    chosen[found.column, found.predictor] = found.gain > least * (found.gain + found.left[found.column])
    return chosen | chosen.T


def fit_covariance(wanted: np.ndarray, edges: np.ndarray, floors: np.ndarray | float = 1e-5) -> np.ndarray:
    """The covariance that agrees with `wanted` on `edges`, and whose inverse is 0 elsewhere (Dempster 1972).

    `wanted` need not be attainable: each column keeps a share `floors` unexplained, and nears that by steps.
    """
    fitted, joined = np.diag(np.maximum(wanted.diagonal(), 1e-12)), edges.any(axis=1)
    among, floors = np.ix_(joined, joined), np.full(len(wanted), floors)[joined]
    part, wanted, edges = fitted[among], wanted[among], edges[among]
    neighbours, starts = np.flatnonzero(edges) % len(edges), np.append(0, np.cumsum(edges.sum(axis=1)))
    work = np.zeros((len(part) + 3, len(part)))
    for sweep in range(1, _SWEEPS + 1):
        most = part.diagonal() * (1 - np.maximum(floors, 0.5**sweep))
        if kernels.fit_columns(wanted, neighbours, starts, most, work, part) < 1e-7:
            break
    fitted[among] = part
    return fitted


def recolouring(present: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A = (present^-1 wanted)^(1/2): rows x of covariance `present` become rows x A of covariance `wanted`.

    Of all such maps it moves the rows least, in Mahalanobis distance. A column whose covariances are all
    as wanted does not change.
    """
    sizes, directions = np.linalg.eigh(present)
    roots = np.sqrt(np.maximum(sizes, 1e-9))
    whiten = directions / roots
    ratios, axes = np.linalg.eigh(whiten.T @ wanted @ whiten)
    return (whiten @ axes * np.sqrt(ratios.clip(0.01, 100))) @ (directions * roots @ axes).T
