"""How central each variable is, and how surely.

A centrality is a sum over a variable's edges. Its estimate sums the selected ones. Its interval is for the
sum over the true ones: each candidate exists with its probability, apart from the others, and then has a
normal weight. The sum's first three cumulants give the quantiles (Cornish and Fisher, 1938).
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from dgm.kernels.pairs import edge_keys
from dgm.model.estimate import Estimate
from dgm.results.links import effect_sizes

HUB_SHARE = 0.05  # a hub is among this share of the variables, by strength
SURE_HUB = 0.95  # the probability from which a variable is named as one
_Z_95 = 1.959964
_NORMAL_GRID = np.array([NormalDist().inv_cdf((k + 0.5) / 16) for k in range(16)])


@dataclass(frozen=True)
class _Sum:
    """For each variable: the sum over its selected edges, and the cumulants of the sum over its true ones."""

    estimate: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    third: np.ndarray

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """95%, widened where it would leave out the estimate."""
        sd = np.sqrt(self.variance)
        skewness = np.clip(self.third / np.maximum(sd**3, 1e-30), -2, 2)  # the expansion fails beyond
        centre = self.mean + sd * skewness * (_Z_95**2 - 1) / 6
        return np.minimum(centre - _Z_95 * sd, self.estimate), np.maximum(centre + _Z_95 * sd, self.estimate)

    def among_largest(self, share: float) -> np.ndarray:
        """The probability of exceeding the level that this share of the variables is expected to exceed."""
        sd = np.sqrt(self.variance) + 1e-12
        level = np.quantile(self.mean[:, None] + sd[:, None] * _NORMAL_GRID, 1 - share)
        distance = (level - self.mean) / (sd * math.sqrt(2))
        return np.where(self.mean > 0, [math.erfc(z) / 2 for z in distance.tolist()], 0)


class _Candidates:
    """A table of edges. The two arcs of a pair exclude each other, and count as one link."""

    def __init__(self, edges: pd.DataFrame, p: int) -> None:
        self.p, self.selected = p, edges["selected"].to_numpy()
        self.probability = np.nan_to_num(edges["probability"].to_numpy())
        self.source, self.target = edges["source"].to_numpy(), edges["target"].to_numpy()
        _, first, self.link = np.unique(
            edge_keys(self.source, self.target), return_index=True, return_inverse=True
        )
        self.ends = np.r_[self.source[first], self.target[first]]

    def _by_link(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.link, values)

    def _by_variable(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.ends, np.tile(values, 2), self.p)

    def sum(self, value: np.ndarray, error: np.ndarray) -> _Sum:
        """Each edge adds its `value`, which has the standard `error`."""
        square, noise = value * value, error * error
        first, second, third = (
            self._by_link(self.probability * moment)
            for moment in (value, square + noise, value * (square + 3 * noise))
        )
        variance = np.maximum(second - first**2, 0)
        parts = (
            self._by_link(self.selected * value),
            first,
            variance,
            third - first * (3 * variance + first**2),
        )
        return _Sum(*map(self._by_variable, parts))


def _errors(edges: pd.DataFrame, size: np.ndarray, n: int) -> np.ndarray:
    """The standard errors of the effect sizes: from their intervals, or else that of a small correlation."""
    lower, weight, upper = (edges[name].to_numpy() for name in ("lower", "weight", "upper"))
    with np.errstate(invalid="ignore", divide="ignore"):
        error = (upper - lower) / (2 * _Z_95) * np.abs(size / weight)
    return np.where(np.isfinite(error), error, 1 / np.sqrt(n))


def predictability(estimate: Estimate, continuous: np.ndarray) -> np.ndarray:
    """The share of each continuous variable's variance that the others explain, where the method knows it."""
    own = estimate.tables.get("nodes", pd.DataFrame())
    if estimate.precision is not None:
        return 1 - 1 / np.maximum(estimate.precision.diagonal(), 1)
    if "dispersion" in own:
        return np.where(continuous, 1 - np.minimum(own["dispersion"].to_numpy(float), 1), np.nan)
    return np.full(len(continuous), np.nan)


def centralities(
    edges: pd.DataFrame, sign: np.ndarray, module: np.ndarray, explained: np.ndarray, n: int
) -> pd.DataFrame:
    """One row per variable, from all the candidate `edges` of a fit to n rows, and the `sign` of each.

    `module` is -1 for a variable in none, and `explained` is its `predictability`. Intervals are NaN where
    the edges have no probabilities, and so are the sums of weights where they have no weights.
    """
    candidates, size = _Candidates(edges, len(module)), effect_sizes(edges)
    weighted = not len(edges) or not np.isnan(size).all()
    uncertain = not np.isnan(edges["probability"].to_numpy()).any()
    size = np.nan_to_num(size)
    error = _errors(edges, size, n)
    bridge = (module[candidates.source] != module[candidates.target]) | (module[candidates.source] < 0)
    degree = candidates.sum(np.ones(len(edges)), np.zeros(len(edges)))
    strength = candidates.sum(np.abs(size), error)
    sums = {
        "strength": strength,
        "expected_influence": candidates.sum(np.abs(size) * sign, error * np.abs(sign)),
        "bridge_strength": candidates.sum(np.abs(size) * bridge, error * bridge),
    }
    figures = {"degree": (degree.estimate.astype(np.int64), *np.rint(degree.interval()).clip(0) + 0.0)}
    for name, total in sums.items():
        floor = -np.inf if name == "expected_influence" else 0
        figures[name] = tuple(np.maximum([total.estimate, *total.interval()], floor if weighted else np.nan))

    # On the scale -log(1 - R^2), an edge with the partial correlation r adds about r^2, and sampling adds
    # the variance 4 R^2 / n.
    information = -np.log1p(-np.minimum(explained, 1 - 1e-12))
    doubt = candidates.sum(np.minimum(size**2, 1), np.zeros(len(edges))).variance
    margin = _Z_95 * np.sqrt(4 * np.maximum(explained, 1 / n) / n + doubt)
    figures["predictability"] = explained, *(-np.expm1([margin - information, -margin - information])).clip(0)

    columns = {}
    for name, (estimate, lower, upper) in figures.items():
        columns[name] = estimate
        columns[f"{name}_lower"], columns[f"{name}_upper"] = np.where(uncertain, [lower, upper], np.nan)
    hub = (strength if weighted else degree).among_largest(HUB_SHARE)
    columns["hub_probability"] = np.where(uncertain, hub, np.nan)
    return pd.DataFrame({name: cells.round(4) + 0 for name, cells in columns.items()}, copy=False)
