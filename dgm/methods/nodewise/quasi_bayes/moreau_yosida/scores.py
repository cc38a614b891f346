"""The chains' evidence for each pair as a normal score, which is what the reducer calibrates."""

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.unit import EnvelopePlan, slab_units
from dgm.model.families import FAMILIES

FEWEST_VISITS = 10  # fewer, in or out, do not measure the odds
LOWEST_FLOOR = 2.0


def _score(factor: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Solve factor = sqrt(pi / 2) width exp((|z| - width)^2 / 2), the Bayes factor of a Laplace slab.

    `width` is rho times the coefficient's standard error.
    """
    return width + np.sqrt(2 * np.log(np.maximum(factor / (np.sqrt(np.pi / 2) * width), 1)))


def normal_scores(
    table: Table, plan: EnvelopePlan, pairs: pd.DataFrame, sigma: np.ndarray, draws: int
) -> tuple[np.ndarray, float]:
    """Each pair's signed score, and the score below which `draws` iterations may have missed a pair."""
    node, neighbour, inclusion = (pairs[name].to_numpy() for name in ("node", "neighbour", "inclusion"))
    rho, least = np.empty((2, len(pairs)))
    for kind in np.unique(table.kinds[node]):
        family, here = FAMILIES[kind], table.kinds[node] == kind
        rho[here] = plan.rho[family.name] / slab_units(table, family)[neighbour[here]]
        least[here] = 1 / np.sqrt(family.curvature * table.n)
    # A few visits can give any variance, but no coefficient is known better than `least`.
    error = np.maximum(np.sqrt(pairs.variance.to_numpy()) / sigma[node], least)
    theta, width, rare = (
        pairs.coefficient.to_numpy() / sigma[node],
        rho * error,
        min(FEWEST_VISITS / draws, 0.5),
    )
    z = _score(inclusion / np.maximum(1 - inclusion, rare) / plan.prior.odds(node, neighbour), width)
    # A neighbour that hardly ever left is scored by its coefficient, with the slab's shrinkage undone.
    z = np.where(inclusion > 1 - rare, np.maximum(z, abs(theta) / error + width), z)
    floors = _score(np.array(rare / (1 - rare) * (1 - plan.prior.q) / plan.prior.q), rho * least)
    return np.copysign(z, theta), max(float(np.median(floors)) if len(floors) else 0, LOWEST_FLOOR)
