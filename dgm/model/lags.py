"""The role of a lagged column: a variable's earlier value, which may be a cause but is never explained."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dgm.model.estimate import Estimate
from dgm.model.knowledge import Knowledge


def lagged_name(name: str, lag: int) -> str:
    return f"{name}@{lag}" if lag else name


@dataclass(frozen=True)
class Lags:
    """Of a table in which the lagged columns come after all the others."""

    origin: np.ndarray  # for each column, the one whose past it is, or else itself

    @classmethod
    def of(cls, names: np.ndarray, recorded: np.ndarray) -> "Lags":
        """A column is lagged if its name is not among those that were `recorded`."""
        known = set(recorded)
        present = [name if name in known else name.rpartition("@")[0] for name in names]
        return cls(pd.Index(names).get_indexer(pd.Index(present)))

    @property
    def lagged(self) -> np.ndarray:
        return self.origin != np.arange(len(self.origin))

    def knowledge(self, present: Knowledge) -> Knowledge:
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

    def direct(self, estimate: Estimate) -> None:
        """Make every edge of a lagged column an arc out of it."""
        lagged = self.lagged

        def directed(edges: pd.DataFrame) -> pd.DataFrame:
            edges = edges[~(lagged[edges.source] & lagged[edges.target])].reset_index(drop=True)
            turned = lagged[edges.target]
            source, target = np.where(turned, [edges.target, edges.source], [edges.source, edges.target])
            return edges.assign(source=source, target=target, directed=edges.directed | lagged[source])

        estimate.edges = directed(estimate.edges)
        estimate.rules = {rule: directed(edges) for rule, edges in estimate.rules.items()}
