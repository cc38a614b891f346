"""The layout that suits a graph, and the curves that keep its edges off the nodes that they merely pass."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from dgm.results.pictures.layout.discs import Discs, disc_layout, place_discs
from dgm.results.pictures.layout.free import free_layout
from dgm.results.pictures.layout.layers import layer_layout

SMALL_GRAPH = 100  # nodes
_BENDS = np.array([0, 0.06, -0.06, 0.12, -0.12, 0.2, -0.2, 0.3, -0.3])
_CLEARANCE = 0.42


@dataclass(frozen=True, eq=False)
class Layout:
    points: np.ndarray
    discs: Discs | None = None
    tiers: np.ndarray | None = None  # each variable's, if they are the layers

    def bends(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """How far each edge's middle lies to the left of the straight line, as a share of its length."""
        if len(self.points) > SMALL_GRAPH:
            return np.zeros(len(source))
        points = self.points @ (1, 1j)
        span = (points[target] - points[source])[:, None]
        relative = (points - points[source, None]) / span  # the edge runs from 0 to 1
        along, aside = relative.real, relative.imag
        distance = np.abs(aside - 4 * along * (1 - along) * _BENDS[:, None, None]) * np.abs(span)
        intrusion = np.maximum(1 - distance / _CLEARANCE, 0) * (np.abs(along - 0.5) < 0.499)
        return _BENDS[(intrusion.sum(axis=2) + 0.5 * np.abs(_BENDS[:, None] * span.T)).argmin(axis=0)]


def arrange(
    links: pd.DataFrame, module: np.ndarray, tiers: np.ndarray | None = None, like: Layout | None = None
) -> Layout:
    """`links` have two ends and a `strength` up to 1. The layout stays close to the one that it is `like`."""
    ends = links["source"].to_numpy(), links["target"].to_numpy()
    half = sparse.csr_array((links["strength"].to_numpy().clip(0.02), ends), (len(module),) * 2)
    graph, start = half.maximum(half.T), like.points if like else None
    if tiers is not None:
        return Layout(layer_layout(graph, tiers, module), tiers=tiers)
    if len(module) <= SMALL_GRAPH:
        return Layout(free_layout(graph, module, start))
    discs = like.discs if like and like.discs else place_discs(graph, module)
    return Layout(disc_layout(graph, discs, start), discs)
