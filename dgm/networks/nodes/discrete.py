"""A node with a table of probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dgm.errors import InputError
from dgm.networks.nodes.arrays import as_array, check_size, condition
from dgm.networks.nodes.states import Categorical, Columns, names_in

ROW_TOLERANCE = 0.002  # probabilities rounded to three decimals pass, and are rescaled


def improper_rows(table: np.ndarray) -> np.ndarray:
    """Which rows, along the last axis, are not probability distributions."""
    with np.errstate(over="ignore", invalid="ignore"):
        return ~((table >= 0).all(axis=-1) & (abs(table.sum(axis=-1) - 1) <= ROW_TOLERANCE))


@dataclass(frozen=True, eq=False)
class Discrete(Categorical):
    """A categorical variable, with a table of probabilities given its categorical parents.

    Parameters
    ----------
    name : str
        The variable.
    states : list
        Its possible values: texts, numbers or booleans.
    table : array or dict
        `table[i, j, ..., k]` is the probability of state k, given the states i, j, ... of the parents. A
        dict maps each tuple of the parents' states to a row of probabilities.
    parents : list of str
        The parents, in the order of the table's axes.

    Examples
    --------
    >>> lawn = dgm.networks.Discrete("lawn", ["dry", "wet"], {"no": [0.9, 0.1], "yes": [0, 1]}, ["rain"])
    """

    table: Any
    parents: Sequence[str] = ()
    _: KW_ONLY
    rows: Any = None  # if fitted: the observations behind each row of the table
    prior_rows: float = 0  # and the Dirichlet prior's weight in each; 0 for maximum likelihood

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "parents", names_in(self.parents))

    @property
    def by(self) -> Sequence[str]:
        """The discrete parents, as for a Gaussian node."""
        return self.parents

    @property
    def coefficients(self) -> Mapping[str, Any]:
        return {}

    curves = coefficients

    @property
    def parameter_count(self) -> int:
        return self.table.size - self.table[..., 0].size

    def checked(self, nodes: Mapping[str, Any]) -> "Discrete":
        """This node with its numbers as arrays that fit its parents."""
        by = [nodes[name] for name in self.parents]
        check_size(self.name, [len(parent.states) for parent in by], len(self.states))
        what = f"The table of {self.name!r}"
        table = as_array(what, self.table, by, (len(self.states),))
        if (improper := improper_rows(table)).any():
            row = np.unravel_index(improper.argmax(), improper.shape)
            given = f" for {condition(by, row)}" if by else ""
            raise InputError(f"{what} must have probabilities that sum to 1, but has {table[row]}{given}.")
        totals = table.sum(axis=-1, keepdims=True)
        table = table / np.where(abs(totals - 1) > 1e-14, totals, 1)  # so that reading back changes nothing
        table.flags.writeable = False
        rows = None if self.rows is None else as_array(f"The rows of {self.name!r}", self.rows, by)
        prior_rows = float(as_array(f"The prior of {self.name!r}", self.prior_rows, ()))
        return replace(self, table=table, rows=rows, prior_rows=prior_rows)

    def state_rows(self) -> np.ndarray | None:
        if self.rows is None:
            return None
        counts = self.table * (self.rows + self.prior_rows)[..., None] - self.prior_rows / len(self.states)
        return np.rint(counts.reshape(-1, len(self.states)).sum(axis=0))

    def chances(self, columns: Columns) -> np.ndarray:
        return self.table[tuple(columns[name] for name in self.parents)]

    @cached_property
    def _log_table(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.table)

    def log_factor(self, columns: Columns) -> np.ndarray:
        return self._log_table[tuple(columns[name] for name in (*self.parents, self.name))]
