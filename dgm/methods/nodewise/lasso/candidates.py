"""The few columns among which each node of a wide table is fitted."""

from dataclasses import dataclass

import numpy as np

from dgm.kernels.jit import fast_kernel
from dgm.methods.penalised.regressions import BARRED, FREE, REQUIRED


@fast_kernel
def _widen(
    gradients: np.ndarray,
    bounds: np.ndarray,
    counts: np.ndarray,
    roles: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray,
) -> None:
    best = np.empty(counts.max(), np.float32)
    for b in range(len(sizes)):
        row, new, bound, violations = gradients[b], places[b, sizes[b] :], np.float32(bounds[b]), 0
        for i in range(len(row)):
            row[i] = abs(row[i]) if roles[b, i] == FREE else np.float32(-1)
        for a in range(sizes[b]):
            row[places[b, a]] = -1
        for i in range(len(row)):
            violations += row[i] > bound
        if violations == 0:
            continue
        found, floor = 0, np.float32(-1)
        for i in range(len(row)):
            if row[i] > floor:
                found = min(found + 1, counts[b])
                a = found - 1
                while a > 0 and best[a - 1] < row[i]:
                    best[a], new[a] = best[a - 1], new[a - 1]
                    a -= 1
                best[a], new[a] = row[i], i
                if found == counts[b]:
                    floor = best[found - 1]
        sizes[b] += found


@dataclass
class Candidates:
    """One row for each node: the node itself, its required neighbours, and then the others."""

    roles: np.ndarray  # of every column in play
    places: np.ndarray  # among those columns, padded
    sizes: np.ndarray

    @classmethod
    def required(cls, own: np.ndarray, roles: np.ndarray) -> "Candidates":
        """Only the required neighbours of the nodes whose places are `own`."""
        node, place = np.divmod(np.flatnonzero(roles == REQUIRED), roles.shape[1])
        sizes = 1 + np.bincount(node, minlength=len(own))
        places = np.repeat(own[:, None], sizes.max(), axis=1)
        places[node, 1 + np.arange(len(node)) - np.searchsorted(node, node)] = place
        return cls(roles, places, sizes)

    def own_roles(self) -> np.ndarray:
        """The role of each entry of `places`."""
        is_padding = np.arange(self.places.shape[1]) >= self.sizes[:, None]
        return np.where(is_padding, np.int8(BARRED), np.take_along_axis(self.roles, self.places, axis=1))

    def where(self, keep: np.ndarray) -> "Candidates":
        return Candidates(self.roles[keep], self.places[keep, : self.sizes[keep].max()], self.sizes[keep])

    def widened(self, gradients: np.ndarray, bounds: np.ndarray, counts: np.ndarray) -> "Candidates":
        """If another column's gradient passes a node's bound, add the node's `counts` steepest columns.

        The float32 `gradients` are overwritten.
        """
        places, sizes = np.pad(self.places, ((0, 0), (0, counts.max()))), self.sizes.copy()
        _widen(np.ascontiguousarray(gradients), bounds, counts, self.roles, places, sizes)
        return Candidates(self.roles, places[:, : sizes.max()], sizes)
