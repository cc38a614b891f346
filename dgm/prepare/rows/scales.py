"""Rows of unequal scale: some arrays are noisier, and some days wilder, than others.

The model is elliptical: a row is Gaussian times a scale of its own. If the squared scales have the squared
coefficient of variation k, every correlation varies 1 + k times as much as its test assumes. The weights are
those of a multivariate t (Finegold and Drton, 2011). They come from Mahalanobis distances, in which a hidden
factor counts as one column among many, so a large factor score does not pass for a noisy row.

An imputed cell holds no noise, so a row with many would pass for a quiet one. Each function takes the rows'
shares of `seen` cells, and ignores whatever goes with those.
"""

import numpy as np
from scipy.linalg import lapack

from dgm.data.table import BATCH_CELLS, Table, row_batches
from dgm.model.terms import Terms
from dgm.prepare.glimpse import cells_at, centred, design_at, given, some_columns, some_rows, unit_length
from dgm.prepare.profile import profile

TESTED, LEARNED = (600, 40), (4_000, 256)  # rows and columns
FEWEST_COLUMNS = 6
CLEAR = 5  # standard errors
MATTERS = 0.02  # the correlation of two columns' magnitudes, which is about k / 2.3
WILD = 5.5  # about as many standard errors of the log of a row's size
ITERATIONS = 5
WIDE = 100, 1_000  # the fewest and the most columns that show each row's variance directly
SLIGHT = 0.005  # a k that is not worth weights


