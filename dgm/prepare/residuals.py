"""What the covariates leave of each node, in rows that count alike."""

import numpy as np

from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite
from dgm.prepare.updates import subtract_product


def _condense(residuals: np.ndarray, constant: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Rotate residuals, in place, into as many rows as they have degrees of freedom. X'X and mean 0 are kept.

    A method then counts its rows rightly. These are Theil's (1965) BLUS residuals, of the orthonormal
    `basis`, reflected so that `constant`, the intercept's column, becomes constant.
    """
    q = basis.shape[1]
    u, singular, vt = np.linalg.svd(basis[:q])
    spill = basis[q:] @ (vt.T / (1 + singular)) @ u.T
    constant = constant[q:] - spill @ constant[:q]
    mirror = constant / np.linalg.norm(constant) + 1 / np.sqrt(len(constant))
    along = np.append(-mirror @ spill, mirror) * 2 / (mirror @ mirror) @ residuals
    return subtract_product(
        residuals[q:], np.column_stack([spill, mirror]), np.vstack([residuals[:q], along])
    )


def residuals(job: Job, dataset: Dataset) -> Table:
    """Each node's weighted least-squares residual on the covariates, plus its mean."""
    table, covariates, weight = dataset.nodes, dataset.covariates, dataset.rows.weight
    shape = table.cached(profile).shape
    root = np.sqrt(np.ones(table.n) if weight is None else weight)[:, None]

    def design(rows: slice) -> np.ndarray:
        return np.hstack([root[rows], root[rows] * covariates.basis(rows)])

    def weighted(block: np.ndarray, rows: slice) -> np.ndarray:
        return block - shape.mean if weight is None else root[rows] * (block - shape.mean)

    gram = cross = squares = np.zeros(())
    for rows, block in table.batches():
        known, block = design(rows), weighted(block, rows)
        gram, cross = gram + known.T @ known, cross + known.T @ block
        squares = squares + np.einsum("ij,ij->j", block, block)
    whitening = np.linalg.inv(np.linalg.cholesky(gram)).T
    effects = whitening.T @ cross
    varies = np.sum(effects**2, axis=0) < (1 - 1e-10) * squares  # else only rounding is left

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        basis = design(rows) @ whitening
        rest = subtract_product(weighted(block, rows), basis, effects)
        if (
            len(block) == table.n
        ):  # in a table too tall to hold, the few lost degrees of freedom do not matter
            rest = _condense(rest, basis[:, 0], basis[:, 1:])
        rest[:, ~varies] = 0
        rest += shape.mean
        return rest

    return rewrite(job, table, table.columns, change)
