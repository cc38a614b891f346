"""Learn the factors together with a sparse model of what they leave.

Two steps alternate. Given the sparse model, the maximum likelihood factors are the leading principal
components of the whitened columns. Given the factors, the sparse model is fitted to the rest. Once that has
settled, the weakest factor is taken away for as long as the sparse model does better with it, and the
outcome must beat the sparse model alone. "Better" is a lower penalised deviance.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from dgm.prepare.factors.breadth import FEWEST_MOVED, broad, unmeasured
from dgm.prepare.factors.sample import Sample
from dgm.prepare.factors.spectrum import Spectrum, count_spikes, threshold
from dgm.prepare.factors.whitening import Whitening, arc_penalty, fit_whitening
from dgm.prepare.options import MAX_FACTORS

MOST_LINKED = 3_000  # columns in the sparse model: those that the leading components move most
_FIRST_COUNT = 12  # components computed, until they prove too few
_MOST_ROUNDS = 24
_FIRST_ROWS, _ROUNDS_PER_STAGE = 3, 3  # of annealing; the rows are for each column
_SETTLED = 0.25  # a gain in deviance per column
# The sparse model is a rough one, so factors describe a dense graph a little better than it does. True
# factors do far better. They must save this share of what their columns' arcs cost: the first if they leave
# those columns `_SPARSER`, and else the second.
_SAVING, _SAVING_IF_DENSE = 2 / 3, 1.5
_SPARSER = 0.7  # the share of the arcs that is left
_DETERMINED = 0.5  # a whitened column has variance 1, or next to none if its parents determine it
_QUICK = 250  # columns, up to which rounds cost too little to be rationed


@dataclass(frozen=True)
class Factors:
    """For standardised columns x. The factors come strongest first."""

    whitening: Whitening
    weights: np.ndarray  # p x K; the scores x @ weights are uncorrelated, with variance 1
    correlations: np.ndarray  # p x K, of the columns with the scores
    reliabilities: np.ndarray  # the share of each score's variance that is its factor's
    criterion: float
    inflation: float = 1.0  # the variance of a test of two columns, given the factors and the sparse model

    @property
    def count(self) -> int:
        return len(self.reliabilities)

    @property
    def loadings(self) -> np.ndarray:
        """L, such that the factors add L L' to the correlation matrix."""
        return self.correlations * np.sqrt(self.reliabilities, dtype=np.float32)


