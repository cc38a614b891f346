"""The model of a whole table: covariates and factors, and a sparse graph within each block of columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dgm.data.subsets import sample, sample_size, sampled_rows, spread_over
from dgm.data.table import Column, Table, row_batches
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.kernels.jit import lean_kernel
from dgm.model.dataset import Dataset
from dgm.model.terms import Terms, indicators
from dgm.prepare.columns.latent import factors
from dgm.prepare.columns.latent.block import Block, Columns, learn, relearn
from dgm.prepare.columns.latent.graph import least_correlation, sure_deviate
from dgm.prepare.columns.units import (
    GROUP,
    cells_of,
    groups_of,
    nameless,
    once,
    share_out,
    strongest_partners,
)
from dgm.prepare.glimpse import centred, unit_length
from dgm.prepare.profile import Shape, profile, shape_of

Part = tuple[np.ndarray, np.ndarray]  # some rows' cells, and their design

_PAIRED_CELLS = 32_000_000  # of a tall table, in which partners are looked for
_PARTNERS = 5
_GUIDES = 2_048  # columns: enough to tell each row's factors
_PACKED = 96  # small groups are joined up to this size: a block costs the cube of its size


def owners(columns: Sequence[Column]) -> np.ndarray:
    """The column that each of the `indicators` comes from."""
    return np.repeat(np.arange(len(columns)), [max(len(column.levels) - 1, 1) for column in columns])


def predictors(cells: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """`indicators` that are missing where their column is."""
    if all(len(column.levels) <= 2 for column in columns):
        return cells
    return np.where(np.isnan(cells)[:, owners(columns)], np.nan, indicators(cells, columns))


def partition(p: int, wanted: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Number blocks that cover the `wanted` columns. `links` are joined in order, while there is room."""
    groups = [[j] for j in range(p)]
    for a, b in zip(*links.T.tolist(), strict=True):
        if groups[a] is not groups[b] and len(groups[a]) + len(groups[b]) <= GROUP:
            small, large = sorted((groups[a], groups[b]), key=len)
            large += small
            for j in small:
                groups[j] = large
    blocks, number, size = np.full(p, -1), -1, _PACKED
    for group in sorted({id(groups[j]): groups[j] for j in wanted}.values(), key=len):
        if size + len(group) > _PACKED:
            number, size = number + 1, 0
        blocks[group], size = number, size + len(group)
    return blocks


