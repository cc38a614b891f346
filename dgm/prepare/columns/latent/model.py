"""The model of a whole table: covariates and factors, and a sparse graph within each block of columns."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.prepare.columns.latent import factors
from dgm.prepare.columns.latent.block import Block, Columns, learn
from dgm.prepare.columns.latent.graph import least_correlation, sure_deviate
from dgm.prepare.columns.units import GROUP, cells_of, once, share_out, strongest_partners
from dgm.prepare.profile import shape_of

_PARTNERS = 5
_PACKED = 96  # small groups are joined up to this size: a block costs the cube of its size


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


def _blocks(job: Job, name: str, cells: np.ndarray, design: np.ndarray, wanted: np.ndarray) -> Arrays:
    """The number of each column's block, or -1."""
    (n, p), missing = cells.shape, np.isnan(cells)
    residuals = np.where(missing, 0, cells)
    residuals -= design @ (np.linalg.pinv(design) @ residuals)
    residuals[missing] = 0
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
            fitted, residuals = block.parts(scaled[:, which], design)
            scaled[:, which] = fitted + (residuals @ block.colouring if recolour else residuals)
        return np.where(np.isnan(scaled), 0, scaled)

    def expected(self, cells: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """The cells, with conditional means in place of those that are missing."""
        return self.standard.mean + self.standard.sd * self._rebuilt(cells, covariates, recolour=False)

    def rows(self, cells: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """Rows with the covariance of the variables behind the cells. One behind a score has variance 1."""
        scale = np.where(self.figure("signal", 1) < 1, 1, self.standard.sd)
        return self.standard.mean + scale * self._rebuilt(cells, covariates, recolour=True)


def learn_model(
    job: Job, name: str, cells: np.ndarray, covariates: np.ndarray, columns: Columns, wanted: np.ndarray
) -> Model:
    """Its blocks hold the columns in the mask `wanted`, and their neighbours, but no constant column."""
    figures = once(job, f"{name}-standard", cells, partial(_standard, cells, covariates))
    design, standard = figures.pop("design"), Standard(**figures)
    scaled, varies = standard.scaled(cells), standard.sd > 0
    block = np.where(varies & (wanted & varies).any(), 0, -1)
    if np.count_nonzero(block == 0) > GROUP:
        divide = partial(_blocks, job, name, scaled, design, np.flatnonzero(wanted & varies))
        block = once(job, f"{name}-blocks", cells, divide)["block"]
    members = [np.flatnonzero(block == number) for number in range(block.max() + 1)]
    tasks = [(which, columns.take(which)) for which in members]
    parts = share_out(job, name, scaled, partial(_learn, design, standard.shares), tasks)
    return Model(standard, [(which, Block(**part)) for which, part in zip(members, parts, strict=True)])
