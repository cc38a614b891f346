"""The model of a whole table: covariates and factors, and a sparse graph within each block of columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dgm.data.subsets import sample, sample_size, sampled_rows
from dgm.data.table import Column, Table, row_batches
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.model.terms import Terms, indicators
from dgm.prepare.columns.latent import factors
from dgm.prepare.columns.latent.block import Block, Columns, learn, relearn
from dgm.prepare.columns.latent.graph import least_correlation, sure_deviate
from dgm.prepare.columns.units import GROUP, cells_of, once, share_out, strongest_partners
from dgm.prepare.profile import shape_of

Part = tuple[np.ndarray, np.ndarray]  # some rows' cells, and their covariates or design

_PAIRED_CELLS = 32_000_000  # of a tall table, in which partners are looked for
_PARTNERS = 5
_PACKED = 96  # small groups are joined up to this size: a block costs the cube of its size


def owners(columns: Sequence[Column]) -> np.ndarray:
    """The column that each of the `indicators` comes from."""
    return np.repeat(np.arange(len(columns)), [max(len(column.levels) - 1, 1) for column in columns])


def predictors(cells: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """`indicators` that are missing where their column is."""
    return np.where(np.isnan(cells)[:, owners(columns)], np.nan, indicators(cells, columns))


def partition(p: int, wanted: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Number blocks that cover the `wanted` columns. `links` are joined in order, while there is room."""
    groups = [[j] for j in range(p)]
    for a, b in links.tolist():
        small, large = sorted((groups[a], groups[b]), key=len)
        if small is not large and len(small) + len(large) <= GROUP:
            large += small
            for j in small:
                groups[j] = large
    blocks, number, size = np.full(p, -1), -1, _PACKED
    for group in sorted({id(groups[j]): groups[j] for j in wanted}.values(), key=len):
        if size + len(group) > _PACKED:
            number, size = number + 1, 0
        blocks[group], size = number, size + len(group)
    return blocks


