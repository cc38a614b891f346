"""Put scores in the place of a block of counts."""

import numpy as np
from scipy.special import ndtr

from dgm.data.subsets import sample, sample_size, sampled_rows
from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.model.terms import Terms
from dgm.prepare.account import COUNT
from dgm.prepare.columns.counts.poisson import Dropouts, find_dropouts, fit_margins
from dgm.prepare.columns.counts.recognition import Counts
from dgm.prepare.columns.counts.scorer import Scorer, Setting
from dgm.prepare.columns.latent import caution, factors
from dgm.prepare.columns.latent.graph import least_correlation, sure_deviate
from dgm.prepare.columns.scales import Coarse, View, as_number, describe
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite

_ANCHORS = 400  # the columns that tell a row's depth and factors
_ABUNDANT = 48  # the columns that tell how often counts drop out
_MOST_COVARIATES = 30  # more are left to the linear adjustment
_MOST_EXTRAPOLATED = 20  # rows for each one that the margins were learned from
_RANKS = np.linspace(-2.5, 2.5, 21)


def _most_abundant(counts: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.argsort(-np.nanmean(np.minimum(counts, 5), axis=1), kind="stable")[:most])


def _factors(residuals: np.ndarray) -> np.ndarray:
    """A first guess at the hidden factors."""
    return (residuals @ factors.loadings(residuals)[0]).T


def _dependence(residuals: np.ndarray) -> float:
    """How much each column's closest neighbour explains of it, beyond chance."""
    n, p = residuals.shape
    closest = np.max((residuals.T @ residuals / n - np.eye(p)) ** 2, axis=1)
    return float(np.maximum(closest - least_correlation(sure_deviate(p), n) ** 2, 0).sum())


class RowModel:
    """Each row's depth and factors, and the model of the anchoring columns that tell them."""

    def __init__(
        self,
        job: Job,
        counts: np.ndarray,
        depth: np.ndarray,
        known: np.ndarray,
        guess: np.ndarray,
        dropouts: Dropouts | None,
    ) -> None:
        depth, design = depth.copy(), np.vstack([known, guess / guess.std(axis=1, keepdims=True)])
        self.factors, self.dropouts = len(guess), dropouts
        self.reference = fit_margins(counts, depth, design, dropouts, self.factors)
        self.quantiles = np.quantile(depth, ndtr(_RANKS))
        self.rows = self.setting(depth, design)
        self.scorer = Scorer.fit(job, f"anchors-{self.factors}-{bool(dropouts)}", counts, self.rows, dropouts)
        residuals = np.nan_to_num(self.scorer(counts, self.rows))
        residuals -= known.T @ (np.linalg.pinv(known.T) @ residuals)
        self.residuals = residuals / (residuals.std(axis=0) + 1e-12)

    def setting(self, depth: np.ndarray, design: np.ndarray) -> Setting:
        return Setting(depth, np.interp(depth, self.quantiles, _RANKS), design)


def _fit_rows(job: Job, counts: np.ndarray, known: np.ndarray) -> RowModel:
    depth = np.log((np.nansum(np.sqrt(counts), axis=0) + 1) / (np.sum(counts >= 0, axis=0) + 1))
    model = RowModel(job, counts, depth - depth.mean(), known, known[:0], None)
    if dropouts := find_dropouts(counts[_most_abundant(counts, _ABUNDANT)], model.rows.depth, known):
        # Zeros in excess may also be real absences. Then they are what a column's neighbours predict.
        other = RowModel(job, counts, model.rows.depth, known, known[:0], dropouts)
        model = other if _dependence(other.residuals) > 1.05 * _dependence(model.residuals) else model
    for _ in range(2):
        found = _factors(model.residuals)
        if not model.factors:
            # Weaker components may be only the curvature that the stronger ones give to these scores.
            found = found[found.var(axis=1) > found.var(axis=1).max(initial=0) / 3]
        if len(found) <= model.factors:
            break
        model = RowModel(job, counts, model.rows.depth, known, found, model.dropouts)
    return model


class CountModel:
    """Covariates and factors multiply the rates. Only given them is a score linear in what remains."""

    def __init__(self, job: Job, counts: np.ndarray, known: np.ndarray) -> None:
        self.anchors = _most_abundant(counts, _ANCHORS)
        self.anchored = anchored = _fit_rows(job, counts[self.anchors], known)
        self.scorer, self.rows = anchored.scorer, anchored.rows
        if len(counts) > _ANCHORS:
            self.scorer = Scorer.fit(job, "counts", counts, anchored.rows, anchored.dropouts)

    def scores(self, counts: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Of rows that it was not fitted to."""
        return self.scorer(
            counts, self.anchored.setting(*self.anchored.reference.locate(counts[self.anchors], known))
        )


def score_counts(context: Context, table: Table, covariates: Terms, found: Counts) -> tuple[Table, Coarse]:
    def known(rows: np.ndarray | slice) -> np.ndarray:
        basis = covariates.basis(rows)[:, :_MOST_COVARIATES] * np.sqrt(table.n)
        return np.vstack([np.ones(len(basis)), basis.T])

    context.job.require_memory("Modelling the counts", 72 * sample_size(table) * table.p)
    sampled = found.read(table.cached(sample), table)
    model, columns = CountModel(context.job, sampled, known(sampled_rows(table))), list(table.columns)
    for j in found.columns:
        columns[j] = as_number(columns[j])

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        block = block.copy()
        if len(block) == table.n:
            block[:, found.columns] = model.scorer(sampled, model.rows)
        else:
            block[:, found.columns] = model.scores(found.read(block, table), known(rows))
        return block

    origin = "" if found.base is None else "Recovered the counts behind normalised values. "
    describe(
        context.account,
        table.names[found.columns],
        COUNT,
        f"{origin}Modelled as counts (Poisson-lognormal), allowing for each row's depth or library size",
    )
    if dropouts := model.anchored.dropouts:
        context.account.notes.append(
            f"The counts have more zeros than their depth explains. About {dropouts.mean:.0%} of the "
            "abundant columns' cells were taken as dropouts, which are 0 whatever the true amount."
        )
    scored, scorer = rewrite(context.job, table, columns, change), model.scorer
    rare = caution.for_rare_values(
        scorer.rarity * (sample_size(table) / table.n) ** 0.25, sure_deviate(table.p)
    )
    hermite = scorer.series(scored.cached(profile).shape.sd[found.columns])
    if table.n > _MOST_EXTRAPOLATED * sample_size(table) and np.median(hermite[:, 0]) ** 2 < 0.5:
        context.account.misfits.append(
            f"The model for these low counts was estimated from only {sample_size(table):,} of the "
            f"{table.n:,} rows, and its errors can add false edges. Trust only the strongest edges, or use "
            "fewer columns."
        )
    views = map(View, hermite, 1 - (1 - rare) * (1 - scorer.unevenness), scorer.slopes)
    return scored, dict(zip(found.columns.tolist(), views, strict=True))
