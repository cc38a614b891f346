"""From counts to scores that are free of the rows' depths, and weigh each cell by its information."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dgm.data.subsets import sample, sample_size
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.prepare.columns.counts.poisson import Margins, fit_margins
from dgm.prepare.columns.counts.recognition import Counts
from dgm.prepare.columns.latent.graph import sure_deviate
from dgm.prepare.columns.latent.noise import TERMS, Noise
from dgm.prepare.columns.scales import Coarse, View, as_number, describe
from dgm.prepare.columns.units import GROUP, cells_of, groups_of, share_out
from dgm.prepare.context import Context
from dgm.prepare.rewriting import rewrite

_ANCHORS = 500  # the columns that tell the depth
_EVENING = 0.25  # the power of a cell's information that its score is divided by; 1/2 gives equal variances
_SHALLOWEST = 0.2  # a cell counts as having at least this much of its column's mean information


def _scores(mean: np.ndarray, trend: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Deep rows tell more and vary more. Left so, a few rows would rule; made equal, the rest add noise."""
    return mean / np.maximum(np.exp(trend @ basis), _SHALLOWEST) ** _EVENING


def _fit_columns(depth: np.ndarray, basis: np.ndarray, table: Table, columns: np.ndarray) -> Arrays:
    counts = table.cached(cells_of).T[columns]
    margins, seen, solve = fit_margins(counts, depth), counts == counts, np.linalg.pinv(basis)
    mean, share = margins.posterior(counts, depth)
    typical = share.mean(axis=1, where=seen, keepdims=True)
    trend = np.log(np.where(seen, share / typical, 1)) @ solve
    trend[:, 0] -= np.log(np.exp(trend @ basis).mean(axis=1))
    scores = _scores(mean, trend, basis)
    drift = scores @ solve / seen.mean(axis=1, keepdims=True)
    scores = (scores - drift @ basis) * seen
    sd = np.sqrt(np.mean(scores**2, axis=1, where=seen)) + 1e-12
    z = mean / np.sqrt(margins.variance[:, None])
    hermite = np.zeros((len(columns), TERMS))
    for k, polynomial in enumerate(
        (z, (z * z - share) / np.sqrt(2))
    ):  # E[He_k(z)] / sqrt(k!), given the cell
        hermite[:, k] = np.mean(scores * polynomial, axis=1, where=seen) / sd
    hermite /= np.maximum(np.linalg.norm(hermite, axis=1, keepdims=True), 1)
    variances = np.exp(trend @ basis) * _scores(np.ones(1), trend, basis) ** 2
    # Two columns vary most in the same rows, which inflates the variance of their correlation.
    caution = 1 - variances.mean(axis=1) / np.sqrt(np.mean(variances**2, axis=1))
    return margins._asdict() | {
        "caution": caution,
        "trend": trend,
        "drift": drift,
        "sd": sd,
        "hermite": hermite,
    }


@dataclass
class CountModel:
    anchors: np.ndarray
    reference: Margins  # of the anchors
    quantiles: np.ndarray  # of the depth
    columns: Arrays  # as from `_fit_columns`
    exposure: np.ndarray | None = None  # how far an error in the depth moves each score
    guess: np.ndarray | None = None  # weights on the scores that estimate that error
    error: float = 0  # its standard deviation, given them

    def _basis(self, depth: np.ndarray) -> np.ndarray:
        """1, d and d^2, where d is the depth's normal score."""
        d = np.interp(depth, self.quantiles, np.linspace(-2.5, 2.5, len(self.quantiles)))
        return np.array([np.ones_like(d), d, d * d - 1])

    def _centred(self, counts: np.ndarray, depth: np.ndarray) -> np.ndarray:
        fit, basis = self.columns, self._basis(depth)
        mean = Margins(fit["level"], fit["variance"]).posterior(counts, depth)[0]
        scores = (_scores(mean, fit["trend"], basis) - fit["drift"] @ basis) / fit["sd"][:, None]
        return np.where(counts == counts, scores, 0).T

    def _restored(self, centred: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """The estimated depth took with it the part of the scores that moves all alike. Give that back.

        Otherwise they would sum to 0, and all pairs would be dependent. What the graph cannot predict of
        that part is replaced by the depth's own score, which has the right variance and is uncorrelated.
        """
        return centred + np.outer(self.error * self._basis(depth)[1] - centred @ self.guess, self.exposure)

    def scores(self, counts: np.ndarray) -> np.ndarray:
        """Rows first, for counts with the columns first."""
        depth = self.reference.depth(counts[self.anchors])
        return np.where(counts.T == counts.T, self._restored(self._centred(counts, depth), depth), np.nan)

    def _weigh(self, pull: np.ndarray) -> None:
        """`pull` is the scores' precision matrix times `exposure`."""
        self.guess, self.error = pull / (pull @ self.exposure), float(pull @ self.exposure) ** -0.5

    @classmethod
    def fit(cls, job: Job, counts: np.ndarray) -> "CountModel":
        from scipy.special import ndtr

        p, n = counts.shape
        anchors = np.sort(np.argsort(-np.nanmean(np.minimum(counts, 5), axis=1), kind="stable")[:_ANCHORS])
        reference = fit_margins(counts[anchors])
        depth = reference.depth(counts[anchors])
        model = cls(anchors, reference, np.quantile(depth, ndtr(np.linspace(-2.5, 2.5, 21))), {})
        work = partial(_fit_columns, depth, model._basis(depth))
        parts = share_out(job, "counts", counts.T, work, groups_of(np.arange(p)))
        fit = model.columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        model.exposure = fit["hermite"][:, 0] / np.sqrt(fit["variance"]) + 1e-9
        model._weigh(model.exposure)
        if p <= GROUP // 2:  # among more columns, the part is too small for the graph to matter
            centred, own = model._centred(counts, depth), fit["hermite"]
            for _ in range(6):
                covariance = np.cov(model._restored(centred, depth).T) + 1e-6 * np.eye(p)
                sd = np.sqrt(covariance.diagonal())
                hermite = fit["hermite"] = own / np.maximum(sd, 1)[:, None]  # what is given back is signal
                hermite[:, 0] = np.sqrt(1 - (1 - own[:, 0] ** 2) / np.maximum(sd, 1) ** 2)
                sparse = Noise(hermite).sketch(covariance, sure_deviate(p), n, most=3)
                model._weigh(np.linalg.solve(sparse * np.outer(sd, sd), model.exposure))
        return model


def score_counts(context: Context, table: Table, found: Counts) -> tuple[Table, Coarse]:
    """The table with scores in place of its block of counts."""
    context.job.require_memory("Modelling the counts", 56 * sample_size(table) * table.p)
    model = CountModel.fit(context.job, found.read(table.cached(sample), table))
    columns = list(table.columns)
    for j in found.columns:
        columns[j] = as_number(columns[j])

    def change(block: np.ndarray, _: slice) -> np.ndarray:
        block = block.copy()
        block[:, found.columns] = model.scores(found.read(block, table))
        return block

    origin = "" if found.base is None else "Recovered the counts behind normalised values. "
    describe(
        context.account,
        table.names[found.columns],
        "count, given each row's depth",
        f"{origin}Modelled as counts of lognormal rates, with a depth for each row "
        "(--transform none keeps the values)",
    )
    views = map(View, model.columns["hermite"], model.columns["caution"])
    coarse = dict(zip(found.columns.tolist(), views, strict=True))
    return rewrite(context.job, table, columns, change), coarse
