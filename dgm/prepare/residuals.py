"""What the covariates leave of each node, in rows that count alike."""

import numpy as np

from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite


def _condense(residuals: np.ndarray, constant: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Rotate residuals into as many rows as they have degrees of freedom, keeping X'X and mean 0.

    A method then counts its rows rightly. These are Theil's (1965) BLUS residuals, of the orthonormal
    `basis`, reflected so that `constant`, the intercept's column, becomes constant.
    """
    q = basis.shape[1]
    u, singular, vt = np.linalg.svd(basis[:q])
    spill = basis[q:] @ (vt.T / (1 + singular)) @ u.T
    rows, constant = residuals[q:] - spill @ residuals[:q], constant[q:] - spill @ constant[:q]
    mirror = constant / np.linalg.norm(constant) + 1 / np.sqrt(len(rows))
    rows -= np.outer(mirror, 2 * (mirror @ rows) / (mirror @ mirror))
    return rows


def residuals(job: Job, dataset: Dataset) -> Table:
    """Each node's weighted least-squares residual on the covariates, plus its mean."""
    table, covariates, weight = dataset.nodes, dataset.covariates, dataset.rows.weight
    shape = table.cached(profile).shape
    root = np.sqrt(np.ones(table.n) if weight is None else weight)[:, None]

    def design(rows: slice) -> np.ndarray:
        return np.hstack([root[rows], root[rows] * covariates.basis(rows)])

    gram = cross = squares = np.zeros(())
    for rows, block in table.batches():
        known, block = design(rows), root[rows] * (block - shape.mean)
        gram, cross = gram + known.T @ known, cross + known.T @ block
        squares = squares + np.einsum("ij,ij->j", block, block)
    whitening = np.linalg.inv(np.linalg.cholesky(gram)).T
    effects = whitening.T @ cross
    varies = np.sum(effects**2, axis=0) < (1 - 1e-10) * squares  # else only rounding is left

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        basis = design(rows) @ whitening
        rest = (root[rows] * (block - shape.mean) - basis @ effects) * varies
        # In a table too tall to hold, the few degrees of freedom that are lost do not matter.
        return shape.mean + (_condense(rest, basis[:, 0], basis[:, 1:]) if len(block) == table.n else rest)

    return rewrite(job, table, table.columns, change)
