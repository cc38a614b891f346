"""Reshape each column on its own: normal scores, gaps for wild cells, and numbers for ordinal levels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dgm.data.knots import KNOTS, pooled_knots
from dgm.data.subsets import sample, sample_size
from dgm.data.table import Column, Table
from dgm.errors import listing
from dgm.model.terms import Terms
from dgm.prepare.account import Account
from dgm.prepare.columns.normality import Diagnosis, diagnose
from dgm.prepare.context import Context
from dgm.prepare.profile import profile, shape_of
from dgm.prepare.rewriting import rewrite

COARSE = 0.01  # the share of a score's variance that ties may hide before they are modelled
DISAGREEMENT = 6  # n (1 - r^2) of a normal sample and its scores is about 2, and seldom this much
SPARSE = 0.7  # a column with this share of its cells at one end says little more than "there or not"


class Ties(NamedTuple):
    """The tied scores of a column. Each stands for an unknown normal value between its bounds."""

    scores: np.ndarray
    low: np.ndarray
    high: np.ndarray


def tail_excess(skew: np.ndarray, kurtosis: np.ndarray, n: int, p: int) -> np.ndarray:
    """By how much, on the log scale, two independent columns of this shape outdo the normal tail.

    These are the first Edgeworth terms for their correlation, at the largest deviate among p^2 / 2 pairs.
    Beyond about 1, a Gaussian method finds false edges.
    """
    z = np.sqrt(2 * np.log(max(p * (p - 1) / 2, 10)))
    return skew**2 * z**3 / (6 * np.sqrt(n)) + kurtosis**2 * z**4 / (24 * n)


class Ranks:
    """The distinct values of a column and their normal scores: the quantile at the middle of each's share."""

    def __init__(self, cells: np.ndarray, smooth: bool) -> None:
        from scipy.special import ndtri

        self.values, self.counts = np.unique(cells[cells == cells], return_counts=True)
        below, total = np.cumsum(self.counts), self.counts.sum()
        self.scores = ndtri((below - self.counts / 2) / total)
        self.bounds = ndtri(np.r_[0, below] / total) if self.counts.max() > 1 else None
        if smooth and len(self.values) > 2 and self.ties() is None:
            self._smooth()

    def _smooth(self) -> None:
        """Take a shifted logarithm instead, if it agrees with the scores as well as a normal sample would.

        That is free of the ranks' noise, which would blur strong dependence. The shift makes the extremes
        symmetric about the median (Stedinger, 1980), so units and origin still do not matter.
        """
        x, n = self.values, self.counts.sum()
        middle = np.interp(0, self.scores, x)
        below, above = middle - x[0], x[-1] - middle
        with np.errstate(all="ignore"):
            if above > below:
                logs = np.log(x - x[0] + below * below / (above - below))
            else:
                logs = -np.log(x[-1] - x + above * above / (below - above))
            logs -= self.counts @ logs / n
            logs /= np.sqrt(self.counts @ logs**2 / n)
            agreement = self.counts @ (logs * self.scores) / np.sqrt(n * (self.counts @ self.scores**2))
            if n * (1 - agreement**2) < DISAGREEMENT and (np.diff(logs) > 0).all():
                self.scores = logs

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        return np.interp(cells, self.values, self.scores)

    def ties(self) -> Ties | None:
        if self.bounds is None:
            return None
        width = np.diff(self.bounds.clip(-3, 3))
        if np.average(width**2 / 12 * (self.counts > 1), weights=self.counts) < COARSE:
            return None
        tied = (self.counts > 1) | (len(self.values) <= KNOTS)
        return Ties(self.scores[tied], self.bounds[:-1][tied], self.bounds[1:][tied])

    def knots(self) -> tuple[tuple[float, float], ...]:
        return pooled_knots(self.values, self.scores, self.counts)


def _small_counts(table: Table) -> list[int]:
    """Continuous columns of whole numbers so close together that rounding hides part of their variance."""
    shape = table.cached(profile).shape
    narrow = (table.kinds == "continuous") & (shape.sd > 0) & (12 * COARSE * shape.sd**2 < 1)
    whole_ends = (np.floor(shape.low) == shape.low) & (np.floor(shape.high) == shape.high)
    doubted = np.flatnonzero(narrow & whole_ends).tolist()
    return [j for j in doubted if not (table.cached(sample)[:, j] % 1 > 0).any()]


def _level_values(column: Column) -> np.ndarray:
    if any(isinstance(level, str) for level in column.levels):
        return np.arange(len(column.levels), dtype=float)
    return np.array(column.levels, float)


