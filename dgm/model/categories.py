"""An unordered category as a node: one 0/1 column for each level, and together one term of a regression."""

from typing import NamedTuple

import numpy as np

from dgm.data.table import Table

# The standard deviation that a category's contrasts are stated for. Two equal levels are then 0 and 1.
LEVEL_DEVIATION = 0.5


class Variables(NamedTuple):
    """How a table's columns make up the graph's variables. A variable's columns are consecutive."""

    names: np.ndarray
    starts: np.ndarray  # each variable's first column, which stands for it; and then p
    owners: np.ndarray  # each column's variable
    is_level: np.ndarray  # whether each column is one level of a category

    def columns(self, variable: int) -> np.ndarray:
        return np.arange(self.starts[variable], self.starts[variable + 1])

    def categories(self) -> list[np.ndarray]:
        """The columns of each category."""
        return [self.columns(variable) for variable in np.unique(self.owners[self.is_level])]


def variables(table: Table) -> Variables:
    names = np.array([column.level_of or column.name for column in table.columns], dtype=object)
    first = np.r_[True, names[1:] != names[:-1]]
    is_level = np.array([bool(column.level_of) for column in table.columns])
    return Variables(names[first], np.r_[np.flatnonzero(first), table.p], np.cumsum(first) - 1, is_level)
