"""How much more the tests of pairs vary than they should, once the factors are taken out.

Real tables have many factors that are too weak to be found. Together they widen the law of every test. As in
genomic control, that is measured on the table that the method is given, after a sparse model has had its say.
"""

import numpy as np

from dgm.data.moments import correlation_matrix
from dgm.data.subsets import only_columns
from dgm.data.table import BATCH_CELLS, Table
from dgm.prepare.factors.sample import free_columns
from dgm.prepare.factors.whitening import fit_whitening

_TESTED = 300, 1_000  # columns: the fewest of a tall table, and the most
_DETERMINED = 0.5  # a whitened column has variance 1, or next to none if its parents determine it


def inflation_of(table: Table, loadings: np.ndarray) -> float:
    """The mean squared correlation that is left, over that of chance."""
    columns = free_columns(table)
    step = -(-len(columns) // np.clip(BATCH_CELLS // table.n, *_TESTED))
    # Choosing by the loadings makes the order of the columns irrelevant.
    columns = np.sort(columns[np.argsort(np.sum(loadings[columns] ** 2, axis=1), kind="stable")[::step]])
    if step == 1 or table.covariance_of:
        matrix = table.cached(correlation_matrix)[columns][:, columns]
    else:
        matrix = correlation_matrix(only_columns(table, columns))
    matrix, p = np.ascontiguousarray(matrix, np.float32), len(columns)
    root = fit_whitening(matrix, np.arange(p), np.ones(p), table.n - 1).root
    rest = root @ (root @ matrix).T
    free = rest.diagonal() > _DETERMINED  # else its correlations are those of rounding errors
    precisions, size = free / rest.diagonal().clip(_DETERMINED), int(free.sum())
    squares = float(precisions @ rest**2 @ precisions) - size
    return max(squares / max(size * (size - 1), 1) * (table.n - 1), 1.0)
