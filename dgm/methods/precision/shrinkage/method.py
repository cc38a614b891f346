"""Schäfer and Strimmer's (2005) shrinkage estimate, with edge probabilities from a fitted null.

Correlations shrink towards 0 and variances towards their median (Opgen-Rhein and Strimmer, 2007). Each
intensity is the estimates' summed sampling variance over their summed squared distance from the target.
"""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from dgm.data.moments import correlation_matrix, moments
from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.methods.precision.shrinkage.null import Rates, false_discovery_rates, magnitude_at
from dgm.methods.precision.shrinkage.options import ShrinkageOptions
from dgm.methods.precision.shrinkage.pairs import edges_among, open_pairs, weights_of
from dgm.model.estimate import SMALLEST_PROBABILITY, Estimate

INDIRECT = (
    "Shrinkage adjusts for the other columns only in part, so an edge may be indirect. Its probability "
    "allows for chance but not for that, so no number of false edges is stated."
)
_LEAST_INTENSITY = 1e-10  # keeps the matrix invertible when the formula gives 0


def _intensity(noise: float, distance: float) -> float:
    return float(np.clip(noise / distance, _LEAST_INTENSITY, 1)) if distance > 0 else 1.0


def _noise(table: Table, squares: float) -> tuple[float, np.ndarray]:
    """The correlations' summed sampling variance, and each variance's relative one.

    `squares` is the sum of the squared correlations between different columns.
    """
    n, spread = table.n, table.cached(moments)
    if table.covariance_of:  # with no rows, take the fourth moments of a normal distribution
        count = np.count_nonzero(spread.sd)
        return (count * (count - 1) + squares) / (n - 1), np.full(table.p, 2 / (n - 1))
    products, fourth = 0.0, np.zeros(table.p)
    for _, block in table.batches():
        z = spread.standardise(block, n)
        z *= z
        products += np.square(z.sum(axis=1)).sum()
        fourth += np.einsum("ij,ij->j", z, z)
    return (products - fourth.sum() - squares / n) * n / (n - 1), (fourth - 1 / n) * n / (n - 1)


def _wide_inverse(z: np.ndarray, gram: np.ndarray, intensity: float) -> np.ndarray:
    """The inverse of (1 - intensity) Z'Z + intensity I, through Z's thin SVD."""
    squares, left = np.linalg.eigh(gram)
    share = (1 - intensity) / (intensity + (1 - intensity) * np.maximum(squares, 0))
    root = (left * np.sqrt(share / intensity)).T @ z
    inverse = root.T @ root
    inverse *= -1
    inverse.flat[:: len(inverse) + 1] += 1 / intensity
    return inverse


def _tall_inverse(correlation: np.ndarray, intensity: float) -> np.ndarray:
    shrunk = (1 - intensity) * correlation
    np.fill_diagonal(shrunk, 1)
    lower = lapack.dpotri(lapack.dpotrf(shrunk.T, overwrite_a=True)[0], overwrite_c=True)[0].T
    inverse = lower + lower.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse


class _Shrunk(NamedTuple):
    precision: np.ndarray
    scale: np.ndarray
    intensity: float  # of the correlations
    pooling: float  # and of the variances


def _shrink(table: Table, intensity: float | None = None) -> _Shrunk:
    spread = table.cached(moments)
    varying = spread.sd > 0
    if wide := table.p > table.n and not table.covariance_of:
        z = spread.standardise(table.read(), table.n)
        gram = z @ z.T  # n x n, with the same sum of squares as the correlations
        squares = np.vdot(gram, gram) - varying.sum()
    else:
        correlation = table.cached(correlation_matrix)
        squares = np.vdot(correlation, correlation) - table.p
    noise, relative_noise = _noise(table, squares)
    intensity = intensity or _intensity(noise, squares if squares > 1e-12 else 0)
    precision = _wide_inverse(z, gram, intensity) if wide else _tall_inverse(correlation, intensity)

    variances = (spread.sd[varying] / spread.sd.max()) ** 2  # in a unit whose squares cannot overflow
    median = np.median(variances)
    pooling = _intensity(variances**2 @ relative_noise[varying], np.square(variances - median).sum())
    scale = np.zeros(table.p)
    scale[varying] = spread.sd.max() * np.sqrt(pooling * median + (1 - pooling) * variances)
    return _Shrunk(precision, scale, intensity, pooling)


