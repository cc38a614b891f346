"""Let the data choose the scale of each relation that has a skewed variable at either end.

A child's equation is for its recorded values or for its normal scores. Each parent enters it through its own
values, its scores, or the mean of the two. The scales on which the graph was learned stand unless the data
speak against them, since a network in which each variable has one scale can be queried exactly.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from dgm.data.knots import along
from dgm.data.table import Column
from dgm.model.additive import fit_additive
from dgm.model.terms import indicators
from dgm.networks.nodes.curves import levelled

SCORES, HALFWAY, VALUES = 0.0, 0.5, 1.0  # a scale is the share that the values have in it
DOUBT = 2.0  # the gain in log-likelihood that another scale needs. Chance gives that under 1 time in 40
NOISE_POINTS, INDEX_POINTS = 100, 40
Scales = tuple[float, ...]  # of a family's parents


@dataclass(frozen=True, eq=False)
class ScaledVariable:
    """`cells` has one row or, if the variable is skewed, its scores and then its values."""

    column: Column
    cells: np.ndarray
    unit: float  # of the values, in a scale that mixes them with the scores

    @property
    def is_skewed(self) -> bool:
        return len(self.cells) == 2

    @property
    def knots(self) -> np.ndarray:
        return np.array(self.column.knots)

    def weights(self, scale: float) -> np.ndarray:
        """Of the scores and the values."""
        return np.array([1 - scale, scale / self.unit if scale < VALUES else scale])

    def on(self, scale: float) -> np.ndarray:
        return self.weights(scale) @ self.cells if self.is_skewed else self.cells[0]

    def curve(self, own: float, scale: float) -> np.ndarray:
        """From the variable's `own` scale to another."""
        pairs = (self.knots if own == SCORES else levelled(self.knots))[:, ::-1]
        return np.column_stack([pairs[:, int(own)], pairs @ self.weights(scale)])


def advantage_of_scores(knots: np.ndarray, cells: np.ndarray, fitted: Sequence[np.ndarray]) -> float:
    """How much better a regression of a variable's scores predicts the mean of its values than one of its
    values does, as a log-likelihood for each row. `cells` and `fitted` are of the scores and of the values.

    Every answer is about that mean. Unlike the models' own likelihoods, this comparison holds for any shape
    of noise, and for rows that differ in size. Rows are weighted by the variance that the scores give them,
    or the largest would decide alone.
    """
    (scores, values), (index, linear) = cells, fitted
    residuals, grid = np.sort(scores - index), np.linspace(index.min(), index.max(), INDEX_POINTS)
    bounds = np.unique(np.linspace(0, len(residuals), NOISE_POINTS + 1).astype(int))
    noise = np.add.reduceat(residuals, bounds[:-1]) / np.diff(bounds)
    possible = along(grid[:, None] + noise, *knots.T[::-1])[0]
    mean, variance = (np.interp(index, grid, x) for x in (possible.mean(axis=1), possible.var(axis=1)))
    weights = 1 / (variance + np.median(variance) + 1e-300)
    ours, theirs = (np.cov(values - guess, aweights=weights) + 1e-300 for guess in (mean, linear))
    return math.log(theirs / ours) / 2


