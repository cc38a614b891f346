"""Take the effects of known covariates, such as batch, out of every column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dgm.data.knowledge import Knowledge
from dgm.data.names import select
from dgm.data.table import Column, Table
from dgm.engine.job import Job
from dgm.errors import InputError, listing
from dgm.prepare.profile import profile
from dgm.prepare.steps import Account, indicators, rewrite, sample_size


class Covariates:
    """The columns to adjust for, perhaps none, and the positions of the others."""

    def __init__(self, table: Table, entries: Sequence[str]) -> None:
        chosen = sorted(select(entries, table.names.tolist(), "--covariates"))
        self.others = np.delete(np.arange(table.p), chosen)
        self.columns = [table.columns[j] for j in chosen]
        self.names = [column.name for column in self.columns]
        self._cells = np.empty((table.n, 0))
        if not chosen:
            return
        self._cells = np.vstack([block[:, chosen] for _, block in table.batches()])
        if (gappy := np.isnan(self._cells).any(axis=0)).any():
            raise InputError(
                f"The covariates {listing(np.array(self.names)[gappy])} have gaps. Fill them in (a category "
                "such as 'unrecorded' will do), or leave these columns in the graph."
            )
        if len(self.others) < 2:
            raise InputError("--covariates leaves fewer than two columns for the graph.")
        means, spreads = [], []
        for cells, column in zip(self._cells.T, self.columns, strict=True):
            if len(column.levels) > 2:
                share = np.bincount(cells.astype(np.intp), minlength=len(column.levels))[1:] / table.n
                means += share.tolist()
                spreads += np.sqrt(share * (1 - share)).tolist()
            else:
                means.append(cells.mean() if np.ptp(cells) else cells[0])
                spreads.append(cells.std() if np.ptp(cells) else 0)
        self._mean, self._sd = np.array(means), np.where(spreads, spreads, 1)
        if table.n - len(means) < 4:
            raise InputError(f"The covariates take {len(means):,} parameters, too many for {table.n:,} rows.")

    def __bool__(self) -> bool:
        return bool(self.columns)

    def design(self, rows: np.ndarray | slice) -> np.ndarray:
        """The standardised predictors of some rows. Ordinal covariates count as categories."""
        cells = indicators(self._cells[rows], self.columns)
        return (cells - self._mean) / self._sd if self else cells

    def renumber(self, knowledge: Knowledge) -> Knowledge:
        """The knowledge about the other columns, by their new positions."""
        new = np.full(len(self.others) + len(self.columns), -1)
        new[self.others] = np.arange(len(self.others))
        if (new[knowledge.required] < 0).any():
            raise InputError(
                "The prior knowledge requires an edge of a covariate, which is not in the graph."
            )
        forbidden, weighted = new[knowledge.forbidden], new[knowledge.weighted]
        kept = (weighted >= 0).all(axis=1)
        return Knowledge(
            new[knowledge.required],
            forbidden[(forbidden >= 0).all(axis=1)],
            None if knowledge.tiers is None else knowledge.tiers[self.others],
            weighted[kept],
            knowledge.probabilities[kept],
        )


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


def adjust(job: Job, table: Table, covariates: Covariates, account: Account) -> Table:
    """Each column's least-squares residual, plus its mean."""
    shape = table.cached(profile).shape
    gram = cross = np.zeros(())
    for rows, block in table.batches():
        design = covariates.design(rows)
        gram, cross = gram + design.T @ design, cross + design.T @ (block - shape.mean)
    sizes, directions = np.linalg.eigh(gram)
    whiten = directions[:, sizes > 1e-9 * table.n] / np.sqrt(sizes[sizes > 1e-9 * table.n])
    effects = whiten.T @ cross
    varies = (effects**2).sum(axis=0) < (1 - 1e-10) * table.n * shape.sd**2  # else only rounding is left

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        basis = covariates.design(rows) @ whiten
        residuals = (block - shape.mean - basis @ effects) * varies
        # In a table too tall to hold, the few degrees of freedom that are lost do not matter.
        return shape.mean + (_condense(residuals, basis) if sample_size(table) == table.n else residuals)

    adjusted = rewrite(job, table, as_continuous(table, account), change)
    cost = f" That costs {table.n - adjusted.n:,} of the {table.n:,} rows." * (adjusted.n < table.n)
    account.notes.append(f"Adjusted every column for {listing(covariates.names)} by regression.{cost}")
    return adjusted