def _split(column: Column, ranks: Ranks, table: Table) -> tuple[Column, float] | None:
    """A binary column and its cut, if nearly all cells are at one end and no score would be safe."""
    top = int(np.argmax(ranks.counts))
    if ranks.counts[top] < SPARSE * ranks.counts.sum() or 0 < top < len(ranks.values) - 1:
        return None
    shape = shape_of(np.repeat(ranks.scores, ranks.counts)[:, None])
    if tail_excess(shape.skew, shape.kurtosis, table.n, table.p) <= 1:
        return None
    value = ranks.values[top]
    usual = str(column.levels[int(value)]) if column.levels else f"{value:g}"
    levels = (usual, f"above {usual}") if top == 0 else (f"below {usual}", usual)
    return Column(column.name, "binary", levels), value if top == 0 else np.nextafter(value, -np.inf)


def _describe(account: Account, names: list[str], treatment: str, sentence: str) -> None:
    if names:
        account.treat(names, treatment)
        account.notes.append(f"{sentence}: {listing(names)}.")


def reshape(context: Context, table: Table, covariates: Terms) -> tuple[Table, dict[int, Ties]]:
    """The table, and the ties of those columns whose scores are too coarse to be taken as exact."""
    job, account, transform = context.job, context.account, context.options.transform
    directed, logistic = context.directed, context.logistic
    shape, kinds = table.cached(profile).shape, table.kinds
    varies = shape.high > shape.low
    scored, fences = Diagnosis(np.flatnonzero(varies & (kinds == "continuous") & (transform == "rank")), {})
    if transform == "auto":
        scored, fences = diagnose(table, covariates)
    levelled = np.flatnonzero((kinds != "continuous") & (kinds != "binary") & (not directed)).tolist()
    if logistic and transform == "none":
        levelled = [j for j in levelled if not context.modelled(table.columns[j])]
    ranked = set(scored.tolist())
    if transform != "none" and not directed:
        ranked |= {j for j in levelled if varies[j]}
        ranked.update(_small_counts(table))
        if not logistic:
            risky = tail_excess(shape.skew, shape.kurtosis, table.n, table.p) > 1
            ranked |= set(np.flatnonzero((kinds == "binary") & risky).tolist())
    if not (ranked or fences or levelled):
        return table, {}

    job.require_memory("Transforming the columns", 16 * sample_size(table) * table.p)
    cells, columns = table.cached(sample), list(table.columns)
    numbers = {j: _level_values(columns[j]) for j in levelled}
    for j in levelled:
        columns[j] = Column(columns[j].name)
    ties, cuts, smooth = {}, {}, transform == "auto"
    for j in sorted(ranked):
        if not (cells[:, j] > np.fmin.reduce(cells[:, j])).any():  # it varies only outside the sample
            ranked.remove(j)
            continue
        ranks = Ranks(cells[:, j], smooth)
        if logistic and (split := _split(table.columns[j], ranks, table)):
            columns[j], cuts[j] = split
            continue
        columns[j] = replace(Column(columns[j].name), knots=ranks.knots() if directed else ())
        if tied := ranks.ties():
            ties[j] = tied
    wild = dict.fromkeys(fences, 0)

    def change(block: np.ndarray, _: slice) -> np.ndarray:
        block = block.copy()
        for j, (low, high) in fences.items():
            outside = (block[:, j] < low) | (block[:, j] > high)
            block[outside, j] = np.nan
            wild[j] += int(outside.sum())
        for j in ranked | set(numbers):
            seen = block[:, j] == block[:, j]
            x = block[seen, j]
            if j in ranked:
                block[seen, j] = x > cuts[j] if j in cuts else Ranks(cells[:, j], smooth)(x)
            else:
                block[seen, j] = numbers[j][x.astype(np.intp)]
        return block

    reshaped = rewrite(job, table, columns, change)
    names = table.names
    why = "" if transform == "rank" else ", as clearly not normal (--transform none keeps the values)"
    _describe(
        account,
        [names[j] for j in sorted(ranked - set(cuts)) if kinds[j] == "continuous"],
        "normal scores",
        f"Mapped to normal scores{why}",
    )
    _describe(
        account,
        [names[j] for j in sorted(ranked - set(cuts)) if kinds[j] != "continuous" or j in ties],
        "coarse view of a normal variable",
        "Taken as coarse views of normal variables, being ordinal, rare or heavily tied",
    )
    _describe(
        account,
        [names[j] for j in cuts],
        "made binary",
        "Made binary, since nearly all cells are at one end of the range",
    )
    _describe(
        account,
        [names[j] for j in fences],
        "wild cells made gaps",
        f"Wild cells, {sum(wild.values()):,} in all, became gaps (--transform none keeps them) in",
    )
    return reshaped, ties
