"""Which components are hidden factors. Measured hubs and small groups of columns belong in the graph."""

import numpy as np

from dgm.prepare.selection import LEAST_VARIANCE

FEWEST_MOVED = 30
_MOST_OF = 0.5  # of a table's columns will do, since even a factor on all of them moves some hardly at all
_CLEAR = 3.0  # standard errors of a loading that moves its column...
_SIZEABLE = 0.2  # ...and its least share of the factor's typical loading
_MEASURED = 0.5  # a column is the factor if it tells this much of what all the others do

# Among few columns, some rotation makes any factor look narrow, and some column measures it well. So in a
# small table of measurements the two rules are milder, as long as the factors leave no sparse graph.
SMALL = range(12, 120)  # columns
_JOINED = 0.65  # the share of the pairs that the factors then join; two separate scales join half at most
_FEW = 8  # columns that each must still move, within a quarter and a half of the table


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


def _unmeasured(
    directions: np.ndarray, correlations: np.ndarray, errors: np.ndarray, most: float
) -> np.ndarray:
    """A basis for the combinations of components that no single column accounts for.

    `correlations` are the columns' with the components, and `errors` the variances of their scores' errors.
    """
    unique = np.maximum(1 - np.sum(correlations**2, axis=1), LEAST_VARIANCE)
    scaled, basis = correlations * np.sqrt(errors / unique[:, None]), np.eye(len(errors))
    while basis.size:
        sizes = np.sum(scaled**2, axis=1)
        if sizes.max() < most:
            break
        # The hub may be moved by factors too. Its own part is the one that reaches the fewest columns.
        star = _narrowest(directions @ basis, scaled[sizes.argmax()])
        others = np.linalg.svd(star[None])[2][1:].T
        scaled, basis = scaled @ others, basis @ others
    return basis


def _moved(loadings: np.ndarray, errors: np.ndarray | float) -> np.ndarray:
    """How many columns each factor moves."""
    squares = loadings**2
    typical = np.sum(squares**2, axis=0) / squares.sum(axis=0)
    return np.count_nonzero(squares > np.maximum(_CLEAR**2 * errors, _SIZEABLE**2 * typical), axis=0)


def _broad(
    directions: np.ndarray,
    correlations: np.ndarray,
    errors: np.ndarray,
    basis: np.ndarray,
    n: int,
    fewest: float,
) -> np.ndarray:
    """The part of `basis` whose factors, made as narrow as they can be, move the `fewest` columns.

    They must do so whitened, or they are a graph's long reach, and as recorded, since whitening passes a
    small group's factor on to the group's neighbours.
    """
    if not basis.size:
        return basis
    basis = basis @ _varimax(directions @ basis.astype(np.float32))
    spread = errors @ basis**2 / n
    whitened = _moved(directions @ basis.astype(np.float32), spread)
    recorded = _moved(correlations @ (np.sqrt(errors)[:, None] * basis).astype(np.float32), 0)
    return basis[:, np.minimum(whitened, recorded) >= fewest]


def _joined_share(directions: np.ndarray, errors: np.ndarray, basis: np.ndarray, n: int) -> float:
    """The share of the pairs of columns that the factors join, by two standard errors or more."""
    loadings, p = directions @ basis, len(directions)
    variances = loadings**2 @ (errors @ basis**2) / n
    joined = (loadings @ loadings.T) ** 2 > 4 * (variances + variances[:, None])
    return (joined.sum() - joined.trace()) / (p * (p - 1))


def factor_basis(
    directions: np.ndarray, correlations: np.ndarray, errors: np.ndarray, n: int, mild: bool
) -> np.ndarray:
    """The combinations of some components that are factors. The arguments are those of `_unmeasured`."""
    p = len(directions)
    if mild:
        basis = _unmeasured(directions, correlations, errors, _MEASURED * min(len(errors), 4))
        if _joined_share(directions, errors, basis, n) >= _JOINED:
            return _broad(directions, correlations, errors, basis, n, np.clip(_FEW, p / 4, p / 2))
    basis = _unmeasured(directions, correlations, errors, _MEASURED)
    return _broad(
        directions, correlations, errors, basis, n, min(_MOST_OF * max(p, FEWEST_MOVED), FEWEST_MOVED)
    )
