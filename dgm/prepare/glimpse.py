"""A few cells of a table, for the tests that must cost a clean table next to nothing."""

import numpy as np

from dgm.data.subsets import spread_over
from dgm.data.table import BATCH_CELLS, Table, row_batches
from dgm.model.terms import Terms, recorded

RUNS, TIED_ROWS = 8, 32
NEARBY = 5_000  # columns; a store reads these together


def some_rows(n: int, count: int) -> np.ndarray:
    """Runs of rows from all over a table. A store reads them faster than scattered rows."""
    if n <= count:
        return np.arange(n)
    length = count // RUNS
    return (np.arange(RUNS)[:, None] * (n - length) // (RUNS - 1) + np.arange(length)).ravel()


def some_columns(eligible: np.ndarray, count: int) -> np.ndarray:
    """The positions of at most `count` of the columns that a mask marks."""
    positions = np.flatnonzero(eligible)[:NEARBY]
    return positions[spread_over(len(positions), count)]


def cells_at(table: Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A copy of the cells in these rows and columns, which may come in any order."""
    if (values := table.held) is not None:
        if np.array_equal(columns, np.arange(table.p)):  # whole rows are far quicker to copy
            return np.asarray(values[rows], np.float64)
        return np.asarray(values[rows[:, None], columns], np.float64)
    cells, span = np.empty((len(rows), len(columns))), slice(columns.min(), columns.max() + 1)
    for batch in row_batches(table.n, table.p):
        if len(inside := np.flatnonzero((rows >= batch.start) & (rows < batch.stop))):
            first, last = rows[inside].min(), rows[inside].max()
            block = table.read(slice(first, last + 1), span)
            cells[inside] = block[rows[inside, None] - first, columns - span.start]
    return cells


def numbers_at(table: Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """As `cells_at`, with an ordinal column's own numbers in place of their positions among its levels."""
    cells, ordinal = cells_at(table, rows, columns), np.flatnonzero(table.kinds[columns] == "ordinal")
    if len(ordinal):
        cells[:, ordinal] = recorded(cells[:, ordinal], [table.columns[j] for j in columns[ordinal]])
    return cells


def mostly_tied(table: Table) -> np.ndarray:
    """A mask of the columns that have their lowest value, such as 0, in most rows."""
    cells = cells_at(table, some_rows(table.n, TIED_ROWS), np.arange(table.p))
    return 2 * np.count_nonzero(cells == np.fmin.reduce(cells), axis=0) > len(cells)


def centred(cells: np.ndarray) -> np.ndarray:
    """Columns of mean 0, with 0 for a missing value."""
    seen = cells == cells
    if seen.all():
        return cells - cells.mean(axis=0)
    filled = np.where(seen, cells, 0)
    filled -= filled.sum(axis=0) / seen.sum(axis=0).clip(1)
    filled *= seen
    return filled


def unit_length(cells: np.ndarray) -> np.ndarray:
    """A column of zeros stays so."""
    lengths = np.sqrt(np.einsum("ij,ij->j", cells, cells))
    return cells / np.where(lengths > 0, lengths, 1)


def given(cells: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The centred columns' least-squares residuals. A missing value stays missing."""
    rest = centred(cells)
    if design.shape[1]:
        design = unit_length(centred(design))
        rest -= design @ np.linalg.lstsq(design, rest, rcond=1e-9)[0]
    return rest + 0 * cells


def design_at(covariates: Terms, rows: np.ndarray) -> np.ndarray:
    return covariates.design(rows) if covariates else np.empty((len(rows), 0))


def unrelated_noise(table: Table, rng: np.random.Generator) -> np.ndarray:
    """Normal noise of variance 1. Where the rows suffice it is uncorrelated with every column exactly, so
    that the draw does not change the graph."""
    noise = rng.standard_normal((table.n, 1))
    if table.p < table.n - 10 and table.n * table.p <= BATCH_CELLS:
        noise = given(noise, table.read())
    return (noise[:, 0] - noise.mean()) / noise.std()
