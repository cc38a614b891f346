"""Take the effects of known covariates, such as batch, out of every column."""

from dataclasses import replace

import numpy as np

from dgm.data.subsets import sample_size
from dgm.data.table import Column, Table
from dgm.engine.job import Job
from dgm.errors import listing
from dgm.model.dataset import Dataset
from dgm.prepare.account import Account
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite


def as_continuous(table: Table, account: Account) -> list[Column]:
    """The columns once something has been subtracted from them."""
    if binary := table.names[table.kinds == "binary"].tolist():
        account.treat(binary, "adjusted as a number")
        account.notes.append(
            f"Adjusting made binary columns continuous, so weights are not couplings: {listing(binary)}."
        )
    return [replace(column, kind="continuous", levels=()) for column in table.columns]


def _condense(residuals: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Rotate centred residuals into as many rows as they have degrees of freedom, keeping X'X and mean 0.

    A method then counts its rows rightly. These are Theil's (1965) BLUS residuals, of the orthonormal
    `basis`, reflected so that the constant vector stays constant.
    """
    q = basis.shape[1]
    u, singular, vt = np.linalg.svd(basis[:q])
    spill = basis[q:] @ (vt.T / (1 + singular)) @ u.T
    rows, constant = residuals[q:] - spill @ residuals[:q], 1 - spill.sum(axis=1)
    mirror = constant / np.linalg.norm(constant) + 1 / np.sqrt(len(rows))
    rows -= np.outer(mirror, 2 * (mirror @ rows) / (mirror @ mirror))
    return rows


def residuals(job: Job, dataset: Dataset) -> Table:
    """Each node's least-squares residual on the covariates, plus its mean."""
    table, covariates = dataset.nodes, dataset.covariates
    shape = table.cached(profile).shape
    effects = sum(covariates.basis(rows).T @ (block - shape.mean) for rows, block in table.batches())
    varies = np.sum(effects**2, axis=0) < (1 - 1e-10) * table.n * shape.sd**2  # else only rounding is left

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        basis = covariates.basis(rows)
        rest = (block - shape.mean - basis @ effects) * varies
        # In a table too tall to hold, the few degrees of freedom that are lost do not matter.
        return shape.mean + (_condense(rest, basis) if sample_size(table) == table.n else rest)

    return rewrite(job, table, table.columns, change)


def adjust(context: Context, dataset: Dataset) -> Dataset:
    """Put the covariates in every node's regression."""
    if not dataset.covariates:
        return dataset
    table, adjusted, account = dataset.nodes, residuals(context.job, dataset), context.account
    cost = f" That costs {table.n - adjusted.n:,} of the {table.n:,} rows." if adjusted.n < table.n else ""
    account.notes.append(
        f"Adjusted every column for {listing(dataset.covariates.names)} by regression.{cost}"
    )
    if context.logistic and (table.kinds != "continuous").any():
        return replace(dataset, residuals=adjusted)
    return Dataset.of(replace(adjusted, columns=tuple(as_continuous(table, account))))
