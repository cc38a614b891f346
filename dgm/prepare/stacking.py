"""Groups of rows that were prepared apart, put on one scale and given the same hidden factors."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from dgm.data.moments import moments
from dgm.data.spool import spool
from dgm.data.table import Column, Lazy, Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.model.terms import Terms
from dgm.prepare.context import Context
from dgm.prepare.factors.stage import conditioned, find_factors, score_terms
from dgm.prepare.rewriting import rewrite

ROWS_PER_FACTOR = 5  # that a group needs, to tell what the factors leave of its columns


def _stacked(tables: list[Table], columns: tuple[Column, ...]) -> Table:
    cells = spool((block for table in tables for _, block in table.batches()), len(columns), None)
    return Table(Lazy((cells.shape[0], len(columns)), lambda rows: cells[rows, :]), columns)


def _alike(job: Job, parts: list[Dataset], variances: list[np.ndarray]) -> list[Dataset]:
    """With mean 0, and scaled so that the `variances` agree. A binary node's own cells stay 0 and 1."""
    common = np.sqrt(np.average(variances, axis=0, weights=[part.table.n for part in parts]))

    def rescaled(table: Table, scale: np.ndarray, changed: np.ndarray | bool) -> Table:
        mean = table.cached(moments).mean
        return rewrite(
            job, table, table.columns, lambda block, _: np.where(changed, (block - mean) * scale, block)
        )

    alike = []
    for part, variance in zip(parts, variances, strict=True):
        scale, continuous = (
            common / np.sqrt(np.where(variance > 0, variance, np.inf)),
            part.nodes.kinds != "binary",
        )
        nodes = rescaled(part.nodes, scale, continuous)
        alike.append(
            replace(
                part, nodes=nodes, residuals=None if continuous.all() else rescaled(part.table, scale, True)
            )
        )
    return alike


def _stack(parts: list[Dataset]) -> Dataset:
    """In a logistic regression, each group has its own intercept and its own effects of the covariates."""
    columns = tuple(
        replace(own[0], unseen=float(np.mean([column.unseen for column in own])))
        for own in zip(*(part.nodes.columns for part in parts), strict=True)
    )
    nodes = _stacked([part.nodes for part in parts], columns)
    if parts[0].residuals is None:
        return Dataset.of(nodes)
    design = block_diag(
        *(np.column_stack([np.ones(part.nodes.n), part.covariates.basis()]) for part in parts)
    )
    covariates = Terms(design, tuple(Column(f"covariate {k}") for k in range(design.shape[1])))
    return Dataset(nodes, covariates, residuals=_stacked([part.table for part in parts], columns))


def _split(cells: np.ndarray, tables: list[Table]) -> list[np.ndarray]:
    return np.split(cells, np.cumsum([table.n for table in tables])[:-1])


def _unique_variances(table: Table, scores: np.ndarray) -> np.ndarray:
    """What the factors leave of each column, by this group's own regression."""
    basis, variances = score_terms(scores).basis(), table.cached(moments).sd ** 2
    explained = np.sum(sum(basis[rows].T @ block for rows, block in table.batches()) ** 2, axis=0)
    left = (variances * (table.n - 1) - explained) / (table.n - 1 - basis.shape[1])
    return np.maximum(left, 1e-6 * variances)


def _given_factors(context: Context, parts: list[Dataset]) -> tuple[list[Dataset], Dataset, Arrays]:
    """The groups on one scale, all their rows, and their factors.

    Where the factors are stronger in one group, equal variances would distort its loadings, and leave it
    edges of its own. So the groups are then scaled by what the factors leave.
    """
    parts = _alike(context.job, parts, [part.table.cached(moments).sd ** 2 for part in parts])
    trial, whole = replace(context, account=deepcopy(context.account)), _stack(parts)
    found, tables = find_factors(trial, whole), [part.table for part in parts]
    if found and min(table.n for table in tables) > ROWS_PER_FACTOR * found["scores"].shape[1]:
        scores = _split(score_terms(found["scores"]).basis(), tables)
        if _are_unequal(scores):
            parts = _alike(context.job, parts, list(map(_unique_variances, tables, scores)))
            whole = _stack(parts)
            return parts, whole, find_factors(replace(context, job=context.job.within("rescaled")), whole)
    vars(context.account).update(vars(trial.account))
    return parts, whole, found


def _are_unequal(scores: list[np.ndarray]) -> bool:
    """Whether some group's part of the orthonormal scores has a singular value that chance would not give."""
    n = sum(map(len, scores))
    for own in scores:
        spreads = np.linalg.svd(own, compute_uv=False) * np.sqrt(n / len(own))
        if np.abs(spreads - 1).max() > (np.sqrt(own.shape[1]) + 1) * np.sqrt(1 / len(own) - 1 / n):
            return True
    return False


def pool_groups(context: Context, parts: list[Dataset]) -> tuple[Dataset, list[Dataset]]:
    """All the rows as one dataset, and each group's, given the factors that all the rows show."""
    parts, whole, found = _given_factors(context, parts)
    if not found:
        return whole, parts
    pooled = conditioned(context, whole, found, weighted=False)  # a group may be noisier in earnest
    basis, inflation = score_terms(found["scores"]).basis(), context.account.inflation
    effects = sum(basis[rows].T @ block for rows, block in whole.table.batches())
    scores = _split(found.get("node_scores", found["scores"]), [part.nodes for part in parts])

    def given(part: Dataset, own: np.ndarray, own_scores: np.ndarray) -> Dataset:
        rest = rewrite(
            context.job, part.table, part.table.columns, lambda block, rows: block - own[rows] @ effects
        )
        # The rows are not rotated, so that each stays in its group. They count for less instead.
        part = replace(part, inflation=inflation / (1 - basis.shape[1] / len(basis)))
        if part.residuals is None:
            return replace(part, nodes=rest)
        return replace(part, covariates=part.covariates + score_terms(own_scores), residuals=rest)

    bases = _split(basis, [part.table for part in parts])
    return replace(pooled, inflation=inflation), list(map(given, parts, bases, scores))
