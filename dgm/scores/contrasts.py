"""Categories as predictors of a regression, in a table that has continuous columns too."""

from dataclasses import dataclass

import numpy as np

from dgm.kernels.structs import Struct
from dgm.model.additive import MOST_PARAMETERS, contrasts
from dgm.scores.categorical import Categories


@dataclass(frozen=True)
class Contrasts(Struct):
    """Row j of the values is column j's first predictor. Its others are rows starts[j] to starts[j + 1]."""

    starts: np.ndarray
    coarse: np.ndarray  # per column, whether it takes the ordinal model if a category, or else one variance
    additive: bool  # whether a family may do without interactions where it could have them
    memo: np.ndarray  # the scores of logistic regressions, which threads share
    work: np.ndarray  # one thread's scratch space for them


def no_contrasts() -> Contrasts:
    return Contrasts(
        np.empty(0, np.int64), np.empty(0, bool), False, np.empty(0, np.uint64), np.empty((0, 0))
    )


def further_predictors(levels: np.ndarray) -> np.ndarray:
    """How many each column has after its first. One with too many for any regression has none."""
    return np.where(levels > MOST_PARAMETERS, 0, np.maximum(levels - 2, 0))


def with_contrasts(
    values: np.ndarray, categories: Categories, coarse: np.ndarray, additive: bool
) -> tuple[np.ndarray, Contrasts]:
    """The values with each category's contrasts in place of its codes, and where to find those."""
    (p, n), levels = values.shape, categories.levels
    starts = p + np.append(0, np.cumsum(further_predictors(levels)))
    values = np.concatenate([values, np.empty((starts[-1] - p, n))])
    for j in np.flatnonzero((levels > 0) & (levels <= MOST_PARAMETERS)):
        coding = contrasts(np.bincount(categories.codes[j], minlength=levels[j]), ordered=False)
        values[[j, *range(starts[j], starts[j + 1])]] = coding.T[:, categories.codes[j]] * np.sqrt(1 - 1 / n)
    memo = np.zeros(1 << min(max((4096 * p).bit_length(), 16), 23), np.uint64)
    return values, Contrasts(starts, coarse, additive, memo, np.empty((0, 0)))
