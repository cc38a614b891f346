"""Each edge's weight and its interval, from both ends' coefficients."""

import numpy as np

from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.methods.nodewise.quasi_bayes import pooling
from dgm.methods.nodewise.quasi_bayes.sides import Sides
from dgm.methods.nodewise.weights import weight_per_coefficient
from dgm.model.categories import LEVEL_DEVIATION, variables
from dgm.model.estimate import Z_95


def edge_weights(sides: Sides, table: Table) -> dict[str, np.ndarray]:
    is_level, dispersion = table.cached(variables).is_level[sides.ends], sides.node("dispersion")
    continuous = (table.kinds[sides.ends] == "continuous") & ~is_level
    if "conditional_variance" in sides.found.pairs:
        # With one regression, both ends are taken given its other neighbours.
        dispersion = np.where(sides.judged, dispersion, sides.pair("conditional_variance", 1)[::-1])
    ends = continuous, dispersion, np.where(is_level, LEVEL_DEVIATION, table.cached(moments).sd[sides.ends])
    scale = np.array([weight_per_coefficient(*(a[::order] for a in ends)) for order in (1, -1)])
    estimates, errors = sides.pair("coefficient", 0) * scale, np.sqrt(sides.pair("variance", 0)) * scale
    overlap = sides.overlap()
    shares = pooling.shares(overlap) * (sides.rows >= 0)
    shares /= shares.sum(axis=0)
    weight, errors = (shares * estimates).sum(axis=0), shares * errors
    error = np.sqrt((errors**2).sum(axis=0) + 2 * pooling.correlation(overlap) * errors.prod(axis=0))
    # A partial correlation's interval is symmetric on Fisher's scale, which also keeps it inside (-1, 1).
    bounded = continuous.all(axis=0)
    r = np.clip(weight, -1 + 1e-6, 1 - 1e-6)
    lower, upper = (
        np.where(bounded, np.tanh(np.arctanh(r) + step / np.sqrt(1 - r**2)), weight + step)
        for step in (-Z_95 * error, Z_95 * error)
    )
    return {"weight": np.where(bounded, r, weight), "lower": lower, "upper": upper}
