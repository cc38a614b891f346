"""Priors over DAGs. Each is a product over the arcs, so equivalent DAGs are equally likely."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dgm.kernels.jit import inlined, lean_kernel
from dgm.kernels.structs import Struct


@dataclass(frozen=True)
class ArcPrior(Struct):
    """What each arc adds to the log prior, in memory that grows with p and with the arcs that are listed."""

    weight: float  # of an arc that is not listed
    source_tiers: np.ndarray  # an arc is forbidden if its source's tier is above its target's
    target_tiers: np.ndarray
    starts: np.ndarray  # the listed arcs into node j are starts[j] to starts[j + 1], by rising source
    sources: np.ndarray
    weights: np.ndarray

    @classmethod
    def flat(cls, p: int, weight: float = 0.0) -> "ArcPrior":
        tiers = np.zeros(p, np.int64)
        return cls(weight, tiers, tiers, np.zeros(p + 1, np.int64), np.empty(0, np.int64), np.empty(0))

    def listing(self, arcs: np.ndarray, weights: np.ndarray) -> "ArcPrior":
        """The prior with these (source, target) rows as its list. An arc's first row counts."""
        p = len(self.source_tiers)
        keys, first = np.unique(arcs @ [1, p], return_index=True)
        starts = np.searchsorted(keys, p * np.arange(p + 1))
        return replace(self, starts=starts, sources=keys % p, weights=weights[first])

    def of(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """`arc_weight` for node numbers that broadcast against each other."""
        source, target = np.broadcast_arrays(source, target)
        weights = np.empty(source.size)
        _fill_weights(self, source.flatten(), target.flatten(), weights)
        return weights.reshape(source.shape)


@inlined
def arc_weight(prior: ArcPrior, source: int, target: int) -> float:
    """-inf if the arc is forbidden."""
    if prior.source_tiers[source] > prior.target_tiers[target]:
        return -math.inf
    low, high = prior.starts[target], prior.starts[target + 1]
    while low < high:
        middle = (low + high) >> 1
        if prior.sources[middle] == source:
            return prior.weights[middle]
        low, high = (middle + 1, high) if prior.sources[middle] < source else (low, middle)
    return prior.weight


@lean_kernel
def _fill_weights(prior: ArcPrior, source: np.ndarray, target: np.ndarray, out: np.ndarray) -> None:
    for arc in range(len(out)):
        out[arc] = arc_weight(prior, source[arc], target[arc])


def log_arc_weight(graph_prior: str, p: int) -> float:
    """Under the sparse prior each arc divides a DAG's probability by p: a node expects about one parent."""
    return -math.log(p) if graph_prior == "sparse" else 0.0