def _sampling_kappas(
    precision: np.ndarray, varying: np.ndarray, intensity: float, n: int
) -> tuple[float, float]:
    """The null's kappa from theory, and the largest that it can be. With no shrinkage both are n - p + 1.

    By the delta method, shrinking multiplies the variance of pair ij by a_i a_j, where
    a_i = 1 - intensity (Theta^2)_ii / Theta_ii. It also conditions less on the other columns, which
    lets indirect dependence through. So the first kappa takes one factor at its bound, 1 - intensity.
    """
    narrowing = 1 - intensity * np.einsum("ij,ij->i", precision, precision) / precision.diagonal()
    mean = float(max(narrowing[varying].mean(), 1e-6))
    unshrunk = float(max(n - 1 - mean * (varying.sum() - 2), 2))
    return unshrunk / (mean * (1 - intensity)), unshrunk / mean**2


def check(job: Job, options: ShrinkageOptions) -> None:
    remedy = "The methods lasso and quasi-bayes need far less."
    job.require_memory("Shrinkage", 44 * job.table.p**2, remedy=remedy)


def fit(job: Job, options: ShrinkageOptions) -> Estimate:
    check(job, options)
    table = job.table
    precision, scale, intensity, pooling = _shrink(table)
    info: dict[str, Any] = {"correlation_shrinkage": intensity, "variance_shrinkage": pooling}
    notes = [f"Correlations were shrunk by {intensity:.3g}, and variances by {pooling:.3g}.", INDIRECT]

    marks = open_pairs(scale > 0, job.knowledge)
    rates, warnings = Rates(np.empty(0, int), *np.empty((3, 0))), []
    if intensity < 1 and marks.any():
        theory, narrowest = _sampling_kappas(precision, scale > 0, intensity, table.n)
        values = weights_of(precision, marks)
        null, rates = false_discovery_rates(values, theory, narrowest, 1 - SMALLEST_PROBABILITY)
        sure = magnitude_at(null.kappa, 1 - 0.05 / np.count_nonzero(marks))  # Bonferroni's bound
        selected = np.abs(values[rates.kept[rates.local < options.local_fdr]])
        info |= asdict(null) | {"least_weight": float(selected.min(initial=sure))}
        origin = "from theory, as there are few pairs" if null.cutoff is None else "fitted to the data"
        notes.append(
            f"The null distribution is {origin}: kappa is {null.kappa:.4g}, and {null.eta0:.1%} of pairs are "
            "estimated to have no edge."
        )
        if table.n > table.p and null.kappa < theory / 4:
            warnings.append(
                "The partial correlations of pairs with no edge vary far more than sampling error explains. "
                "Either most pairs are edges, and many were missed, or the rows are not independent. "
                "Compare with the method inverse."
            )
    figures = {"probability": 1 - rates.local, "selected": rates.local < options.local_fdr}
    figures |= {"p_value": rates.p_value, "q_value": rates.q_value}
    edges = edges_among(precision, marks, rates.kept, job.knowledge, **figures)
    return Estimate(
        edges,
        has_probabilities=True,
        misfit=True,
        precision=precision,
        scale=scale,
        info=info,
        notes=notes,
        warnings=warnings,
    )


def refit(job: Job, options: ShrinkageOptions, info: dict[str, Any]) -> Estimate:
    """A resample, at the first fit's intensity and cut. Its repeated rows would widen a null of its own."""
    shrunk = _shrink(job.table, info["correlation_shrinkage"])
    marks = open_pairs(shrunk.scale > 0, job.knowledge)
    kept = np.flatnonzero(np.abs(weights_of(shrunk.precision, marks)) >= info.get("least_weight", np.inf))
    return Estimate(edges_among(shrunk.precision, marks, kept, job.knowledge))
