"""Put scores in the place of a block of counts."""

import numpy as np
from scipy.special import ndtr

from dgm.data.subsets import sample, sample_size, sampled_rows
from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.model.terms import Terms
from dgm.prepare.account import COUNT
from dgm.prepare.columns.counts.poisson import fit_margins
from dgm.prepare.columns.counts.recognition import Counts
from dgm.prepare.columns.counts.scorer import Scorer, Setting
from dgm.prepare.columns.latent import caution, factors
from dgm.prepare.columns.latent.graph import sure_deviate
from dgm.prepare.columns.scales import Coarse, View, as_number, describe
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite

_ANCHORS = 400  # the columns that tell a row's depth and factors
_MOST_COVARIATES = 30  # more are left to the linear adjustment
_MOST_EXTRAPOLATED = 20  # rows for each one that the margins were learned from
_RANKS = np.linspace(-2.5, 2.5, 21)


def _factors(scorer: Scorer, counts: np.ndarray, known: np.ndarray, rows: Setting) -> np.ndarray:
    """A first guess at the hidden factors."""
    scores = np.nan_to_num(scorer(counts, rows))
    scores -= known.T @ (np.linalg.pinv(known.T) @ scores)
    scores /= scores.std(axis=0) + 1e-12
    return (scores @ factors.loadings(scores)[0]).T


class CountModel:
    """Covariates and factors multiply the rates. Only given them is a score linear in what remains."""

    def __init__(self, job: Job, counts: np.ndarray, known: np.ndarray) -> None:
        abundance = np.nanmean(np.minimum(counts, 5), axis=1)
        self.anchors = np.sort(np.argsort(-abundance, kind="stable")[:_ANCHORS])
        anchored = counts[self.anchors]
        depth = np.log((np.nansum(np.sqrt(anchored), axis=0) + 1) / (np.sum(anchored >= 0, axis=0) + 1))
        depth -= depth.mean()
        self._fit_rows(anchored, depth, known, 0)
        self.scorer = Scorer.fit(job, "anchors", anchored, self.rows)
        count = 0
        for _ in range(2):
            found = _factors(self.scorer, anchored, known, self.rows)
            # Weaker components may be only the curvature that the stronger ones give to these scores.
            found = found[found.var(axis=1) > found.var(axis=1).max(initial=0) / 3] if not count else found
            if len(found) <= count:
                break
            count = len(found)
            self._fit_rows(
                anchored, depth, np.vstack([known, found / found.std(axis=1, keepdims=True)]), count
            )
            self.scorer = Scorer.fit(job, f"anchors-{count}", anchored, self.rows)
        if len(counts) > _ANCHORS:
            self.scorer = Scorer.fit(job, "counts", counts, self.rows)

    def _fit_rows(self, counts: np.ndarray, depth: np.ndarray, design: np.ndarray, factors: int) -> None:
        self.reference = fit_margins(counts, depth, design, factors)
        self.quantiles = np.quantile(depth, ndtr(_RANKS))
        self.rows = self._setting(depth, design)

    def _setting(self, depth: np.ndarray, design: np.ndarray) -> Setting:
        return Setting(depth, np.interp(depth, self.quantiles, _RANKS), design)

    def scores(self, counts: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Of rows that it was not fitted to."""
        return self.scorer(counts, self._setting(*self.reference.locate(counts[self.anchors], known)))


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
    views = map(View, hermite, 1 - (1 - rare) * (1 - scorer.unevenness))
    return scored, dict(zip(found.columns.tolist(), views, strict=True))
