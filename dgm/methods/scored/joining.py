"""Joining the DAGs of independent searches. In a large graph each gets some parts right."""

import numpy as np

from dgm.engine.files import Arrays
from dgm.methods.scored.dag import TOLERANCE


def join(first: Arrays, second: Arrays, margin: float = TOLERANCE) -> Arrays:
    """The arcs and local scores of a DAG at least as good as both, with each node's parents from one of them.

    Any cycle of a mixture lies within a strongly connected part of the union of the two. So each such
    part can follow whichever DAG scores better on it. The second must be better by `margin`.
    """
    gains = second["scores"] - first["scores"]
    if abs(gains.sum()) < TOLERANCE:  # as a rule, the same equivalence class again
        return first
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    p, arcs = len(gains), np.concatenate([first["arcs"], second["arcs"]])
    _, part = connected_components(csr_array((np.ones(len(arcs)), arcs.T), (p, p)), connection="strong")
    better = (np.bincount(part, gains) > margin)[part]
    taken = np.concatenate([~better[first["arcs"][:, 1]], better[second["arcs"][:, 1]]])
    return {"arcs": arcs[taken], "scores": np.where(better, second["scores"], first["scores"])}
