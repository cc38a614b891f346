"""Partial correlations from the inverse covariance, or from its pseudo-inverse where it has none."""

import numpy as np

from dgm.data.moments import correlation_matrix, moments
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.independence.partial import correlation_p_values, spectrum
from dgm.methods.precision.matrices import partial_correlations
from dgm.methods.precision.shrinkage.options import InverseOptions
from dgm.methods.precision.shrinkage.pairs import edges_among, embedded, open_pairs, weights_of
from dgm.model.estimate import Estimate

KEPT = 50_000  # the strongest pairs that a run keeps, selected or not


def _invert(table: Table) -> Arrays:
    sd = table.cached(moments).sd
    varying, sd = sd > 0, sd[sd > 0]
    correlation = table.cached(correlation_matrix)[varying][:, varying]
    values, vectors = spectrum(correlation)
    root = vectors / np.sqrt(values)
    found = {"precision": embedded(root @ root.T, varying), "eigenvalues": values}
    if len(values) < len(sd):
        # A pseudo-inverse depends on the units. Partial correlations should not, so they come from the
        # correlation's. The precision is the covariance's, AA' with A = QT, at the same rank.
        order = np.argsort(-sd)  # QR keeps small rows accurate if they come last
        q, t = np.linalg.qr((sd[:, None] * vectors * np.sqrt(values))[order])
        root[order] = np.linalg.solve(t, q.T).T * sd[order, None]
        found["unitless"] = found["precision"]
        found["precision"] = embedded(root @ root.T, varying)
    return found


def _tests(
    magnitudes: np.ndarray, degrees_of_freedom: int, fdr: float
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The pairs to keep, with their t tests and Benjamini and Hochberg's adjustment."""
    order = np.argsort(-magnitudes)
    p_value = correlation_p_values(magnitudes[order], degrees_of_freedom)
    q_value = np.minimum.accumulate((p_value * len(order) / np.arange(1, len(order) + 1))[::-1])[::-1]
    count = max(KEPT, np.count_nonzero(q_value <= fdr))
    return order[:count], {
        "p_value": p_value[:count],
        "q_value": q_value[:count],
        "selected": q_value[:count] <= fdr,
    }


def check(job: Job, options: InverseOptions) -> None:
    remedy = "The methods lasso and quasi-bayes need far less."
    job.require_memory("The inverse", 64 * job.table.p**2, remedy=remedy)


def fit(job: Job, options: InverseOptions) -> Estimate:
    check(job, options)
    table = job.table
    found = _invert(table)
    varying, values = table.cached(moments).sd > 0, found["eigenvalues"]
    rank, size, condition = len(values), int(varying.sum()), float(values[-1] / values[0])
    unitless = found.get("unitless", found["precision"])
    marks = open_pairs(varying, job.knowledge)
    magnitudes, warnings = np.abs(weights_of(unitless, marks)), []
    if rank == size and table.n > size:
        kept, figures = _tests(magnitudes, table.n - size, options.fdr)
        note = f"The correlation matrix has full rank, {rank:,}, and condition number {condition:.3g}."
    else:
        kept = (
            np.argpartition(-magnitudes, KEPT)[:KEPT]
            if len(magnitudes) > KEPT
            else np.arange(len(magnitudes))
        )
        figures = {"selected": np.zeros(len(kept), bool)}
        note = f"The correlation matrix has rank {rank:,} of {size:,}, with condition number {condition:.3g}."
        cause = "there are too few rows" if table.n <= size else "some columns are combinations of others"
        warnings.append(
            f"The covariance is singular, as {cause}, so its pseudo-inverse was used. The usual tests do not "
            "hold, and no edge is selected. List the strongest with --top, or use the method shrinkage."
        )
    return Estimate(
        edges_among(unitless, marks, kept, job.knowledge, **figures),
        precision=found["precision"],
        partial_correlations=partial_correlations(unitless) if rank < size else None,
        info={"rank": rank, "condition_number": condition},
        notes=[note],
        warnings=warnings,
    )
