"""Directed and partially directed graphs. `Graph` takes names; the modules beneath it take node numbers."""

from dgm.graphs.graph import Graph
from dgm.graphs.order import CycleError

__all__ = ["CycleError", "Graph"]