@dataclass(frozen=True)
class Standard:
    """What all blocks share: the columns' units, and the predictors that are not in the graph."""

    mean: np.ndarray
    sd: np.ndarray
    guides: np.ndarray  # the columns from which the factors are estimated
    effects: np.ndarray  # of the covariates, on those
    weights: np.ndarray  # these two are the factors', as in `Components`
    slopes: np.ndarray
    shares: np.ndarray  # of each predictor's effect, that is taken out

    def scaled(self, cells: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Some of the columns of these rows."""
        scaled, sd = cells.take(which, axis=1), self.sd[which]
        scaled -= self.mean[which]
        scaled /= np.where(sd > 0, sd, np.inf)
        return scaled

    def design(self, cells: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        missing = np.isnan(scaled := self.scaled(cells, self.guides))
        hidden = factors.Components(self.weights, self.slopes, self.shares[1 + len(self.effects) :])
        scores = hidden.scores(np.where(missing, 0, scaled - covariates @ self.effects), missing)
        return np.column_stack([np.ones(len(scaled)), covariates, scores])


def _standard(
    cells: np.ndarray, shape: Shape, covariates: np.ndarray, variables: int, coarse: bool
) -> Arrays:
    """The fields of `Standard`, and the design of these rows."""
    guides = spread_over(cells.shape[1], _GUIDES)
    units = Standard(shape.mean, shape.sd * (shape.high > shape.low), guides, *np.empty((4, 0)))
    scaled = units.scaled(cells, guides)
    filled = np.where(np.isnan(scaled), 0, scaled)
    effects = np.linalg.pinv(covariates) @ filled
    weights, slopes, shares = factors.components(filled - covariates @ effects, variables, coarse)
    shares = np.r_[np.ones(1 + len(effects)), shares]
    found = replace(units, effects=effects, weights=weights, slopes=slopes, shares=shares)
    return vars(found) | {"design": found.design(cells, covariates)}


def _residual_directions(standard: Standard, design: np.ndarray, table: Table) -> np.ndarray:
    """What the design leaves of each column, as a row of length 1."""
    directions, solve = np.empty((table.p, table.n), np.float32), np.linalg.pinv(design)
    for which in groups_of(np.arange(table.p)):
        seen = ~np.isnan(scaled := standard.scaled(table.cached(cells_of), which))
        filled = np.where(seen, scaled, 0)
        directions[which] = unit_length(centred((filled - design @ (solve @ filled)) * seen)).T
    return directions


def _blocks(
    job: Job, name: str, data: Dataset, standard: Standard, design: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """The number of each column's block, or -1."""
    n, p, directions = data.table.n, data.table.p, partial(_residual_directions, standard, design)
    partners, strengths = strongest_partners(job, f"{name}-partners", data, wanted, _PARTNERS, directions)
    order = np.argsort(-strengths, axis=None, kind="stable")
    order = order[strengths.flat[order] > least_correlation(sure_deviate(p) - 0.5, n)]
    return partition(p, wanted, np.column_stack([wanted[order // _PARTNERS], partners.flat[order]]))


def _rebuilt(standard: Standard, which: np.ndarray, block: Block, part: Part, recolour: bool) -> np.ndarray:
    fitted, residuals, _ = block.parts(standard.scaled(part[0], which), part[1])
    if not recolour:
        return standard.mean[which] + standard.sd[which] * (fitted + residuals)
    scale = np.where(block.signal < 1, 1, standard.sd[which])
    return standard.mean[which] + scale * (fitted + residuals @ block.colouring)


def _learn(
    standard: Standard,
    design: np.ndarray,
    recolour: bool | None,
    table: Table,
    task: tuple[np.ndarray, Columns],
) -> Arrays:
    """A block's fields and, unless `recolour` is None, its rebuilt cells."""
    cells, (which, columns) = table.cached(cells_of), task
    block = learn(standard.scaled(cells, which), design, standard.shares, columns, sure_deviate(table.p))
    if recolour is None:
        return block._asdict()
    return block._asdict() | {"cells": _rebuilt(standard, which, block, (cells, design), recolour)}


@lean_kernel
def _scatter(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """NumPy would go down the columns, and miss the cache at every cell."""
    for i in range(len(values)):
        for j in range(len(places)):
            if places[j] >= 0:
                out[i, places[j]] = values[i, j]


@dataclass(frozen=True)
class Model:
    standard: Standard
    blocks: list[tuple[np.ndarray, Block]]  # each with its column numbers
    recolour: bool
    cells: list[np.ndarray]  # each block's, rebuilt by the unit that learned it, unless the table is tall

    def figure(self, name: str, default: float) -> np.ndarray:
        """One of the blocks' figures per column."""
        figures = np.full(len(self.standard.sd), float(default))
        for which, block in self.blocks:
            figures[which] = getattr(block, name)
        return figures

    def _rebuilt_blocks(
        self, cells: np.ndarray, covariates: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self.cells:
            yield from zip((which for which, _ in self.blocks), self.cells, strict=True)
            return
        part = cells, self.standard.design(cells, covariates)
        for which, block in self.blocks:
            yield which, _rebuilt(self.standard, which, block, part, self.recolour)

    def rebuild(self, cells: np.ndarray, covariates: np.ndarray, out: np.ndarray, places: np.ndarray) -> None:
        """Write each block's columns to their `places` in `out`, or not if that is -1.

        The rows are those that `rewrite` hands over. Conditional means stand in for missing cells. With
        `recolour`, the rows get the covariance of the variables behind the cells; one behind a score has
        variance 1.
        """
        for which, values in self._rebuilt_blocks(cells, covariates):
            _scatter(np.ascontiguousarray(values), places[which], out)


def _moments(
    standard: Standard, blocks: list[tuple[np.ndarray, Block]], parts: Iterable[Part], n: int
) -> Arrays:
    sums = {str(k): np.zeros((2, len(which), len(which))) for k, (which, _) in enumerate(blocks)}
    for cells, design in parts:
        for total, (which, block) in zip(sums.values(), blocks, strict=True):
            _, residuals, hidden = block.parts(standard.scaled(cells, which), design)
            total[0] += residuals.T @ residuals / n
            total[1] += hidden * len(cells) / n
    return sums


def learn_model(
    job: Job,
    name: str,
    table: Table,
    covariates: Terms,
    columns: Columns,
    wanted: np.ndarray,
    *,
    recolour: bool,
) -> Model:
    """Of the table's `predictors`. The blocks hold the `wanted` that vary, and their neighbours."""
    cells, known = predictors(table.cached(sample), table.columns), covariates.basis(sampled_rows(table))
    tall, is_table = sample_size(table) < table.n, cells.shape == table.values.shape
    data = nameless(table.values if is_table and table.path else cells)

    def standardise() -> Arrays:
        shape = table.cached(profile).shape if is_table else shape_of(cells)
        return _standard(cells, shape, known, table.p, bool((columns.hermite[:, 0] < 1).any()))

    figures = once(job, f"{name}-standard", cells, standardise)
    design, standard = figures.pop("design"), Standard(**figures)
    varies = standard.sd > 0

    def parts(most: int) -> Iterator[Part]:
        """About so many cells, from batches all over the table."""
        for rows in row_batches(table.n, table.p)[:: -(-table.n * table.p // most)]:
            batch = predictors(table.read(rows), table.columns)
            yield batch, standard.design(batch, covariates.basis(rows))

    def divide() -> Arrays:
        paired, given = data, design
        if tall:
            more, given = map(np.vstack, zip(*parts(_PAIRED_CELLS), strict=True))
            paired = nameless(more)
        return {"block": _blocks(job, name, paired, standard, given, np.flatnonzero(wanted & varies))}

    block = np.where(varies & (wanted & varies).any(), 0, -1)
    if np.count_nonzero(block == 0) > GROUP:
        block = once(job, f"{name}-blocks", cells, divide)["block"]
    members = [np.flatnonzero(block == number) for number in range(block.max() + 1)]
    tasks = [(which, columns.take(which)) for which in members]
    found = share_out(job, name, data, partial(_learn, standard, design, None if tall else recolour), tasks)
    rebuilt = [] if tall else [part.pop("cells") for part in found]
    blocks = [(which, Block(**part)) for which, part in zip(members, found, strict=True)]
    if tall:  # the method sees all the rows, and would find the errors of a model of some of them
        gather = partial(_moments, standard, blocks, parts(table.n * table.p), table.n)
        moments = once(job, f"{name}-moments", cells, gather)
        blocks = [
            (
                which,
                relearn(
                    block,
                    moments[str(k)],
                    table.n,
                    len(cells),
                    columns.take(which),
                    sure_deviate(len(varies)),
                ),
            )
            for k, (which, block) in enumerate(blocks)
        ]
    return Model(standard, blocks, recolour, rebuilt)
