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
    is_labelled = extra == 1 and sheet.n and (not sheet.names[0] or sheet.read(slice(0, 1))[0, 0] >= WORD)
    return extra if extra == 0 or is_labelled else None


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


def _check(matrix: np.ndarray, names: list[str], origin: str) -> None:
    def cell(wrong: np.ndarray) -> tuple[int, int, str]:
        i, j = np.unravel_index(np.argmax(wrong), wrong.shape)
        return int(i), int(j), f"row {names[i]!r}, column {names[j]!r}"

    if (unfit := ~(np.abs(matrix) < LARGEST)).any():
        raise InputError(f"{origin} has no finite number in {cell(unfit)[2]}. Give the whole matrix.")
    if (negative := np.diag(matrix.diagonal() < 0)).any():
        raise InputError(f"{origin} is not a covariance matrix: {cell(negative)[2]} is a negative variance.")
    spread = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    scaled = matrix / np.outer(spread, spread)
    if (asymmetry := np.abs(scaled - scaled.T)).max() > TOLERANCE:
        i, j, where = cell(asymmetry)
        raise InputError(
            f"{origin} is not symmetric, so it is not a covariance matrix: {where} is {matrix[i, j]:g}, "
            f"and its mirror image is {matrix[j, i]:g}."
        )
    try:
        np.linalg.cholesky(scaled + TOLERANCE * np.sqrt(len(names)) * np.eye(len(names)))
    except np.linalg.LinAlgError:
        raise InputError(
            f"{origin} is indefinite (not positive semi-definite), so it is not a covariance matrix: as "
            f"correlations, it has the eigenvalue {np.linalg.eigvalsh(scaled)[0]:.3g}. Rounding and pairwise "
            "deletion of missing values do this. Give the data itself, or a matrix with all its digits."
        ) from None


def read_covariance(sheet: Sheet, chosen: list[int], n: int) -> Table:
    """The matrix of the `chosen` columns, from n observations. A first column of row names is allowed."""
    if (extra := _labels_of_square(sheet)) is None:
        raise InputError(
            f"{sheet.origin} has {sheet.n:,} rows and {len(sheet.names):,} columns, but a covariance "
            "matrix is square. If it holds observations, leave out --covariance."
        )
    kept = np.array([j for j in chosen if j >= extra], np.intp)
    names = [sheet.names[j] for j in kept]
    matrix = sheet.read(slice(None))[np.ix_(kept - extra, kept)]
    if len(names):
        _check(matrix, names, sheet.origin)
    return Table((matrix + matrix.T) / 2, tuple(map(Column, names)), n)