def most_factors(n: int, p: int) -> int:
    return min(MAX_FACTORS, 2 * n // 5, p // 5)


class _Search:
    def __init__(self, sample: Sample, p: int, count: int | None = None) -> None:
        self.sample, self.n, self.p = sample, sample.n, p
        self.start = Whitening.diagonal(np.ones(p))
        self._components = _FIRST_COUNT
        self.leading = (
            self.spikes(self.start, most_factors(self.n, p))
            if count is None
            else sample.spectrum(self.start.root, count)
        )

    def spikes(self, whitening: Whitening, most: int) -> Spectrum:
        """The components that stand out, up to `most`."""
        while True:
            found = self.sample.spectrum(whitening.root, min(self._components, most))
            count = count_spikes(found, self.n)
            if self._components >= most or 3 * count < 2 * self._components:
                return found._replace(
                    variances=found.variances[:count], directions=found.directions[:, :count]
                )
            self._components *= 2

    def factors(self, whitening: Whitening, found: Spectrum, *, sifted: bool = True) -> Factors:
        """From components of the whitened columns: all of them or, if `sifted`, those that are factors."""
        n, p, (variances, directions, total, _) = self.n, self.p, found
        noise = (total - variances.sum()) / (p - len(variances)) * n / (n - len(variances))
        weights = whitening.root.T @ (directions / np.sqrt(variances, dtype=np.float32))
        correlations = self.sample.times(weights)
        if sifted:
            errors = noise / variances
            basis = broad(directions, errors, unmeasured(directions, correlations, errors), n)
            scores = np.linalg.qr(np.sqrt(variances)[:, None] * basis)[0].astype(np.float32)
            weights, correlations = weights @ scores, correlations @ scores
        whitened = whitening.root @ correlations
        variances, axes = np.linalg.eigh(whitened.T @ whitened)
        variances, axes = np.maximum(variances[::-1].astype(float), 1), axes[:, ::-1]
        deviance = n * (np.log(whitening.variances).sum() + total - _gain(variances).sum())
        penalty = whitening.parents.sum() * arc_penalty(p) + len(variances) * n * _gain(threshold(p / n))
        reliabilities = np.clip(1 - noise / variances, 0, 1)
        criterion = float(deviance + penalty)
        return Factors(whitening, weights @ axes, correlations @ axes, reliabilities, criterion)

    @cached_property
    def linked(self) -> np.ndarray:
        """The columns in the sparse model."""
        moved = self.leading.directions**2 @ self.leading.variances
        return np.sort(np.argsort(-moved, kind="stable")[:MOST_LINKED])

    @cached_property
    def _linked_correlations(self) -> np.ndarray:
        return self.sample.among(self.linked)

    def _rest(self, loadings: np.ndarray) -> np.ndarray:
        """The covariance of the linked columns given the factors."""
        if not loadings.size:
            return self._linked_correlations
        rest = self._linked_correlations - loadings[self.linked] @ loadings[self.linked].T
        rest *= self.n / (self.n - loadings.shape[1])
        return rest

    def whitening(self, loadings: np.ndarray, rows: int | None = None) -> Whitening:
        """The sparse model of what `loadings` leave, with only the arcs that so many `rows` would show."""
        n = self.n - loadings.shape[1]
        variances = (1 - np.sum(loadings**2, axis=1, dtype=float)) * self.n / n
        return fit_whitening(self._rest(loadings), self.linked, variances, min(rows or n, n))

    def annealed(self, factors: Factors) -> Factors:
        """Refined under sparse models that take the strong arcs first.

        With many rows, weak arcs soak up any error in the loadings, and the alternation stalls.
        """
        rows = _FIRST_ROWS * self.p
        while rows < self.n and factors.count:
            for _ in range(_ROUNDS_PER_STAGE):
                whitening = self.whitening(factors.loadings, rows)
                found = self.sample.spectrum(whitening.root, factors.count)
                factors = self.factors(whitening, found, sifted=False)
            rows *= 3
        return factors

    def concluded(self, factors: Factors) -> Factors:
        """With its inflation: the mean squared correlation that is left, over that of chance."""
        root = factors.whitening.root[self.linked][:, self.linked]
        rest = root @ (root @ self._rest(factors.loadings)).T
        free = rest.diagonal() > _DETERMINED  # else its correlations are those of rounding errors
        precisions, size = free / rest.diagonal().clip(_DETERMINED), int(free.sum())
        squares = float(precisions @ rest**2 @ precisions) - size
        return replace(factors, inflation=squares / max(size * (size - 1), 1) * (self.n - factors.count))


def _gain(variance: np.ndarray) -> np.ndarray:
    """The deviance per row that is saved by fitting a component's variance, in place of 1."""
    return variance - 1 - np.log(variance)


def _has_settled(before: Factors, after: Factors) -> bool:
    gain = before.criterion - after.criterion
    return before.count == after.count and gain < _SETTLED * len(after.weights)


def _arcs_moved(factors: Factors, whitening: Whitening) -> float:
    """The arcs into the columns that the factors move: their mean, times the effective number of columns."""
    moved = np.sum(factors.loadings**2, axis=1, dtype=float)
    return 1 + moved @ whitening.parents * moved.sum() / (moved @ moved + 1e-12)


def learn_factors(sample: Sample, p: int) -> Factors | None:
    """The hidden factors of p columns, if there are any."""
    if p < FEWEST_MOVED or not (most := most_factors(sample.n, p)):
        return None
    search = _Search(sample, p)
    current = search.factors(search.start, search.leading)
    if not current.count and p > MOST_LINKED:
        return None
    graph = search.whitening(current.loadings[:, :0])
    alone = sample.n * (np.log(graph.variances).sum() + p) + graph.parents.sum() * (arc_penalty(p) - 1)

    def step(loadings: np.ndarray, most: int) -> Factors:
        whitening = search.whitening(loadings) if loadings.size else graph
        return search.factors(whitening, search.spikes(whitening, most))

    def is_worthwhile(factors: Factors) -> bool:
        arcs = _arcs_moved(factors, graph)
        saving = _SAVING if _arcs_moved(factors, factors.whitening) < _SPARSER * arcs else _SAVING_IF_DENSE
        return factors.count > 0 and alone - factors.criterion > saving * arcs * arc_penalty(p)

    def is_promising(before: Factors, after: Factors) -> bool:
        if not before.count:  # the sparse model has yet to be fitted given any factor
            return after.criterion < alone
        # If some of the factors that it was fitted given have proved false, it will get sparser still.
        most = 1 if after.count < before.count else _SPARSER
        return _arcs_moved(after, after.whitening) < most * _arcs_moved(after, graph)

    def alternate(before: Factors) -> Factors:
        best = current = step(before.loadings, most)
        for _ in range(_MOST_ROUNDS):
            if not current.count or not (p <= _QUICK or is_worthwhile(best) or is_promising(before, current)):
                break
            before, current = current, step(current.loadings, most)
            best = min(best, current, key=attrgetter("criterion"))
            if _has_settled(before, current):
                break
        return best

    best = alternate(current)
    if best.count and best.criterion < alone and sample.n > _FIRST_ROWS * p:
        best = min(best, alternate(search.annealed(best)), key=attrgetter("criterion"))
    if not is_worthwhile(best):
        return None
    while best.count > 1:
        fewer = step(best.loadings[:, :-1], best.count - 1)
        if 0 < fewer.count < best.count - 1:  # another has gone with it, which the sparse model must take up
            fewer = step(fewer.loadings, fewer.count)
        if not fewer.count or fewer.criterion >= best.criterion:
            break
        best = fewer
    return search.concluded(best)


def fit_factors(sample: Sample, p: int, count: int) -> Factors:
    """The `count` strongest components given a sparse model, whether or not they would be learned."""
    search = _Search(sample, p, count)
    current = learn_factors(sample, p) or search.factors(search.start, search.leading, sifted=False)
    for _ in range(_MOST_ROUNDS):
        whitening = search.whitening(current.loadings[:, :count])
        before, current = (
            current,
            search.factors(whitening, sample.spectrum(whitening.root, count), sifted=False),
        )
        if _has_settled(before, current):
            break
    return search.concluded(current)
