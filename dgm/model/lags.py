"""The role of a lagged column: a variable's earlier value, which may be a cause but is never explained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dgm.model.rows import Rows

if TYPE_CHECKING:  # a network's queries load no pandas
    import pandas as pd

    from dgm.model.estimate import Estimate
    from dgm.model.knowledge import Knowledge


class History(NamedTuple):
    """How a table's rows give the variables that are named `x@1`, `x@2` and so on."""

    lags: int = 0
    subject: str | None = None
    time: str | None = None


def lagged_name(name: str, lag: int) -> str:
    return f"{name}@{lag}" if lag else name


def steps_back(names: Sequence[str], lags: int) -> dict[str, tuple[str, int]]:
    """For each name, the variable whose value it is, and how many steps ago."""
    past = {lagged_name(name, lag): (name, lag) for name in names for lag in range(1, lags + 1)}
    return {name: past.get(name, (name, 0)) for name in names}


def earlier_rows(rows: Rows, n: int, lags: int) -> np.ndarray:
    """[k, i] is the row k steps before row i, or -1 past its subject's first row or a gap in time."""
    order, visit = rows.sequence(n)
    follows = visit > 0
    if rows.time is not None:
        steps = np.diff(rows.time[order], prepend=np.nan)
        forward = steps[follows & (steps > 0)]
        usual = np.quantile(forward, 0.5, method="lower") if len(forward) else 0
        follows &= abs(steps - usual) < usual / 2  # which allows for months of unequal length
    position, back = np.arange(n), np.arange(lags + 1)[:, None]
    unbroken = position - np.maximum.accumulate(np.where(follows, 0, position))
    return np.where(unbroken >= back, order[(position - back).clip(0)], -1)[:, np.argsort(order)]


@dataclass(frozen=True)
class Lags:
    """Of a table in which the lagged columns come after all the others."""

    origin: np.ndarray  # for each column, the one whose past it is, or else itself

    @classmethod
    def of(cls, names: np.ndarray, recorded: np.ndarray) -> "Lags":
        """A column is lagged if its name is not among those that were `recorded`."""
        known, number = set(recorded), {name: j for j, name in enumerate(names)}
        present = [name if name in known else name.rpartition("@")[0] for name in names]
        return cls(np.array([number.get(name, -1) for name in present]))

    @property
    def lagged(self) -> np.ndarray:
        return self.origin != np.arange(len(self.origin))

    def knowledge(self, present: "Knowledge") -> "Knowledge":
        """The knowledge about the other columns, with nothing allowed to point into the past.

        Its edges and tiers are about one time. A regulator's past is a regulator too.
        """
        lagged, origin = self.lagged, self.origin
        return replace(
            present,
            tiers=None if present.tiers is None else np.where(lagged, -1, present.tiers[origin]),
            regulators=None if present.regulators is None else present.regulators[origin],
            targets=~lagged if present.targets is None else ~lagged & present.targets[origin],
            lagged=lagged,
        )

    def direct(self, estimate: "Estimate") -> None:
        """Make every edge of a lagged column an arc out of it."""
        lagged = self.lagged

        def directed(edges: "pd.DataFrame") -> "pd.DataFrame":
            edges = edges[~(lagged[edges.source] & lagged[edges.target])].reset_index(drop=True)
            turned = lagged[edges.target]
            source, target = np.where(turned, [edges.target, edges.source], [edges.source, edges.target])
            return edges.assign(source=source, target=target, directed=edges.directed | lagged[source])

        estimate.edges = directed(estimate.edges)
        estimate.rules = {rule: directed(edges) for rule, edges in estimate.rules.items()}
