"""What the steps that change a column's scale have in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dgm.data.table import Column
from dgm.errors import listing
from dgm.prepare.account import Account

COARSE = 0.01  # the share of a variance that ties may hide before they are modelled


class View(NamedTuple):
    """A column of scores, as a noisy view of a normal variable."""

    hermite: np.ndarray  # see `latent.noise`
    caution: float = 0.0  # see `latent.caution`


Coarse = dict[int, View]  # by column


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


def as_number(column: Column) -> Column:
    return replace(column, kind="continuous", levels=(), knots=())


def describe(account: Account, names: np.ndarray, treatment: str, sentence: str) -> None:
    if len(names):
        account.treat(names, treatment)
        account.notes.append(f"{sentence}: {listing(names)}.")