def _middle(values: np.ndarray) -> float:
    return np.sort(values)[len(values) // 2]


def seen_shares(table: Table) -> np.ndarray | None:
    """Each row's share of the cells that are not missing, unless that is all of them."""
    if (table.cached(profile).shape.seen == table.n).all():
        return None
    return np.concatenate([1 - np.isnan(block).mean(axis=1) for _, block in table.batches()])


def _levelled(sizes: np.ndarray, seen: np.ndarray | None) -> np.ndarray:
    """A positive figure for each row, without its trend in the share of cells that are `seen`."""
    if seen is None:
        return sizes
    logs, known = np.log(sizes.clip(1e-4 * _middle(sizes) + 1e-300)), centred(np.log(seen.clip(0.05)))
    return sizes * np.exp(-known * (known @ logs) / (known @ known + 1e-9))


def _mostly_shared(rest: np.ndarray, freedom: int, seen: np.ndarray | None) -> bool:
    """Whether, in most pairs of columns, the magnitudes are correlated."""
    rest = unit_length(rest)
    sizes = np.minimum(np.abs(rest), 2.5 / np.sqrt(len(rest)))  # so that a few far cells decide nothing
    sizes = unit_length(centred(sizes) if seen is None else given(sizes, seen[:, None]))
    # Gaussian columns with correlation r have magnitudes with a correlation between 0.88 r^2 and r^2.
    excess = (sizes.T @ sizes - (rest.T @ rest) ** 2)[np.tri(rest.shape[1], k=-1, dtype=bool)]
    return bool(_middle(excess) > max(MATTERS, CLEAR * 1.25 / np.sqrt(freedom * len(excess))))


def _row_sizes(cells: np.ndarray, seen: np.ndarray | None) -> np.ndarray:
    """Each row's mean magnitude, but for its largest few, over the usual row's."""
    sizes = _levelled(np.sort(np.abs(cells), axis=1)[:, : -2 - cells.shape[1] // 10].sum(axis=1), seen)
    return sizes / max(_middle(sizes), 1e-300)


def are_unequal(
    table: Table, covariates: Terms, measured: np.ndarray, seen: np.ndarray | None = None
) -> bool:
    """Whether what the other columns leave of each `measured` one is large in the same rows."""
    rows = some_rows(table.n, TESTED[0])
    freedom = len(rows) - covariates.width
    columns = some_columns(measured, min(TESTED[1], max(freedom // 4, 1)))
    if len(columns) < FEWEST_COLUMNS:
        return False
    z = unit_length(np.nan_to_num(given(cells_at(table, rows, columns), design_at(covariates, rows))))
    z = z[:, z.any(axis=0)]
    if (m := z.shape[1]) < FEWEST_COLUMNS:
        return False
    rest = z @ np.linalg.inv(z.T @ z + 1e-3 * np.eye(m))
    outside = 1 - np.einsum("ij,ij->i", rest, z)[:, None]  # a row pulls the regressions towards itself
    seen = None if seen is None else seen[rows]
    if _mostly_shared(rest / np.sqrt(outside), freedom, seen):
        return True
    # A few wild rows hardly show in that. One far cell does not make its whole row large.
    wild = _row_sizes(unit_length(rest) / outside, seen) > np.exp(WILD / np.sqrt(m))
    return bool(wild.any() and (_row_sizes(z, seen)[wild] > 1.5).any())


def _weights(distances: np.ndarray, m: int) -> np.ndarray:
    """Each row's expected precision, given its squared distance in m columns."""
    distances = m * distances / np.median(distances[distances > 0])
    freedom = 2 / max(np.log(distances.clip(m * 1e-4)).var() - 2 / (m - 1), 1e-3)
    return (freedom + m) / (freedom + distances)


def _noise(z: np.ndarray) -> float:
    """What the leading components leave of each column of length 1."""
    sizes = np.linalg.eigvalsh(z @ z.T if len(z) < z.shape[1] else z.T @ z)
    return max(sizes[: -1 - len(sizes) // 10].sum() / z.shape[1], 1e-6)


def row_weights(
    table: Table, covariates: Terms, measured: np.ndarray, seen: np.ndarray | None = None
) -> np.ndarray:
    """Weights that leave every row with the variance of the average row."""
    rows, columns = some_rows(table.n, LEARNED[0]), some_columns(measured, LEARNED[1])
    m, means = len(columns), table.cached(profile).shape.mean[columns]

    def cells_of(rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num(cells_at(table, rows, columns) - means)

    def design(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(rows)), design_at(covariates, rows)])

    weights, cells, known = np.ones(len(rows)), cells_of(rows), design(rows)
    for iteration in range(ITERATIONS):
        root = np.sqrt(weights)[:, None]
        effects = np.linalg.lstsq(root * known, root * cells, rcond=1e-9)[0]
        rest = cells - known @ effects
        scatter = rest.T @ (weights[:, None] * rest)
        scale = np.sqrt(scatter.diagonal()) + 1e-300
        correlations = scatter / scale / scale[:, None]
        if iteration < 2:  # the first weights change it, and the later ones hardly
            noise = _noise(np.sqrt(weights)[:, None] * rest / scale)
        # The ridge lets the columns outnumber the rows. It counts as m rows of noise.
        root = np.linalg.cholesky(correlations + noise * m / len(rows) * np.eye(m))
        whitening = lapack.dtrtri(root.T)[0] * ((scale > 1e-300) / scale)[:, None]
        inside = np.sum((rest @ whitening) ** 2, axis=1)
        distances = inside / (1 - weights * inside)  # from the scatter of the other rows
        weights = _weights(_levelled(distances, None if seen is None else seen[rows]), m)

    if len(rows) < table.n:
        parts = (np.arange(batch.start, batch.stop) for batch in row_batches(table.n, table.p))
        whitened = ((cells_of(part) - design(part) @ effects) @ whitening for part in parts)
        learned, distances = distances, np.concatenate([np.sum(block**2, axis=1) for block in whitened])
        distances[rows] = learned
        weights = _weights(_levelled(distances, seen), m)
    return weights * distances.sum() / (weights @ distances)


def weights_given(
    table: Table, factors: Terms, measured: np.ndarray, seen: np.ndarray | None = None
) -> np.ndarray | None:
    """Weights from what the factors leave of a wide table's rows, unless that is alike in all.

    Among factors, a few columns cannot show differences this slight. Two halves of many columns measure each
    row's variance twice, and the covariance of the two measures is free of their errors.
    """
    columns = some_columns(measured, min(WIDE[1], BATCH_CELLS // table.n))
    if len(columns) < WIDE[0]:
        return None
    basis, rest = factors.basis(), centred(cells_at(table, np.arange(table.n), columns))
    rest = unit_length(rest - basis @ (basis.T @ rest))
    outside = (1 - 1 / table.n - np.sum(basis**2, axis=1)).clip(1e-3)
    sizes = (np.mean(half**2, axis=1) / outside for half in np.array_split(rest, 2, axis=1))
    halves = [np.log(_levelled(half, seen) + 1e-300) for half in sizes]
    (first, shared), (_, second) = np.cov(halves)
    if shared < max(SLIGHT, CLEAR * np.sqrt(first * second / (table.n - basis.shape[1]))):
        return None
    logs = np.mean(halves, axis=0)
    variances = np.exp((logs - np.median(logs)) * shared / logs.var(ddof=1)).clip(0.1)
    return variances.mean() / variances
