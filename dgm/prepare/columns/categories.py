"""Missing cells of categories, which must be given a level. They are filled with no random draw."""

import numpy as np

from dgm.data.subsets import sample
from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.model.terms import Terms
from dgm.prepare.columns.latent.block import Columns
from dgm.prepare.columns.latent.model import learn_model, owners, predictors
from dgm.prepare.rewriting import rewrite


def chances(expected: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each level's probability, from the indicators' linear predictions and the levels' overall shares.

    This is linear discriminant analysis: the shares times the ratio of two normal densities of the
    indicators, with and without the other columns.
    """
    sizes, directions = np.linalg.eigh(np.diag(shares[1:]) - np.outer(shares[1:], shares[1:]))
    whiten = directions[:, sizes > 1e-9] / np.sqrt(sizes[sizes > 1e-9])
    levels, means = (np.eye(len(shares))[:, 1:] - shares[1:]) @ whiten, (expected - shares[1:]) @ whiten
    explained, axes = np.linalg.eigh(means.T @ means / (len(means) + 1))
    levels, means, left = levels @ axes, means @ axes, np.maximum(1 - explained, 0.02)
    logits = (means / left) @ levels.T + levels**2 @ (1 - 1 / left) / 2 + np.log(shares + 1e-300)
    return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def allocate(chances: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Levels by systematic sampling: among rows of like chances, each level gets just its share."""
    levels, waiting = np.zeros(len(keys)), np.arange(len(keys))
    for level in range(chances.shape[1] - 1, 0, -1):
        chance = chances[waiting, level] / (chances[waiting, : level + 1].sum(axis=1) + 1e-300)
        order = np.lexsort((keys[waiting], np.round(10 * chance)))
        chosen = np.diff(np.round(np.cumsum(chance[order])), prepend=0) > 0
        levels[waiting[order[chosen]]] = level
        waiting = waiting[order[~chosen]]
    return levels


def fill_categories(job: Job, table: Table, covariates: Terms, targets: np.ndarray) -> Table:
    """Fill the `targets`. The other columns keep their missing cells."""
    owner, cells = owners(table.columns), table.cached(sample)
    model = learn_model(
        job,
        "categories",
        table,
        covariates,
        Columns.exact(len(owner)),
        np.isin(owner, targets),
        recolour=False,
    )
    shares, every = {}, np.arange(len(owner))
    for j in targets:
        seen = cells[cells[:, j] >= 0, j].astype(np.intp)
        counts = np.bincount(seen, minlength=max(len(table.columns[j].levels), 2)) + 1e-12
        shares[j] = counts / counts.sum()

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        cells = predictors(block, table.columns)
        expected = np.where(np.isnan(cells), model.standard.mean, cells)
        model.rebuild(cells, covariates.basis(rows), expected, every)
        # Rows of like chances are put in an order that follows from their cells, and differs by column.
        content = model.standard.scaled(expected, every) @ np.sin(every + 1)
        block = block.copy()
        for j in targets:
            if (missing := np.isnan(block[:, j])).any():
                keys = np.sin((1e3 + 7.3 * j) * content[missing])
                block[missing, j] = allocate(chances(expected[np.ix_(missing, owner == j)], shares[j]), keys)
        return block

    return rewrite(job, table, table.columns, change)