def _blocks(job: Job, name: str, parts: Iterable[Part], wanted: np.ndarray) -> Arrays:
    """The number of each column's block, or -1."""
    found = []
    for cells, design in parts:
        filled = np.nan_to_num(cells)
        found.append(
            ((filled - design @ (np.linalg.pinv(design) @ filled)) * (cells == cells)).astype(np.float32)
        )
    residuals = np.vstack(found)
    n, p = residuals.shape
    partners, strengths = strongest_partners(job, f"{name}-partners", residuals, wanted, _PARTNERS)
    order = np.argsort(-strengths, axis=None, kind="stable")
    order = order[strengths.flat[order] > least_correlation(sure_deviate(p) - 0.5, n)]
    return {
        "block": partition(p, wanted, np.column_stack([wanted[order // _PARTNERS], partners.flat[order]]))
    }


def _learn(design: np.ndarray, shares: np.ndarray, table: Table, task: tuple[np.ndarray, Columns]) -> Arrays:
    cells = np.ascontiguousarray(table.cached(cells_of)[:, task[0]])
    return learn(cells, design, shares, task[1], sure_deviate(table.p))._asdict()


@dataclass(frozen=True)
class Standard:
    """What all blocks share: the columns' units, and the predictors that are not in the graph."""

    mean: np.ndarray
    sd: np.ndarray
    effects: np.ndarray  # of the covariates
    loadings: np.ndarray
    shares: np.ndarray  # of each predictor's effect, that is taken out

    def scaled(self, cells: np.ndarray) -> np.ndarray:
        return (cells - self.mean) / np.where(self.sd > 0, self.sd, np.inf)

    def design(self, scaled: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        missing = np.isnan(scaled)
        scores = factors.scores(
            np.where(missing, 0, scaled - covariates @ self.effects), missing, self.loadings
        )
        return np.column_stack([np.ones(len(scaled)), covariates, scores])


def _standard(cells: np.ndarray, covariates: np.ndarray) -> Arrays:
    """The fields of `Standard`, and the design of these rows."""
    shape = shape_of(cells)
    units = Standard(shape.mean, shape.sd * (shape.high > shape.low), *np.empty((3, 0)))
    scaled = units.scaled(cells)
    filled = np.where(np.isnan(scaled), 0, scaled)
    effects = np.linalg.pinv(covariates) @ filled
    loadings, shares = factors.loadings(filled - covariates @ effects)
    found = replace(
        units, effects=effects, loadings=loadings, shares=np.r_[np.ones(1 + len(effects)), shares]
    )
    return vars(found) | {"design": found.design(scaled, covariates)}


@dataclass(frozen=True)
class Model:
    standard: Standard
    blocks: list[tuple[np.ndarray, Block]]  # each with its column numbers

    def figure(self, name: str, default: float) -> np.ndarray:
        """One of the blocks' figures per column."""
        figures = np.full(len(self.standard.sd), float(default))
        for which, block in self.blocks:
            figures[which] = getattr(block, name)
        return figures

    def _rebuilt(self, cells: np.ndarray, covariates: np.ndarray, recolour: bool) -> np.ndarray:
        scaled = self.standard.scaled(cells)
        design = self.standard.design(scaled, covariates)
        for which, block in self.blocks:
            fitted, residuals, _ = block.parts(scaled[:, which], design)
            scaled[:, which] = fitted + (residuals @ block.colouring if recolour else residuals)
        return np.where(np.isnan(scaled), 0, scaled)

    def expected(self, cells: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """The cells, with conditional means in place of those that are missing."""
        return self.standard.mean + self.standard.sd * self._rebuilt(cells, covariates, recolour=False)

    def rows(self, cells: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """Rows with the covariance of the variables behind the cells. One behind a score has variance 1."""
        scale = np.where(self.figure("signal", 1) < 1, 1, self.standard.sd)
        return self.standard.mean + scale * self._rebuilt(cells, covariates, recolour=True)


def _moments(blocks: list[tuple[np.ndarray, Block]], parts: Iterable[Part], n: int) -> Arrays:
    sums = {str(k): np.zeros((2, len(which), len(which))) for k, (which, _) in enumerate(blocks)}
    for cells, design in parts:
        for total, (which, block) in zip(sums.values(), blocks, strict=True):
            _, residuals, hidden = block.parts(cells[:, which], design)
            total[0] += residuals.T @ residuals / n
            total[1] += hidden * len(cells) / n
    return sums


def learn_model(
    job: Job, name: str, table: Table, covariates: Terms, columns: Columns, wanted: np.ndarray
) -> Model:
    """Of the table's `predictors`. The blocks hold the `wanted` that vary, and their neighbours."""
    cells, known = predictors(table.cached(sample), table.columns), covariates.basis(sampled_rows(table))
    figures = once(job, f"{name}-standard", cells, partial(_standard, cells, known))
    design, standard = figures.pop("design"), Standard(**figures)
    scaled, varies, tall = standard.scaled(cells), standard.sd > 0, sample_size(table) < table.n

    def parts(most: int) -> Iterator[Part]:
        """About so many cells, from batches all over the table."""
        for rows in row_batches(table.n, table.p)[:: -(-table.n * table.p // most)]:
            batch = standard.scaled(predictors(table.read(rows), table.columns))
            yield batch, standard.design(batch, covariates.basis(rows))

    block = np.where(varies & (wanted & varies).any(), 0, -1)
    if np.count_nonzero(block == 0) > GROUP:
        paired = parts(_PAIRED_CELLS) if tall else [(scaled, design)]
        divide = partial(_blocks, job, name, paired, np.flatnonzero(wanted & varies))
        block = once(job, f"{name}-blocks", cells, divide)["block"]
    members = [np.flatnonzero(block == number) for number in range(block.max() + 1)]
    tasks = [(which, columns.take(which)) for which in members]
    found = share_out(job, name, scaled, partial(_learn, design, standard.shares), tasks)
    blocks = [(which, Block(**part)) for which, part in zip(members, found, strict=True)]
    if tall:  # the method sees all the rows, and would find the errors of a model of some of them
        moments = once(
            job, f"{name}-moments", cells, partial(_moments, blocks, parts(table.n * table.p), table.n)
        )
        blocks = [
            (which, relearn(block, moments[str(k)], table.n, columns.take(which), sure_deviate(len(varies))))
            for k, (which, block) in enumerate(blocks)
        ]
    return Model(standard, blocks)
