"""The predictors as the sampler holds them. Get them through `dataset.cached`."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import svds

from dgm.data.moments import correlation_matrix, unit_columns
from dgm.model.dataset import Dataset
from dgm.model.regressors import unit_regressors


class Design(NamedTuple):
    columns: (
        np.ndarray
    )  # float32; the standardised columns as rows, then any covariates', then the intercept's
    norm: float  # the largest eigenvalue of X'X


def _design(unit: np.ndarray, n: int) -> Design:
    """From centred columns of length 1. The intercept's is as long, so it leaves the norm alone."""
    if min(unit.shape) <= 100 or not unit.any():
        largest = np.linalg.norm(unit, 2)
    else:
        start = np.random.default_rng(0).standard_normal(min(unit.shape))
        largest = svds(unit, 1, v0=start, tol=1e-4, return_singular_vectors=False)[0]
    columns = np.vstack([unit, np.full((1, unit.shape[1]), n**-0.5, np.float32)])
    columns *= np.sqrt(n - 1)
    return Design(columns, (n - 1) * max(float(largest), 1) ** 2)


def observed_design(dataset: Dataset) -> Design:
    return _design(dataset.cached(unit_regressors), dataset.nodes.n)


def compact_design(dataset: Dataset) -> Design:
    """At most p observations with the table's correlations, which is all that a Gaussian node sees."""
    table = dataset.table
    if table.n <= table.p and not table.covariance_of:
        return _design(table.cached(unit_columns), table.n)
    values, vectors = eigh(table.cached(correlation_matrix), driver="evd")
    return _design((vectors * np.sqrt(values.clip(0))).astype(np.float32, order="C"), table.n)
