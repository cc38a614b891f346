"""The components that move so many columns that no sparse graph accounts for them.

They only serve to keep the graph behind the missing and coarse cells sparse, and stay in the data.
"""

import numpy as np

from dgm.data.subsets import spread_over
from dgm.prepare.columns.latent.graph import find_edges, normalised, sure_deviate
from dgm.prepare.factors.spectrum import count_spikes, spectrum

_COUNTS = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25])
_GLIMPSE, _JOINED = 768, 256  # columns whose components are found, and those of them whose edges are counted
_WEAKEST = 3  # times the noise; a lesser component says little of any one row
_WORTH = 0.15  # edges per column that a factor must save, besides
_LEAST_SAVING = 15


def _directions(cells: np.ndarray) -> np.ndarray:
    """The leading components whose removal leaves the fewest edges. A graph's own components save none."""
    n, p = cells.shape
    if not (most := min(p // 8, n // 8, _COUNTS[-1])):
        return np.empty((p, 0))
    found = spectrum(correlation := normalised(cells.T @ cells).astype(np.float32), most)
    sizes, some = found.variances, spread_over(p, _JOINED)
    noise = (p - np.r_[0, sizes.cumsum()]) / (p - np.arange(most + 1))  # per column, given so many components
    edge = max((1 + np.sqrt(p / n)) ** 2, _WEAKEST)  # Marchenko and Pastur's
    standing = np.cumprod(sizes > edge * noise[:-1]).sum()
    # With few rows or many columns, a factor saves few sure edges, but it stands out on many columns.
    broad = count_spikes(found, n)[1] if p > min(n / 2, _JOINED) else 0
    counts, price = np.unique(_COUNTS.clip(broad, standing)), _WORTH * len(some) + _LEAST_SAVING

    def cost(count: int) -> float:
        part = found.directions[some, :count]
        rest = correlation[some][:, some] - part * (sizes[:count] - noise[count]) @ part.T
        return find_edges(rest, sure_deviate(len(some)), n).sum() / 2 + price * count

    best, least = counts[0], np.inf
    for count in counts if len(counts) > 1 else ():
        if price * count < least and (total := cost(count)) < least:
            best, least = count, total
    return found.directions[:, :best]


def loadings(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal columns, one for each factor of these centred cells, and the share of each that is signal.

    The rest of a component is the columns' own noise. Without it they would be linearly dependent.
    """
    p = residuals.shape[1]
    some = residuals[:, spread_over(p, _GLIMPSE)]
    scores = some @ _directions(some)
    for _ in range(3):  # subspace iteration on all the columns
        found = np.linalg.qr(residuals.T @ scores)[0]
        scores = residuals @ found
    sizes = np.sum(scores**2, axis=0)
    noise = (np.vdot(residuals, residuals) - sizes.sum()) / (p - len(sizes))
    return found, 1 - np.sqrt(noise / np.maximum(sizes, noise + 1e-300))


def scores(residuals: np.ndarray, missing: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Each row's factors, given the cells that it has. The others are 0 in `residuals`."""
    found = first = residuals @ loadings
    if loadings.size and missing.any():
        for _ in range(4):
            found = first + (found @ loadings.T * missing) @ loadings
    return found
