"""Which components are hidden factors. Measured hubs and small groups of columns belong in the graph."""

import numpy as np

from dgm.prepare.factors.whitening import LEAST_VARIANCE

FEWEST_MOVED = 30
_MOST_OF = 0.5  # of a table's columns will do, since even a factor on all of them moves some hardly at all
SMALL = range(14, 61)  # columns of a table of measurements in which...
_NEARLY_ALL = 0.6  # ...a factor may instead move this share of them, by however little
_CLEAR = 3.0  # standard errors of a loading that moves its column...
_SIZEABLE = 0.2  # ...and its least share of the factor's typical loading
_MEASURED = 2.0  # a column is the factor if it differs from it by no more than this many times its error


def _varimax(directions: np.ndarray) -> np.ndarray:
    """The rotation that puts each of some orthonormal directions on the fewest columns (Kaiser, 1958)."""
    rotation, best = np.eye(directions.shape[1], dtype=directions.dtype), 0.0
    for _ in range(30 if len(rotation) > 1 else 0):
        rotated = directions @ rotation
        left, sizes, right = np.linalg.svd(directions.T @ (rotated * (rotated**2 - 1 / len(directions))))
        rotation = left @ right
        if sizes.sum() < 1.001 * best:
            break
        best = sizes.sum()
    return rotation


def _narrowest(directions: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """The t with `towards` @ t fixed that minimises |directions @ t|_1, by reweighted least squares."""
    combination = towards
    for _ in range(10):
        sizes = np.abs(directions @ combination)
        weighted = directions / np.maximum(sizes, sizes.mean() / 20)[:, None]
        combination = np.linalg.solve(directions.T @ weighted, towards)
    return combination


def unmeasured(directions: np.ndarray, correlations: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A basis for the combinations of components that no single column accounts for.

    `correlations` are the columns' with the components, and `errors` the variances of their scores' errors.
    """
    unique = np.maximum(1 - np.sum(correlations**2, axis=1), LEAST_VARIANCE)
    scaled, basis = correlations * np.sqrt(errors / unique[:, None]), np.eye(len(errors))
    while basis.size:
        sizes = np.sum(scaled**2, axis=1)
        if sizes.max() < 1 / _MEASURED:
            break
        # The hub may be moved by factors too. Its own part is the one that reaches the fewest columns.
        star = _narrowest(directions @ basis, scaled[sizes.argmax()])
        others = np.linalg.svd(star[None])[2][1:].T
        scaled, basis = scaled @ others, basis @ others
    return basis


def broad(directions: np.ndarray, errors: np.ndarray, basis: np.ndarray, n: int, small: bool) -> np.ndarray:
    """The part of `basis` whose factors, made as narrow as they can be, move enough columns."""
    if not basis.size:
        return basis
    basis = basis @ _varimax(directions @ basis.astype(np.float32))
    loadings, p = np.abs(directions @ basis.astype(np.float32)), len(directions)
    clear = loadings > _CLEAR * np.sqrt(errors @ basis**2 / n)
    moved = np.count_nonzero(clear & (loadings > _SIZEABLE * np.linalg.norm(loadings**2, axis=0)), axis=0)
    enough = moved >= min(FEWEST_MOVED, _MOST_OF * max(p, FEWEST_MOVED))
    return basis[:, enough | (clear.mean(axis=0) >= _NEARLY_ALL) if small else enough]
