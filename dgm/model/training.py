"""What a directed run hands on, so that a network can be fitted to its graph."""

from dataclasses import dataclass, replace

from dgm.data.table import Table
from dgm.model.lags import History


@dataclass(frozen=True)
class Training:
    """Complete rows of the graph's variables, and then of any covariates.

    A skewed variable has two adjacent columns with its name: its normal scores, with their knots, and then
    its recorded values.
    """

    table: Table
    arcs: list[tuple[str, str]]
    covariates: tuple[str, ...] = ()
    observed: Table | None = None  # if cells were filled in: the same table without them
    scored: frozenset[str] = frozenset()  # the skewed variables that the graph took as normal scores
    fixed_scales: bool = False  # every relation keeps the scales that the graph took
    saturated: bool = False  # each configuration of a node's discrete parents has its own parameters
    history: History = History()
    adjusted_for: tuple[str, ...] = ()  # what was taken out of every variable, and is no column
    unadjusted: "Training | None" = None  # then: the rows as they were recorded, with a graph of their own

    def copy(self) -> "Training":
        """With cells of its own, so that the data may change or go."""

        def own(table: Table) -> Table:
            return replace(table, values=table.read().copy())

        observed, unadjusted = (
            self.observed and own(self.observed),
            self.unadjusted and self.unadjusted.copy(),
        )
        return replace(self, table=own(self.table), observed=observed, unadjusted=unadjusted)
