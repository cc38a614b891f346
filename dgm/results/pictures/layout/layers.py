"""Tiers as layers, from the top down, each ordered so that few edges cross (Sugiyama and others, 1981)."""

import numpy as np
from scipy import sparse

_ROW, _LAYER = 1.0, 2.0  # the steps down within a tier that takes several rows, and between tiers


def layer_layout(graph: sparse.csr_array, tier: np.ndarray, module: np.ndarray) -> np.ndarray:
    """p x 2 positions. Variables with the `tier` -1 go last."""
    layers = [np.flatnonzero(tier == k) for k in sorted(set(tier.tolist()), key=lambda k: (k < 0, k))]
    across = max(8, round(1.6 * np.sqrt(len(tier))))
    width = 1.5 * min(across, max(map(len, layers)))
    points, top = np.zeros((len(tier), 2)), 0.0
    slots = []
    for nodes in layers:
        rows, place = -(-len(nodes) // across), np.arange(len(nodes))
        slots.append(
            np.column_stack([((place + 0.5) / len(nodes) - 0.5) * width, top - _ROW * (place % rows)])
        )
        points[nodes[np.argsort(module[nodes], kind="stable")]] = slots[-1]
        top -= _ROW * (rows - 1) + _LAYER
    linked = (graph > 0) + 0.5 * sparse.eye_array(len(tier))
    for _ in range(12):
        for nodes, places in zip(layers, slots, strict=True):
            barycentre = (linked @ points[:, 0] / linked.sum(axis=1))[nodes]
            points[nodes[np.argsort(barycentre, kind="stable")]] = places
    return points
