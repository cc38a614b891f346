"""Tell a covariance matrix from data, and check that it is one."""

import numpy as np

from dgm.data.readers.sheet import Sheet
from dgm.data.readers.vocabulary import LARGEST, WORD
from dgm.data.table import Column, Table
from dgm.errors import InputError

TOLERANCE = 1e-6  # on the scale of correlations, which allows for seven printed digits


def _labels_of_square(sheet: Sheet) -> int | None:
    """How many columns of row names stand before a square matrix; None if the sheet is no such thing."""
    extra = len(sheet.names) - sheet.n
    if extra not in (0, 1) or not sheet.n:
        return None
    is_labelled = not sheet.names[0] or WORD <= sheet.read(slice(0, 1))[0, 0] < np.inf
    return extra if extra == is_labelled else None


def refuse_symmetric(sheet: Sheet) -> None:
    if sheet.n < 2 or (extra := _labels_of_square(sheet)) is None:
        return
    for size in (2, sheet.n):  # a glance at the corner spares most tables the full check
        matrix = sheet.read(slice(0, size))[:, extra : extra + size]
        if not np.allclose(matrix, matrix.T, rtol=1e-4, atol=0):
            return
    raise InputError(
        f"{sheet.origin} is square and symmetric, like a covariance or correlation matrix. If it is one, "
        "add --covariance N, where N is the number of observations behind it."
    )


def _is_clearly_definite(scaled: np.ndarray, margin: float) -> bool:
    """By a Cholesky factor in single precision, which is quick. The matrix is overwritten."""
    from scipy.linalg import lapack

    scaled.flat[:: len(scaled) + 1] += margin
    return not lapack.spotrf(scaled.T, lower=True, clean=False, overwrite_a=True)[1]


def _checked(matrix: np.ndarray, names: list[str], origin: str) -> np.ndarray:
    """The matrix, made exactly symmetric."""

    def cell(wrong: np.ndarray) -> tuple[int, int, str]:
        i, j = np.unravel_index(np.argmax(wrong), wrong.shape)
        return int(i), int(j), f"row {names[i]!r}, column {names[j]!r}"

    if not -LARGEST < matrix.min() <= matrix.max() < LARGEST:
        where = cell(~(np.abs(matrix) < LARGEST))[2]
        raise InputError(f"{origin} has no finite number in {where}. Give the whole matrix.")
    if (negative := matrix.diagonal() < 0).any():
        where = cell(np.diag(negative))[2]
        raise InputError(f"{origin} is not a covariance matrix: {where} is a negative variance.")
    scale = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1) ** -0.5
    scaled = matrix * scale
    scaled *= scale[:, None]
    single = scaled.clip(-2, 2, out=scaled).astype(np.float32)
    if (asymmetry := single - single.T).max() > TOLERANCE:
        i, j, where = cell(np.abs(asymmetry))
        raise InputError(
            f"{origin} is not symmetric, so it is not a covariance matrix: {where} is {matrix[i, j]:g}, "
            f"and its mirror image is {matrix[j, i]:g}."
        )
    margin = TOLERANCE * np.sqrt(len(names))
    if not _is_clearly_definite(single, margin):
        least = np.linalg.eigvalsh(matrix * np.outer(scale, scale))[0]
        if least < -margin:
            raise InputError(
                f"{origin} is indefinite (not positive semi-definite), so it is not a covariance matrix: as "
                f"correlations, it has the eigenvalue {least:.3g}. Rounding and pairwise deletion of missing "
                "values do this. Give the data itself, or a matrix with all its digits."
            )
    symmetric = np.add(matrix, matrix.T, out=scaled)
    symmetric /= 2
    return symmetric


def read_covariance(sheet: Sheet, chosen: list[int], n: int) -> Table:
    """The matrix of the `chosen` columns, from n observations. A first column of row names is allowed."""
    if (extra := _labels_of_square(sheet)) is None:
        raise InputError(
            f"{sheet.origin} has {sheet.n:,} rows and {len(sheet.names):,} columns, but a covariance "
            "matrix is square, apart from a first column of names. If it holds observations, leave out "
            "--covariance."
        )
    kept = np.array([j for j in chosen if j >= extra], np.intp)
    names = [sheet.names[j] for j in kept]
    matrix = sheet.read(slice(None))
    if len(kept) < matrix.shape[1] or (np.diff(kept) < 0).any():
        matrix = matrix[np.ix_(kept - extra, kept)]
    return Table(_checked(matrix, names, sheet.origin) if names else matrix, tuple(map(Column, names)), n)
