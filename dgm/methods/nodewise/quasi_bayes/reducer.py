"""One graph from the nodes' neighbourhoods: each pair has been judged twice, once from each end.

With regulators or targets, a pair may have been judged from one end alone. That side then speaks for both.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.kernels.pairs import edge_keys, pair_ends
from dgm.methods.nodewise.quasi_bayes.calibration import fit_mixture
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import Neighbourhoods
from dgm.methods.nodewise.quasi_bayes.prior import Prior
from dgm.model.estimate import SMALLEST_PROBABILITY, edge_table
from dgm.model.knowledge import Knowledge

RULES: dict[str, Callable[..., np.ndarray]] = {"mean": np.mean, "and": np.min, "or": np.max}
_Z_95 = 1.959964
_MARGIN = 0.3  # a pooled z this far above the floor has at least one side above the floor


@dataclass
class _Sides:
    """Pairs with source < target. Row 0 of an array is the source's regression, and row 1 the target's."""

    ends: np.ndarray
    rows: np.ndarray  # of `Neighbourhoods.pairs`; -1 where that end did not list the other
    judged: np.ndarray  # whether that end could have listed the other
    found: Neighbourhoods

    @classmethod
    def of(cls, found: Neighbourhoods, knowledge: Knowledge) -> "_Sides":
        node, neighbour = (found.pairs[name].to_numpy(np.int64) for name in ("node", "neighbour"))
        keys, pair = np.unique(edge_keys(node, neighbour), return_inverse=True)
        rows = np.full((2, len(keys)), -1)
        rows[(node > neighbour).astype(int), pair] = np.arange(len(node))
        ends = np.array(pair_ends(keys))
        return cls(ends, rows, knowledge.is_target(ends) & knowledge.is_regulator(ends[::-1]), found)

    def where(self, keep: np.ndarray) -> "_Sides":
        return _Sides(self.ends[:, keep], self.rows[:, keep], self.judged[:, keep], self.found)

    @property
    def mutual(self) -> np.ndarray:
        return np.all(self.judged, axis=0)

    def filled(self, figures: np.ndarray) -> np.ndarray:
        """A side that did not judge the pair gets the other's figure."""
        return np.where(self.judged, figures, figures[::-1])

    def pair(self, name: str, absent: float) -> np.ndarray:
        return np.where(self.rows >= 0, self.found.pairs[name].to_numpy()[self.rows], np.float64(absent))

    def node(self, name: str) -> np.ndarray:
        return self.found.nodes[name].to_numpy()[self.ends]

    def overlap(self) -> np.ndarray:
        """Each side's error variance for the pair, relative to a regression on all the other columns.

        A node's own neighbours leave more of the other end's variance in play than that end's do, so it is at
        most 1. The two errors' covariance is the product of the two sides' figures.
        """
        if "spread" not in self.found.pairs:
            return np.ones(self.rows.shape)
        overlap = np.clip(self.node("residual")[::-1] / self.pair("spread", 1), 1e-9, 1)
        return np.where(self.mutual, overlap, 1)


def _blend(overlap: np.ndarray) -> np.ndarray:
    """The two sides' shares in the estimate of least variance. A hub's leaves know the edge best."""
    shares = overlap[::-1] * (1 - overlap + 0.03)  # the constant: equal shares where both are near 1
    return shares / shares.sum(axis=0)


def _scores(sides: _Sides) -> dict[str, np.ndarray]:
    """Each rule's |z|. For a pair with no edge, that of `mean` is close to standard normal."""
    overlap, z = sides.overlap(), sides.pair("z", 0)
    correlation = np.sqrt(overlap.prod(axis=0))
    unlisted = np.clip(correlation * z[::-1], -0.9 * sides.found.floor, 0.9 * sides.found.floor)
    z = sides.filled(np.where(sides.rows >= 0, z, unlisted))
    shares = _blend(overlap) * np.sqrt(overlap)
    # Where the two ends share neighbours, doubt about a real edge misleads both sides alike, so their
    # agreement counts for less. The factor 0.8 errs on the cautious side everywhere.
    correlation = 1 - 0.8 * (1 - correlation) * sides.pair("spread", 1).prod(axis=0)
    deviation = np.sqrt((shares**2).sum(axis=0) + 2 * correlation * shares.prod(axis=0))
    pooled = np.abs((shares * z).sum(axis=0)) / deviation
    return {"mean": pooled, "and": np.abs(z).min(axis=0), "or": np.abs(z).max(axis=0)}


