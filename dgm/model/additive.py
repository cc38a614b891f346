"""A node's regression in which each parent adds a term of its own, with no interactions.

A continuous parent has a slope. A category has an offset for each level, and those of an ordered one rise in
equal steps. The node is linear, logistic (multinomial for several states) or ordinal.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgm.data.table import Column
from dgm.errors import InputError
from dgm.kernels.glm import WEAK, fit_categories, parameter_count
from dgm.kernels.least_squares import least_squares

MOST_PARAMETERS = 256
FEWEST_ROWS = 3  # a rarer level gets the average offset, for its own would give its rows away


def width(column: Column, ordered: bool) -> int:
    """The number of predictors that stand for a column."""
    return 1 if ordered else max(len(column.levels) - 1, 1)


def is_coarse(values: np.ndarray) -> bool:
    """Whether a quarter of the values are the same. Such a variable is often constant in a small group by
    chance, which a variance for each group would reward without bound. So its regression is additive."""
    values, run = np.sort(values), max(len(values) // 4, 1)
    return bool((values[run:] == values[:-run]).any())


def contrasts(counts: np.ndarray, ordered: bool, fewest: int = 1) -> np.ndarray:
    """Each level's predictors, which are uncorrelated and have mean 0 and variance 1, or are all 0.

    So a prior that treats the predictors alike does not depend on which level comes first.
    """
    levels, shares = np.arange(len(counts)), counts / counts.sum()
    if ordered:
        centred = levels - shares @ levels
        return (centred / (np.sqrt(shares @ centred**2) or np.inf))[:, None]
    coding, seen = np.zeros((len(counts), max(len(counts) - 1, 1))), np.flatnonzero(counts >= fewest)
    if len(seen) > 1:
        centred = np.eye(len(seen))[:, 1:] - counts[seen[1:]] / counts[seen].sum()
        root = np.linalg.cholesky(centred.T * shares[seen] @ centred)
        coding[seen, : len(seen) - 1] = np.linalg.solve(root, centred.T).T
    return coding


class Term(NamedTuple):
    """Estimates and their standard errors. A multinomial node's have a last axis for its states but one."""

    estimate: np.ndarray
    error: np.ndarray


class Additive(NamedTuple):
    constant: Term  # the intercept, or an ordinal node's thresholds
    terms: list[Term]  # for each parent, its slope or its levels' offsets from the first
    residual: float  # a linear node's sum of squares
    log_likelihood: float
    parameters: int
    rows: int


def _encode(cells: np.ndarray, column: Column, ordered: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A parent's predictors; their values where it is 0; and what turns their slopes into its own term."""
    if not column.levels:
        scale = np.array([1 / cells.std() if np.ptp(cells) else 0.0])
        return scale[:, None] * (cells - cells.mean()), -cells.mean() * scale, scale
    codes = cells.astype(np.intp)
    coding = contrasts(np.bincount(codes, minlength=len(column.levels)), ordered, FEWEST_ROWS)
    return coding.T[:, codes], coding[0], coding - coding[0]


def _term(weights: np.ndarray, at: np.ndarray, parameters: np.ndarray, covariance: np.ndarray) -> Term:
    """Weighted sums of the parameters at some positions, which have a row for each equation."""
    variance = np.einsum("...i,eij,...j->...e", weights, covariance[at[:, :, None], at[:, None]], weights)
    estimate, error = weights @ parameters[at].T, np.sqrt(np.maximum(variance, 0))
    return Term(estimate, error) if len(at) > 1 else Term(estimate[..., 0], error[..., 0])


def _fit_linear(predictors: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The intercept and slopes, their covariance, and the residual sum of squares."""
    (d, n), family = predictors.shape, np.vstack([predictors, y - y.mean()])
    fit = least_squares(family @ family.T / n, np.append(np.ones(d), y.std() or 1))
    covariance = np.eye(d + 1)
    varies = np.abs(predictors).sum(axis=1) > 0
    covariance[1:, 1:] = fit.inverse * np.outer(varies, varies)
    return np.append(y.mean(), fit.slopes), covariance * fit.residual / max(n - d - 1, 1), n * fit.residual


def size_of(columns: Sequence[Column], ordered: Sequence[bool]) -> int:
    """The number of parameters in the regression of the last column on the others."""
    predictors = sum(map(width, columns[:-1], ordered))
    states = len(columns[-1].levels)
    return parameter_count(predictors, states, ordered[-1]) if states else predictors + 2


def fit_additive(
    cells: np.ndarray, columns: Sequence[Column], ordered: Sequence[bool], precision: float = WEAK
) -> Additive:
    """Regress the last column on the others, over the complete rows. `cells` has a row for each column."""
    name, states, size = columns[-1].name, len(columns[-1].levels), size_of(columns, ordered)
    if states == 1:
        raise InputError(f"{name!r} never varies, so it cannot be regressed on its parents. Drop those arcs.")
    if size > MOST_PARAMETERS:
        raise InputError(
            f"The regression of {name!r} on its parents has {size:,} parameters, and the limit is "
            f"{MOST_PARAMETERS}. Merge categories, or use fewer parents."
        )
    if (incomplete := np.isnan(cells).any(axis=0)).all():
        raise InputError(f"No row has both {name!r} and all its parents.")
    *parents, y = cells[:, ~incomplete] if incomplete.any() else cells
    blocks, origins, decoders = zip(*map(_encode, parents, columns, ordered), strict=True)
    predictors, origin, residual = np.vstack(blocks), np.concatenate(origins), 0.0
    if states:
        parameters, covariance, log_likelihood = fit_categories(predictors, y, states, ordered[-1], precision)
    else:
        parameters, covariance, residual = _fit_linear(predictors, y)
        log_likelihood = -len(y) / 2 * (np.log(2 * np.pi * residual / len(y)) + 1)
    if ordered[-1]:
        at = np.arange(size)[None]
        weights = np.hstack([np.tile(-origin, (states - 1, 1)), np.eye(states - 1)])
        slopes = at[:, : len(origin)]
    else:
        at = np.arange(len(parameters)).reshape(-1, len(origin) + 1)
        weights, slopes = np.append(1, origin), at[:, 1:]
    parts = np.split(slopes, np.cumsum([len(block) for block in blocks])[:-1], axis=1)
    terms = [
        _term(decoder, part, parameters, covariance) for decoder, part in zip(decoders, parts, strict=True)
    ]
    return Additive(_term(weights, at, parameters, covariance), terms, residual, log_likelihood, size, len(y))
