"""What the steps that change a column's scale have in common."""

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
    slope: float = 0.0  # of a count's score on its log rate

    def less_signal(self, left: float) -> "View":
        """The view of what is `left` of the variance once a subject's level, or the past, is taken away.

        If that was the share c of the normal variable, the term of order k loses the share c^k.
        """
        lost = np.linspace(0, 0.95, 20)[:, None] ** np.arange(1, len(self.hermite) + 1)
        lost = lost[np.argmin(np.abs(1 - lost @ self.hermite**2 - left))]
        return self._replace(hermite=self.hermite * np.sqrt((1 - lost) / (1 - lost @ self.hermite**2)))


Coarse = dict[int, View]  # by column


def as_number(column: Column) -> Column:
    return replace(column, kind="continuous", levels=(), knots=())


def describe(account: Account, names: np.ndarray, treatment: str, sentence: str) -> None:
    if len(names):
        account.treat(names, treatment)
        account.notes.append(f"{sentence}: {listing(names)}.")
