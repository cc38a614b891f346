"""The pairs worth trying. Moves keep to them, and scans of all pairs add any that were missed."""

from dataclasses import dataclass

import numpy as np

from dgm.kernels.pairs import pair_ends, pair_keys
from dgm.kernels.structs import Struct
from dgm.scores.prior import ArcPrior


@dataclass(frozen=True)
class CandidateParents(Struct):
    """A symmetric relation. Node j's candidates are nodes[starts[j] : starts[j + 1]], in rising order.

    A candidate's place is its position in that list.
    """

    starts: np.ndarray
    nodes: np.ndarray
    mirror: np.ndarray  # node j's own place among each one's candidates
    weights: np.ndarray  # the log prior of the arc from each to node j

    @classmethod
    def of(cls, pairs: np.ndarray, prior: ArcPrior) -> "CandidateParents":
        """From rows of two nodes, which may repeat. Those that the prior keeps apart are left out."""
        p = len(prior.source_tiers)
        keys = np.sort(pair_keys(pairs, pairs[:, ::-1]), axis=None)
        owners, nodes = pair_ends(keys[np.diff(keys, prepend=-1) > 0])
        weights = prior.of(nodes, owners)
        kept = (np.maximum(weights, weights[np.argsort(pair_keys(nodes, owners))]) > -np.inf) & (
            owners != nodes
        )
        owners, nodes = owners[kept], nodes[kept]
        starts = np.searchsorted(owners, np.arange(p + 1))
        return cls(starts, nodes, np.argsort(pair_keys(nodes, owners)) - starts[nodes], weights[kept])

    def owners(self) -> np.ndarray:
        """Whose candidate each of `nodes` is."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
