"""Learn the factors together with a sparse model of what they leave.

Two steps alternate. Given the sparse model, the maximum likelihood factors are the leading principal
components of the whitened columns. Given the factors, the sparse model is fitted to the rest. Once that has
settled, the weakest factor is taken away for as long as the sparse model does better with it, and the
outcome must beat the sparse model alone. "Better" is a lower penalised deviance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dgm.prepare.factors.breadth import FEWEST_MOVED, factor_basis
from dgm.prepare.factors.sample import Sample
from dgm.prepare.factors.spectrum import Spectrum, count_spikes, threshold
from dgm.prepare.factors.whitening import Whitening, arc_penalty, fit_whitening
from dgm.prepare.options import MAX_FACTORS
from dgm.prepare.updates import subtract_product

MOST_LINKED = 3_000  # columns in the sparse model: those that the leading components move most
_FIRST_COUNT = 12  # components computed, until they prove too few
_FAINT = 0.75  # a graph whose columns' squared correlations sum to less hides no factor from the spectrum
_MOST_ROUNDS = 24
_FIRST_ROWS, _ROUNDS_PER_STAGE = 3, 3  # of annealing; the rows are for each column
_SETTLED = 0.25  # a gain in deviance per column
# The sparse model is a rough one, so factors describe a dense graph a little better than it does. True
# factors do far better. For each arc that they leave they must save this share of an arc's cost, and more
# with the square of the columns' parents, as a column's parents must be joined if it comes too early.
_SAVING, _DENSE = 0.75, 6.5
_CHANCE = 0.2  # parents that any column gets, and that do not count against factors
# A dense graph also takes many more arcs than it has edges. So factors that replace arcs must save this share
# of their cost. Pruning looks on past a factor that saves less than the second share.
_REPLACED, _DOUBTFUL = 0.6, 0.8
_LEFT = 0.2  # in place of _SAVING, for those that pruning leaves beside a dense graph
_SPARSER = 0.7  # the share of the arcs that promising factors leave
_HOPELESS = 0.4  # the share of the arcs' cost that a first guess at a small table's factors may lose
_SPARSE = 2.5  # the parents per column that factors may leave, if they need the milder rules


@dataclass(frozen=True)
class Factors:
    """For standardised columns x. The factors come strongest first."""

    whitening: Whitening
    weights: np.ndarray  # p x K; the scores x @ weights are uncorrelated, with variance 1
    correlations: np.ndarray  # p x K, of the columns with the scores
    reliabilities: np.ndarray  # the share of each score's variance that is its factor's
    criterion: float

    @property
    def count(self) -> int:
        return len(self.reliabilities)

    @cached_property
    def loadings(self) -> np.ndarray:
        """L, such that the factors add L L' to the correlation matrix."""
        return self.correlations * np.sqrt(self.reliabilities, dtype=np.float32)

    @cached_property
    def _moved(self) -> np.ndarray:
        """The columns' shares in the factors' variance."""
        moved = np.sum(self.loadings**2, axis=1, dtype=float) + 1e-12
        return moved / moved.sum()

    def parents(self, whitening: Whitening) -> float:
        """Their mean number, among the columns that the factors move."""
        return float(self._moved @ whitening.parents)

    def arcs(self, whitening: Whitening, less: float = 0) -> float:
        """That, `less` some, times the effective number of those columns."""
        return 1 + max(self.parents(whitening) - less, less / 2) / float(self._moved @ self._moved)

    def replaces(self, whitening: Whitening) -> int:
        """How many more arcs it has than their own sparse model."""
        return max(int(whitening.parents.sum() - self.whitening.parents.sum()), 0)


