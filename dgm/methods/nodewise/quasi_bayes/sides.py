"""Each pair of variables has been judged twice, once from each end.

With regulators or targets, a pair may have been judged from one end alone. That side then speaks for both.
"""

from dataclasses import dataclass

import numpy as np

from dgm.kernels.pairs import edge_keys, pair_ends
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import Neighbourhoods
from dgm.model.knowledge import Knowledge


@dataclass
class Sides:
    """Pairs with source < target. Row 0 of an array is the source's regression, and row 1 the target's."""

    ends: np.ndarray
    rows: np.ndarray  # of `Neighbourhoods.pairs`; -1 where that end did not list the other
    judged: np.ndarray  # whether that end could have listed the other
    found: Neighbourhoods

    @classmethod
    def of(cls, found: Neighbourhoods, knowledge: Knowledge) -> "Sides":
        node, neighbour = (found.pairs[name].to_numpy(np.int64) for name in ("node", "neighbour"))
        keys, pair = np.unique(edge_keys(node, neighbour), return_inverse=True)
        rows = np.full((2, len(keys)), -1)
        rows[(node > neighbour).astype(int), pair] = np.arange(len(node))
        ends = np.array(pair_ends(keys))
        return cls(ends, rows, knowledge.is_target(ends) & knowledge.is_regulator(ends[::-1]), found)

    def where(self, keep: np.ndarray) -> "Sides":
        return Sides(self.ends[:, keep], self.rows[:, keep], self.judged[:, keep], self.found)

    @property
    def mutual(self) -> np.ndarray:
        return np.all(self.judged, axis=0)

    def filled(self, figures: np.ndarray) -> np.ndarray:
        """A side that did not judge the pair gets the other's figure."""
        return np.where(self.judged, figures, figures[::-1])

    def pair(self, name: str, absent: float) -> np.ndarray:
        return np.append(self.found.pairs[name].to_numpy(), np.float64(absent)).take(self.rows)

    def node(self, name: str) -> np.ndarray:
        return self.found.nodes[name].to_numpy()[self.ends]

    def overlap(self) -> np.ndarray:
        """Each side's error variance for the pair, relative to a regression on all the other columns.

        A node's own neighbours leave more of the other end's variance in play than that end's do, so it is at
        most 1. The two errors' covariance is the product of the two sides' figures.
        """
        if "conditional_variance" not in self.found.pairs:
            return np.ones(self.rows.shape)
        overlap = np.clip(self.node("residual")[::-1] / self.pair("conditional_variance", 1), 1e-9, 1)
        return np.where(self.mutual, overlap, 1)
