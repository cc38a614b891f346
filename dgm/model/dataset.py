"""The data together with its model: what a method is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dgm.data.cache import Cached
from dgm.data.table import Column, Lazy, Table
from dgm.model.rows import Rows
from dgm.model.terms import Terms


@dataclass(frozen=True, eq=False)
class Dataset(Cached):
    """Each node is regressed on its neighbours and on all the covariates, in the family of its kind.

    A linear regression needs no covariates of its own. By the Frisch-Waugh-Lovell theorem it is the same on
    the `residuals`, which all nodes share. Any other regression works on `nodes` and `covariates`.
    """

    nodes: Table  # the variables of the graph
    covariates: Terms
    rows: Rows = Rows()
    # The nodes given the covariates, as independent rows. Its columns still name each node's kind.
    residuals: Table | None = None
    # The variance of z for a pair with no edge. Factors that are too weak to be found take it above 1.
    inflation: float = 1.0

    @classmethod
    def of(cls, table: Table) -> "Dataset":
        """Every column is a node, and the rows are independent and alike."""
        return cls(table, Terms(np.empty((table.n, 0))))

    @property
    def table(self) -> Table:
        """What a linear model sees."""
        return self.residuals or self.nodes

    @property
    def tables(self) -> list[Table]:
        return [self.nodes, self.residuals] if self.residuals else [self.nodes]

    @cached_property
    def regressors(self) -> Table:
        """What any other model sees: the nodes, and then the covariates as uncorrelated columns."""
        nodes, covariates = self.nodes, self.covariates
        if not covariates:
            return nodes
        columns = nodes.columns + tuple(Column(f"covariate {k}") for k in range(covariates.rank))
        cells = Lazy(
            (nodes.n, len(columns)), lambda rows: np.hstack([nodes.read(rows), covariates.basis(rows)])
        )
        return Table(cells, columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.nodes, self.covariates, self.rows, self.residuals, self.inflation)

    def with_tables(self, change: Callable[[Table], Table]) -> "Dataset":
        return replace(self, nodes=change(self.nodes), residuals=self.residuals and change(self.residuals))
