"""The correlations that the search for factors works on, in whichever form is smaller."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from dgm.data.correlations import is_dense
from dgm.data.moments import correlation_matrix, moments, unit_columns
from dgm.data.subsets import spread_over, take_rows
from dgm.data.table import Table
from dgm.model.categories import variables
from dgm.prepare.factors.spectrum import Spectrum, spectrum

MOST_ROWS = 2_000  # of a table that is too wide for its correlation matrix


class Sample(Protocol):
    """Standardised columns, in single precision."""

    @property
    def n(self) -> int:
        """The degrees of freedom."""

    @property
    def seen(self) -> np.ndarray:
        """Its columns' standard deviations over the table's. Only a matrix has room for what is `unseen`."""

    def among(self, columns: np.ndarray) -> np.ndarray:
        """These columns' correlation matrix."""

    def times(self, weights: np.ndarray) -> np.ndarray:
        """The correlation matrix times `weights`."""

    def spectra(self, root: Any) -> Callable[[int], Spectrum]:
        """For any count, that many leading components of the columns times the sparse matrix `root`."""


def _whitened(root: Any, matrix: np.ndarray) -> np.ndarray:
    is_identity = root.nnz == len(matrix) and (root.data == 1).all()
    return matrix if is_identity else root @ matrix


@dataclass(frozen=True)
class Tall:
    matrix: np.ndarray
    n: int

    @property
    def seen(self) -> np.ndarray:
        return np.ones(len(self.matrix), np.float32)

    def among(self, columns: np.ndarray) -> np.ndarray:
        return self.matrix if len(columns) == len(self.matrix) else self.matrix[np.ix_(columns, columns)]

    def times(self, weights: np.ndarray) -> np.ndarray:
        return self.matrix @ weights

    def spectra(self, root: Any) -> Callable[[int], Spectrum]:
        return partial(spectrum, _whitened(root, _whitened(root, self.matrix).T))


@dataclass(frozen=True)
class _Wide:
    columns: np.ndarray  # as rows of length 1
    seen: np.ndarray

    @property
    def n(self) -> int:
        return self.columns.shape[1] - 1

    def among(self, columns: np.ndarray) -> np.ndarray:
        chosen = self.columns[columns]
        return chosen @ chosen.T

    def times(self, weights: np.ndarray) -> np.ndarray:
        return self.columns @ (self.columns.T @ weights)

    def spectra(self, root: Any) -> Callable[[int], Spectrum]:
        whitened = _whitened(root, self.columns)
        products = whitened.T @ whitened

        def of_columns(count: int) -> Spectrum:
            of_rows = spectrum(products, count)
            lengths = np.sqrt(of_rows.variances, dtype=np.float32)
            return of_rows._replace(directions=whitened @ (of_rows.directions / lengths))

        return of_columns


def sample_of(table: Table, columns: np.ndarray) -> Sample:
    """Of some columns that vary."""
    chosen: Any = columns if len(columns) < table.p else slice(None)
    if table.covariance_of or (is_dense(table) and 2 * table.n > table.p):
        matrix = table.cached(correlation_matrix)[chosen][:, chosen]
        return Tall(np.ascontiguousarray(matrix, np.float32), table.n - 1)
    if table.n > MOST_ROWS:
        table = Table(take_rows(table, spread_over(table.n, MOST_ROWS)), table.columns)
    unit = table.cached(unit_columns)[chosen]
    lengths = np.sqrt(np.vecdot(unit, unit)).clip(1e-3)
    return _Wide(unit if lengths.min() > 0.999 else unit / lengths[:, None], lengths)


def free_columns(table: Table) -> np.ndarray:
    """The columns that vary, less one level of each category, since its others determine it."""
    sd, layout = table.cached(moments).sd, table.cached(variables)
    free = sd > 0
    for levels in layout.categories():
        free[levels[sd[levels].argmax()]] = False
    return np.flatnonzero(free)
