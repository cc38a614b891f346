"""Parameters for a given graph, and independent observations from the model that they define."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from scipy.special import logit, ndtri

from dgm.errors import InputError

SWEEPS = 100
DEPTH = 0.7  # the standard deviation of the rows' log depths
LOADING = 1.0  # the standard deviation of the first factor's loadings


@dataclass(frozen=True)
class Blueprint:
    p: int
    pairs: np.ndarray
    shape: str
    mean: float  # of the binary variables


@dataclass(frozen=True)
class Draw:
    columns: np.ndarray  # p x n
    weights: np.ndarray  # one per pair
    binary: np.ndarray  # one flag per variable
    precision: sparse.csr_array | None = None


def _signed(rng: np.random.Generator, count: int, low: float, high: float) -> np.ndarray:
    return rng.uniform(low, high, count) * rng.choice([-1.0, 1.0], count)


def _symmetric(p: int, pairs: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    upper = sparse.csr_array((weights, tuple(pairs.T)), shape=(p, p))
    return upper + upper.T


def _partial_correlations(
    rng: np.random.Generator, p: int, pairs: np.ndarray, shape: str
) -> tuple[np.ndarray, float]:
    """Random entries, on the diagonal that sets the smallest eigenvalue, rescaled to a unit diagonal.

    Returns the partial correlations and the rescaled eigenvalue.
    """
    if not len(pairs):
        return np.empty(0), 1.0
    low, smallest = (0.5, 0.2) if shape == "hub" else (0.75, 0.25)
    entries = _signed(rng, len(pairs), low, 1)
    if shape == "scale-free":  # or else the largest hub would set the diagonal, and weaken every edge
        entries /= np.sqrt(np.bincount(pairs.ravel())[pairs].max(axis=1))
    lowest = eigsh(_symmetric(p, pairs, entries), 1, which="SA", v0=rng.standard_normal(p), tol=1e-9)[0][0]
    diagonal = smallest - round(lowest, 6)
    return -entries / diagonal, smallest / diagonal


def inverse_root_times(matrix: sparse.csr_array, smallest: float, vectors: np.ndarray) -> np.ndarray:
    """matrix^(-1/2) @ vectors to about nine digits, by a Chebyshev series: a factor would fill in."""
    low, high = 0.99 * smallest, abs(matrix).sum(axis=1).max()
    terms = int(11 * np.sqrt(high / low))
    series = np.polynomial.Chebyshev.interpolate(lambda x: x**-0.5, terms, (low, high)).coef
    doubled = (4 * matrix - 2 * (high + low) * sparse.eye_array(matrix.shape[0])) / (high - low)
    previous, current = vectors, doubled @ vectors / 2
    total = series[0] * previous + series[1] * current
    for coefficient in series[2:]:
        previous, current = current, doubled @ current - previous
        total += coefficient * current
    return total


def gaussian(rng: np.random.Generator, design: Blueprint, n: int) -> Draw:
    """A centred normal distribution whose precision matrix has a unit diagonal."""
    p = design.p
    weights, smallest = _partial_correlations(rng, p, design.pairs, design.shape)
    precision = sparse.eye_array(p, format="csr") - _symmetric(p, design.pairs, weights)
    columns = rng.standard_normal((p, n))
    step = max(16, 32_000 // p)  # observations that fit the processor's cache
    for start in range(0, n, step):
        part = columns[:, start : start + step]
        part[:] = inverse_root_times(precision, smallest, np.ascontiguousarray(part))
    return Draw(columns, weights, np.zeros(p, bool), precision)


def _pairwise(rng: np.random.Generator, design: Blueprint, n: int, binary: np.ndarray) -> Draw:
    """Density exp(sum_j field_j x_j + sum_{i<j} weight_ij x_i x_j - sum_{j continuous} x_j^2 / 2)."""
    from dgm.evaluation.gibbs import gibbs  # only these models need Numba

    p, pairs = design.p, design.pairs
    binary_ends = binary[pairs].sum(axis=1)
    weights = _signed(rng, len(pairs), 0.8, 1.6)
    weights[binary_ends == 1] /= 2
    weights[binary_ends == 0] = _partial_correlations(rng, p, pairs[binary_ends == 0], design.shape)[0]
    matrix = _symmetric(p, pairs, weights)
    # Each field offsets the mean pull of the node's neighbours.
    field = binary * logit(design.mean) - matrix @ (binary * design.mean)
    columns = (binary[:, None] & (rng.random((p, n)) < design.mean)).astype(float)
    starts, neighbours = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    gibbs(rng, starts, neighbours, matrix.data, field, binary, columns, SWEEPS)
    return Draw(columns, weights, binary)


def ising(rng: np.random.Generator, design: Blueprint, n: int) -> Draw:
    return _pairwise(rng, design, n, np.ones(design.p, bool))


def mixed(rng: np.random.Generator, design: Blueprint, n: int) -> Draw:
    """Every second variable is binary."""
    return _pairwise(rng, design, n, np.arange(design.p) % 2 == 1)


def dag(rng: np.random.Generator, design: Blueprint, n: int) -> Draw:
    """Arcs run from i to j. The columns are standardised, since growing variances betray the order."""
    p, (source, target) = design.p, design.pairs.T
    weights = _signed(rng, len(source), 0.3, 0.9)
    parents = sparse.csr_array((weights, (target, source)), shape=(p, p))
    columns = rng.standard_normal((p, n))
    for j in np.unique(target):
        row = slice(parents.indptr[j], parents.indptr[j + 1])
        columns[j] += parents.data[row] @ columns[parents.indices[row]]
        if abs(columns[j]).max() > 1e4:
            raise InputError("In a DAG this dense the variances explode. Use a smaller --degree.")
    scale = columns.std(axis=1) if n > 1 else np.ones(p)
    return Draw(columns / scale[:, None], weights * scale[source] / scale[target], np.zeros(p, bool))


def _standardised(columns: np.ndarray) -> np.ndarray:
    return columns / columns.std(axis=1, keepdims=True) if columns.shape[1] > 1 else columns


def with_factors(rng: np.random.Generator, columns: np.ndarray, count: int) -> np.ndarray:
    """Strengths fall smoothly, as in expression data, so no gap in the spectrum gives their number away."""
    p, n = columns.shape
    loadings = rng.normal(size=(p, count)) * LOADING * np.arange(1, count + 1) ** -0.7
    return columns + loadings @ rng.normal(size=(count, n))


def as_items(rng: np.random.Generator, columns: np.ndarray, levels: int) -> np.ndarray:
    """Levels 1, 2... Cuts that would give equal shares are shifted for each item, so that some are skewed."""
    shifted = _standardised(columns) + rng.uniform(-1, 1, (len(columns), 1))
    return 1 + np.searchsorted(ndtri(np.arange(1, levels) / levels), shifted)


def as_counts(rng: np.random.Generator, columns: np.ndarray, rate: float) -> np.ndarray:
    """Poisson counts. Their log rates are the columns, plus a level for each and a depth for each row."""
    p, n = columns.shape
    return rng.poisson(
        rate * np.exp(_standardised(columns) + rng.normal(size=(p, 1)) + rng.normal(0, DEPTH, n))
    )


DRAWS = {"ising": ising, "mixed": mixed, "dag": dag} | dict.fromkeys(
    ("gaussian", "ordinal", "counts"), gaussian
)
