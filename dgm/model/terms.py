"""Terms of a regression. A term is one column, whose predictors enter and leave together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dgm.data.table import Column, row_batches


def indicators(cells: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """Predictors for a regression: a column of categories becomes one 0/1 column per level but the first."""
    if not any(len(column.levels) > 2 for column in columns):
        return cells
    return np.column_stack(
        [
            cells[:, j, None] == np.arange(1, len(column.levels)) if len(column.levels) > 2 else cells[:, j]
            for j, column in enumerate(columns)
        ]
    ).astype(float, copy=False)


def has_numbers(column: Column) -> bool:
    return not any(isinstance(level, str) for level in column.levels)


def recorded(cells: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """The numbers that the cells stand for. Labels that are not numbers count as 0, 1, 2..."""
    values = cells.copy()
    for j, column in enumerate(columns):
        if column.levels and has_numbers(column):
            lookup = np.array([*column.levels, np.nan], float)
            values[:, j] = lookup[np.where(cells[:, j] >= 0, cells[:, j], -1).astype(np.intp)]
    return values


@dataclass(frozen=True, eq=False)
class Terms:
    """A few columns as predictors. Ordinal ones count as categories."""

    cells: np.ndarray  # a row for each observation, coded as in a table
    columns: tuple[Column, ...] = ()

    @classmethod
    def of(cls, cells: np.ndarray) -> "Terms":
        """Continuous predictors that need no names."""
        return cls(cells, (Column(""),) * cells.shape[1])

    def __bool__(self) -> bool:
        return bool(self.columns)

    def __add__(self, other: "Terms") -> "Terms":
        return Terms(np.hstack([self.cells, other.cells]), self.columns + other.columns)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def width(self) -> int:
        """The number of predictors."""
        return sum(max(len(column.levels) - 1, 1) for column in self.columns)

    def take(self, rows: np.ndarray | slice) -> "Terms":
        return Terms(self.cells[rows], self.columns)

    def design(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The predictors of some rows, with mean 0 and variance 1 over all rows. A constant one is 0.

        Until the stage for columns has filled them, missing values count as the mean or the first level.
        """
        mean, sd = self._moments
        return np.nan_to_num((indicators(self.cells[rows], self.columns) - mean) / sd, copy=False)

    def basis(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Predictors that span the same space as `design`, and are orthonormal over all rows."""
        return self.design(rows) @ self._whitening

    @property
    def rank(self) -> int:
        """The number of predictors in `basis`."""
        return self._whitening.shape[1]

    @cached_property
    def _whitening(self) -> np.ndarray:
        gram, n = np.zeros((self.width, self.width)), len(self.cells)
        for rows in row_batches(n, self.width):
            design = self.design(rows)
            gram += design.T @ design
        sizes, directions = np.linalg.eigh(gram)
        return directions[:, sizes > 1e-9 * n] / np.sqrt(sizes[sizes > 1e-9 * n])

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        means, deviations = [], []
        for values, column in zip(self.cells.T, self.columns, strict=True):
            cells = values[values == values] if (values == values).any() else np.zeros(1)
            if len(column.levels) > 2:
                share = np.bincount(cells.astype(np.intp), minlength=len(column.levels))[1:] / len(cells)
                means += share.tolist()
                deviations += np.sqrt(share * (1 - share)).tolist()
            else:
                means.append(cells.mean() if np.ptp(cells) else cells[0])
                deviations.append(cells.std() if np.ptp(cells) else 0)
        return np.array(means), np.where(deviations, deviations, 1)