def most_factors(n: int, p: int) -> int:
    return min(MAX_FACTORS, 2 * n // 5, p // 5)


class _Search:
    def __init__(self, sample: Sample, p: int, count: int | None = None) -> None:
        self.sample, self.n, self.p = sample, sample.n, p
        self.mild = False  # whether the rules of `breadth` for a small table apply
        self.most, self._components = most_factors(self.n, p), _FIRST_COUNT
        self.start = Whitening.identity(p)
        self.leading = (
            self.spikes(self.start, self.most) if count is None else self.components(self.start, count)
        )

    def components(self, whitening: Whitening, count: int) -> Spectrum:
        return self.sample.spectra(whitening.root)(count)

    def spikes(self, whitening: Whitening, most: int) -> Spectrum:
        """The components that stand out, up to `most`. None, unless one of them reaches many columns."""
        spectrum = self.sample.spectra(whitening.root)
        while True:
            found = spectrum(min(self._components, most))
            count, reaching = count_spikes(found, self.n)
            if self._components >= most or 3 * reaching < 2 * self._components:
                return found.first(count if reaching else 0)
            self._components *= 2

    def factors(self, whitening: Whitening, found: Spectrum, *, sifted: bool = True) -> Factors:
        """From components of the whitened columns: all of them or, if `sifted`, those that are factors."""
        n, p, (variances, directions, total, _) = self.n, self.p, found
        noise = (total - variances.sum()) / (p - len(variances)) * n / (n - len(variances))
        weights = whitening.root.T @ (directions / np.sqrt(variances, dtype=np.float32))
        correlations = self.sample.times(weights)
        if sifted and len(variances):
            shown = (
                correlations * self.sample.seen[:, None]
            )  # a column that is mostly imputed measures nothing
            basis = factor_basis(directions, shown, noise / variances, n, self.mild)
            scores = np.linalg.qr(np.sqrt(variances)[:, None] * basis)[0]
            variances, axes = np.linalg.eigh(scores.T * variances @ scores)
            scores, variances = (scores @ axes[:, ::-1]).astype(np.float32), variances[::-1]
            weights, correlations = weights @ scores, correlations @ scores
        variances = np.maximum(variances, 1)
        deviance = n * (np.log(whitening.variances).sum() + total - _gain(variances).sum())
        penalty = whitening.parents.sum() * arc_penalty(p) + len(variances) * n * _gain(threshold(p / n))
        reliabilities = np.clip(1 - noise / variances, 0, 1)
        return Factors(whitening, weights, correlations, reliabilities, float(deviance + penalty))

    @cached_property
    def linked(self) -> np.ndarray:
        """The columns in the sparse model."""
        moved = self.leading.directions**2 @ self.leading.variances
        return np.sort(np.argsort(-moved, kind="stable")[:MOST_LINKED])

    @cached_property
    def _linked_correlations(self) -> np.ndarray:
        return self.sample.among(self.linked)

    @cached_property
    def _room(self) -> np.ndarray:
        return np.empty_like(self._linked_correlations, order="C")

    def _rest(self, loadings: np.ndarray) -> np.ndarray:
        """What the factors leave of the linked columns' correlations. The next call overwrites it."""
        if not loadings.size:
            return self._linked_correlations
        self._room[:] = self._linked_correlations
        return subtract_product(self._room, loadings[self.linked], loadings[self.linked].T)

    def whitening(self, loadings: np.ndarray, rows: int | None = None) -> Whitening:
        """The sparse model of what `loadings` leave, with only the arcs that so many `rows` would show."""
        n = self.n - loadings.shape[1]
        variances = 1 - np.sum(loadings**2, axis=1, dtype=float)
        return fit_whitening(self._rest(loadings), self.linked, variances, min(rows or n, n), self.n / n)

    @cached_property
    def graph(self) -> Whitening:
        """The sparse model alone."""
        return self.whitening(self.leading.directions[:, :0])

    def saving(self, factors: Factors) -> float:
        """How much better `factors` do than the sparse model alone, in the cost of an arc."""
        cost, (_, variances) = arc_penalty(self.p), self.graph
        alone = self.n * (np.log(variances).sum() + self.p) + self.graph.parents.sum() * (cost - 1)
        return (alone - factors.criterion) / cost

    def strictly(self, factors: Factors) -> float:
        """Their criterion, with less credit for the arcs that they replace."""
        return factors.criterion + _REPLACED * arc_penalty(self.p) * factors.replaces(self.graph)

    def are_worthwhile(self, factors: Factors) -> bool:
        needed = _SAVING + (factors.parents(factors.whitening) / _DENSE) ** 2
        return factors.count > 0 and self.saving(factors) > needed * factors.arcs(factors.whitening, _CHANCE)

    def step(self, loadings: np.ndarray, most: int) -> Factors:
        whitening = self.whitening(loadings) if loadings.size else self.graph
        return self.factors(whitening, self.spikes(whitening, most))

    def is_promising(self, before: Factors, after: Factors) -> bool:
        """Whether they do better than the sparse model alone, are still being sifted, or make it sparser."""
        if not after.count:
            return False
        sifting, arcs = before.count not in (0, after.count), after.arcs(after.whitening)
        return sifting or self.saving(after) > 0 or arcs < _SPARSER * after.arcs(self.graph)

    def settled(self, before: Factors, most: int) -> Factors:
        """The best of the alternation from `before`, which stops early if it leads nowhere."""
        best = current = self.step(before.loadings, most)
        for _ in range(_MOST_ROUNDS):
            if not self.is_promising(before, current):
                break
            before, current = current, self.step(current.loadings, most)
            best = _better(best, current)
            if _has_settled(before, current):
                break
        return best

    def refined(self, factors: Factors, count: int, rows: int | None = None) -> Factors:
        """One round with `count` components, whether or not they are factors."""
        whitening = self.whitening(factors.loadings[:, :count], rows)
        return self.factors(whitening, self.components(whitening, count), sifted=False)

    def converged(self, factors: Factors, count: int) -> Factors:
        for _ in range(_MOST_ROUNDS):
            before, factors = factors, self.refined(factors, count)
            if _has_settled(before, factors):
                break
        return factors

    def annealed(self, factors: Factors) -> Factors:
        """Refined under sparse models that take the strong arcs first.

        With many rows, weak arcs soak up any error in the loadings, and the alternation stalls.
        """
        rows = _FIRST_ROWS * self.p
        while rows < self.n:
            for _ in range(_ROUNDS_PER_STAGE):
                factors = self.refined(factors, factors.count, rows)
            rows *= 3
        return factors

    def guess(self, count: int) -> Factors:
        """The first components of the columns as they are."""
        return self.factors(self.start, self.leading.first(count), sifted=False)

    def sifted(self) -> Factors | None:
        """What is left of all the components that stand out, if that is worthwhile."""
        best = self.settled(self.guess(len(self.leading.variances)), self.most)
        if best.count and self.saving(best) > 0 and self.n > _FIRST_ROWS * self.p:
            best = _better(best, self.settled(self.annealed(best), self.most))
        return self.pruned(best) if self.are_worthwhile(best) else None

    def grown(self) -> Factors:
        """Each number of factors from a start of its own, for as long as one more does better.

        Among few columns the graph's own components are nearly as large as the factors'. They would mix with
        those, and the mixtures would pass for narrow.
        """
        best = self.refined(self.guess(1), 1)
        if self.saving(best) < -_HOPELESS * best.arcs(self.graph):
            return best
        for count in range(1, len(self.leading.variances) + 1):
            more = self.converged(self.annealed(self.guess(count)), count)
            if count > 1 and more.criterion > best.criterion - self.p:
                break
            best = more
        return best

    def pruned(self, best: Factors) -> Factors | None:
        """Without the weakest factors, for as long as the sparse model does nearly as well with them."""
        fewer = best
        while (count := fewer.count - 1) > 0:
            fewer = self.step(fewer.loadings[:, :-1], count)
            if 0 < fewer.count < count:  # another went with it, which the sparse model must take up
                fewer = self.step(fewer.loadings, fewer.count)
            saving = (fewer.criterion - best.criterion) / arc_penalty(self.p)
            if not fewer.count or saving >= _DOUBTFUL * best.replaces(fewer.whitening):
                break
            if saving < _REPLACED * best.replaces(fewer.whitening):
                best = fewer
        needed = max(_REPLACED * best.replaces(self.graph), _LEFT * best.arcs(best.whitening))
        return best if self.saving(best) >= needed else None


def _gain(variance: np.ndarray) -> np.ndarray:
    """The deviance per row that is saved by fitting a component's variance, in place of 1."""
    return variance - 1 - np.log(variance)


def _better(first: Factors, second: Factors) -> Factors:
    return second if second.criterion < first.criterion else first


def _has_settled(before: Factors, after: Factors) -> bool:
    gain = before.criterion - after.criterion
    return before.count == after.count and gain < _SETTLED * len(after.weights)


def learn_factors(sample: Sample, p: int, small: bool = False) -> Factors | None:
    """The hidden factors of p columns, if there are any. See `breadth` for the rule in a `small` table."""
    if (p < FEWEST_MOVED and not small) or not most_factors(sample.n, p):
        return None
    search = _Search(sample, p)
    spikes = len(search.leading.variances)
    shared = search.leading.squares / p - 1 - p / sample.n  # a column's sum of squared correlations
    if not spikes and (p > MOST_LINKED or shared < min(_FAINT, 2 * p / sample.n)):
        return None
    found = search.sifted() if p >= FEWEST_MOVED else None
    if small and spikes and search.saving(grown := search.grown()) > 0:
        search.mild = True
        whole = search.annealed(search.guess(spikes))
        grown = _better(search.settled(grown, grown.count), search.settled(whole, spikes))
        is_sparse = grown.parents(grown.whitening) <= _SPARSE
        if is_sparse and search.are_worthwhile(grown) and (pruned := search.pruned(grown)):
            found = min(pruned, found or pruned, key=search.strictly)
    return found


def fit_factors(sample: Sample, p: int, small: bool, count: int) -> Factors:
    """The `count` strongest components given a sparse model, whether or not they would be learned."""
    search = _Search(sample, p, count)
    first = learn_factors(sample, p, small) or search.annealed(search.guess(count))
    return search.converged(first, count)