def _calibrated(sides: _Sides, prior: Prior, pairs: int) -> tuple[dict[str, np.ndarray], float]:
    scores, known = _scores(sides), prior.odds(sides.ends[0], sides.ends[1], default=np.nan)
    ordinary = np.isnan(known)
    floor = sides.found.floor + _MARGIN
    mixture = fit_mixture(scores["mean"][ordinary], pairs - int((~ordinary).sum()), floor, prior.q)
    log_prior = np.log(np.where(ordinary, mixture.odds, known))
    log_odds = {rule: log_prior + mixture.log_factor(z) for rule, z in scores.items()}
    return {rule: 1 / (1 + np.exp(-x)) for rule, x in log_odds.items()}, 1 - mixture.weights[0]


def _weights(sides: _Sides, table: Table) -> dict[str, np.ndarray]:
    """theta_ij times each end's unit: its conditional standard deviation, or one step if it is discrete."""
    continuous, dispersion = table.kinds[sides.ends] == "continuous", sides.node("dispersion")
    if "spread" in sides.found.pairs:  # with one regression, both ends are taken given its other neighbours
        dispersion = np.where(sides.judged, dispersion, sides.pair("spread", 1)[::-1])
    units = np.where(continuous, np.sqrt(dispersion), 1 / table.cached(moments).sd[sides.ends])
    scale = np.where(continuous, 1 / units, 1) * units[::-1]
    estimates, errors = sides.pair("coefficient", 0) * scale, np.sqrt(sides.pair("variance", 0)) * scale
    overlap = sides.overlap()
    shares = _blend(overlap) * (sides.rows >= 0)
    shares /= shares.sum(axis=0)
    weight, errors = (shares * estimates).sum(axis=0), shares * errors
    error = np.sqrt((errors**2).sum(axis=0) + 2 * np.sqrt(overlap.prod(axis=0)) * errors.prod(axis=0))
    # A partial correlation's interval is symmetric on Fisher's scale, which also keeps it inside (-1, 1).
    bounded = continuous.all(axis=0)
    r = np.clip(weight, -1 + 1e-6, 1 - 1e-6)
    lower, upper = (
        np.where(bounded, np.tanh(np.arctanh(r) + step / np.sqrt(1 - r**2)), weight + step)
        for step in (-_Z_95 * error, _Z_95 * error)
    )
    return {"weight": np.where(bounded, r, weight), "lower": lower, "upper": upper}


def symmetrise(
    found: Neighbourhoods, table: Table, prior: Prior, knowledge: Knowledge, pairs: int | None
) -> tuple[dict[str, pd.DataFrame], float | None]:
    """The edges under each rule. If calibrated on this many `pairs`, also the share that are edges."""
    sides, share = _Sides.of(found, knowledge), None
    inclusion = sides.filled(sides.pair("inclusion", 0))
    raw = {rule: combine(inclusion, axis=0) for rule, combine in RULES.items()}
    probabilities = raw
    if pairs:
        probabilities, share = _calibrated(sides, prior, pairs)
    keep = np.max(list(probabilities.values()), axis=0) >= SMALLEST_PROBABILITY
    sides, edges = sides.where(keep), {}
    weights = _weights(sides, table)
    for rule in RULES:
        probability = probabilities[rule][keep]
        kept = probability >= SMALLEST_PROBABILITY
        columns = weights | {"probability": probability, "selected": probability > 0.5}
        columns["raw_probability"] = raw[rule][keep]
        edges[rule] = edge_table(*sides.ends[:, kept], **{name: a[kept] for name, a in columns.items()})
    return edges, share