def shared_spreads(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of rows that are clearly large in the same places, and E(a^2 b^2) / E(a^2) E(b^2) for each.

    That is the factor by which the variance of the one's slope on the other exceeds the textbook's (White,
    1980). A network's nodes have independent noise, so its samples cannot show it.
    """
    seen, squares = 1.0 * (residuals == residuals), np.nan_to_num(residuals**2)
    squares = squares * (seen.sum(axis=1) / squares.sum(axis=1).clip(1e-300))[:, None] - seen
    n = (seen @ seen.T).clip(1)
    excess = squares @ squares.T / n
    chance = np.sqrt(np.outer(excess.diagonal(), excess.diagonal()) / n)
    a, b = np.nonzero(np.triu(excess > 2 * chance, 1))
    return a, b, 1 + excess[a, b]


class _Regressions:
    """Least squares of a continuous child on its parents, on any scales, from one table of products."""

    def __init__(self, child: ScaledVariable, parents: Sequence[ScaledVariable]) -> None:
        self.parents = parents
        blocks = [v.cells if v.is_skewed else indicators(v.cells.T, [v.column]).T for v in (*parents, child)]
        self.starts = np.cumsum([0, *map(len, blocks)])
        self.rows = np.vstack(blocks)
        self.rows -= self.rows.mean(axis=1, keepdims=True)
        self.products = self.rows @ self.rows.T
        self.solve = cache(self._solve)

    def _response(self, own: float) -> int:
        return -1 if own == VALUES else self.starts[-2]

    def _solve(self, own: float, scales: Scales) -> tuple[np.ndarray, float]:
        """The fitted values, as weights on `rows`; and the log-likelihood, up to a constant."""
        forms, y = np.eye(len(self.rows))[: self.starts[-2]], self._response(own)
        for parent, start, scale in zip(self.parents, self.starts, scales, strict=False):
            if parent.is_skewed:
                forms[start : start + 2, start : start + 2] = np.outer([1, 0], parent.weights(scale))
        forms /= np.sqrt(np.einsum("ij,ij->i", forms @ self.products, forms).clip(1e-300))[:, None]
        across, among = forms @ self.products[y], forms @ self.products @ forms.T
        slopes = np.linalg.solve(among + 1e-10 * np.eye(len(forms)), across)
        left = max(self.products[y, y] - slopes @ across, 1e-12 * self.products[y, y], 1e-300)
        return slopes @ forms, -self.rows.shape[1] / 2 * math.log(left)

    def likelihood(self, own: float) -> Callable[[Scales], float]:
        """It is tempered where the child's noise is large together with a parent."""
        residuals = (
            self.rows[self._response(own)] - self.solve(own, (HALFWAY,) * len(self.parents))[0] @ self.rows
        )
        a, _, factors = shared_spreads(np.vstack([residuals, self.rows[: self.starts[-2]]]))
        spread = factors[a == 0].max(initial=1)
        return lambda scales: self.solve(own, scales)[1] / spread


def _climb(
    log_likelihood: Callable[[Scales], float], parents: Sequence[ScaledVariable], usual: Scales
) -> Scales:
    """Change one parent's scale at a time, for as long as that pays."""

    def merit(scales: Scales) -> float:
        changes = sum(a != b for a, b in zip(scales, usual, strict=True)) + scales.count(HALFWAY)
        return log_likelihood(scales) - DOUBT * changes

    best, before = usual, None
    while best != before:
        before = best
        for k in (k for k, parent in enumerate(parents) if parent.is_skewed):
            others = ((*best[:k], scale, *best[k + 1 :]) for scale in (SCORES, HALFWAY, VALUES))
            best = max(best, *others, key=merit)
    return best


def own_scale(child: ScaledVariable, parents: Sequence[ScaledVariable], usual: Mapping[str, float]) -> float:
    """The `usual` one, unless the other is clearly better."""
    regressions, start = _Regressions(child, parents), tuple(usual[parent.column.name] for parent in parents)
    fitted = []
    for own, cells in zip((SCORES, VALUES), child.cells, strict=True):
        weights = regressions.solve(own, _climb(regressions.likelihood(own), parents, start))[0]
        fitted.append(cells.mean() + weights @ regressions.rows)
    gain, doubt = len(cells) * advantage_of_scores(child.knots, child.cells, fitted), DOUBT + len(parents) / 2
    return usual[child.column.name] if abs(gain) < doubt else SCORES if gain > 0 else VALUES


def parents_scales(
    child: ScaledVariable,
    parents: Sequence[ScaledVariable],
    own: Mapping[str, float],
    ordered: Sequence[bool],
) -> Scales:
    """Those that fit best, given each variable's `own`. `ordered` is for the parents and then the child."""
    usual = tuple(own[parent.column.name] for parent in parents)
    if not child.column.levels:
        return _climb(_Regressions(child, parents).likelihood(own[child.column.name]), parents, usual)

    @cache
    def log_likelihood(scales: Scales) -> float:
        cells = np.array([*map(ScaledVariable.on, parents, scales), child.cells[0]])
        return fit_additive(cells, [each.column for each in (*parents, child)], ordered).log_likelihood

    return _climb(log_likelihood, parents, usual)
