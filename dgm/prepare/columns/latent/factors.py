"""The components that move so many columns that no sparse graph accounts for them.

They only serve to keep the graph behind the missing and coarse cells sparse, and stay in the data.
"""

import numpy as np

from dgm.data.subsets import spread_over
from dgm.prepare.columns.latent.graph import find_edges, normalised, sure_deviate
from dgm.prepare.factors.spectrum import Spectrum, count_spikes

_COUNTS = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25])
_GLIMPSE = 256  # columns
_WORTH = 0.15  # edges per column that a factor must save, besides
_LEAST_SAVING = 15


def _directions(cells: np.ndarray, sure: float) -> np.ndarray:
    """The leading components whose removal leaves the fewest edges. A graph's own components save none."""
    n, p = cells.shape
    correlation = normalised(cells.T @ cells)
    sizes, directions = (part[..., ::-1] for part in np.linalg.eigh(correlation))
    noise = np.cumsum(sizes[::-1])[::-1] / np.arange(p, 0, -1)  # per column, given the earlier components
    standing = sizes > noise * (1 + np.sqrt(p / n)) ** 2  # Marchenko and Pastur's edge
    most = min(np.cumprod(standing).sum(), p // 8, n // 8, _COUNTS[-1])
    price = _WORTH * p + _LEAST_SAVING

    def cost(count: int) -> float:
        part = directions[:, :count]
        rest = correlation - part * (sizes[:count] - noise[count]) @ part.T
        return find_edges(rest, sure, n).sum() / 2 + price * count

    # With few rows a factor leaves few sure edges to save, but it still stands out on many columns.
    spectrum = Spectrum(sizes, directions, p, sizes @ sizes).first(most)
    best, least = 0, np.inf
    for count in np.unique(_COUNTS.clip(count_spikes(spectrum, n)[1] if most and n < 2 * p else 0, most)):
        if price * count < least and (found := cost(count)) < least:
            best, least = count, found
    return directions[:, :best]


def loadings(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal columns, one for each factor of these centred cells, and the share of each that is signal.

    The rest of a component is the columns' own noise. Without it they would be linearly dependent.
    """
    p = residuals.shape[1]
    some = residuals[:, spread_over(p, _GLIMPSE)]
    scores = some @ _directions(some, sure_deviate(some.shape[1]))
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
