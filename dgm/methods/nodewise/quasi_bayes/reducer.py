"""One graph from the nodes' neighbourhoods."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from dgm.methods.nodewise.quasi_bayes import pooling
from dgm.methods.nodewise.quasi_bayes.calibration import fit_mixture
from dgm.methods.nodewise.quasi_bayes.inflation import pair_inflation
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import Neighbourhoods
from dgm.methods.nodewise.quasi_bayes.prior import Prior
from dgm.methods.nodewise.quasi_bayes.sides import Sides
from dgm.methods.nodewise.quasi_bayes.weights import edge_weights
from dgm.model.dataset import Dataset
from dgm.model.estimate import SMALLEST_PROBABILITY, edge_table
from dgm.model.knowledge import Knowledge

RULES: dict[str, Callable[..., np.ndarray]] = {"mean": np.mean, "and": np.min, "or": np.max}
_MARGIN = 0.3  # a pooled z this far above the floor has at least one side above the floor


def _scores(sides: Sides) -> dict[str, np.ndarray]:
    """Each rule's |z|."""
    overlap = sides.overlap()
    z = sides.filled(pooling.completed(sides.pair("z", 0), sides.rows >= 0, overlap, sides.found.floor))
    mean = pooling.pooled(z, overlap, sides.pair("conditional_variance", 1))
    return {"mean": mean, "and": np.abs(z).min(axis=0), "or": np.abs(z).max(axis=0)}


def _calibrated(
    sides: Sides, prior: Prior, pairs: int, inflation: float
) -> tuple[dict[str, np.ndarray], float]:
    variance = np.maximum(pair_inflation(sides), inflation)
    scores = {rule: z / np.sqrt(variance) for rule, z in _scores(sides).items()}
    known = prior.odds(sides.ends[0], sides.ends[1], default=np.nan)
    ordinary = np.isnan(known)
    floor = sides.found.floor + _MARGIN
    mixture = fit_mixture(scores["mean"][ordinary], pairs - int((~ordinary).sum()), floor, prior.q)
    log_prior = np.log(np.where(ordinary, mixture.odds, known))
    log_odds = {rule: log_prior + mixture.log_factor(z) for rule, z in scores.items()}
    return {rule: 1 / (1 + np.exp(-x)) for rule, x in log_odds.items()}, 1 - mixture.weights[0]


def symmetrise(
    found: Neighbourhoods, dataset: Dataset, prior: Prior, knowledge: Knowledge, pairs: int | None
) -> tuple[dict[str, pd.DataFrame], float | None]:
    """The edges under each rule. If calibrated on this many `pairs`, also the share that are edges."""
    sides, share = Sides.of(found, knowledge), None
    inclusion = sides.filled(sides.pair("inclusion", 0))
    raw = {rule: combine(inclusion, axis=0) for rule, combine in RULES.items()}
    probabilities = raw
    if pairs:
        probabilities, share = _calibrated(sides, prior, pairs, dataset.inflation)
    keep = np.max(list(probabilities.values()), axis=0) >= SMALLEST_PROBABILITY
    sides, edges = sides.where(keep), {}
    weights = edge_weights(sides, dataset.table)
    for rule in RULES:
        probability = probabilities[rule][keep]
        kept = probability >= SMALLEST_PROBABILITY
        columns = weights | {"probability": probability, "selected": probability > 0.5}
        columns["raw_probability"] = raw[rule][keep]
        edges[rule] = edge_table(*sides.ends[:, kept], **{name: a[kept] for name, a in columns.items()})
    return edges, share
