"""Where a correlation's tails are longer than the normal theory of every method assumes.

Each function gives every column a share c. Multiplying the pair's partial correlation by
sqrt((1 - c_j) (1 - c_k)) restores its tail at the height where edges are declared.
"""

import numpy as np

from dgm.data.subsets import spread_over
from dgm.prepare.profile import Shape

_PARTNERS = 256


def rarity(shape: Shape) -> np.ndarray:
    """Each column's skewness, or that of a Poisson count with its kurtosis, over the fourth root of n."""
    return np.sqrt(np.maximum(shape.skew**2, shape.kurtosis) / np.sqrt(np.maximum(shape.seen, 1)))


def for_rare_values(rarities: np.ndarray, z: float) -> np.ndarray:
    """Two columns of mostly zeros correlate by the few rows that they share, a count that is Poisson.

    With skewness g, the standardised count t has the normal deviate sqrt(2 (1 + g t) log(1 + g t) - 2 g t)
    / g. For a sum of n products, g is the product of the two columns' `rarity`.
    """
    second = np.sort(rarities)[-2] if len(rarities) > 1 else 0
    scaled = np.geomspace(1e-3, 1e4, 200)  # g t
    deviates = np.sqrt(2 * ((1 + scaled) * np.log1p(scaled) - scaled))  # g z
    g = rarities * np.minimum(rarities, second)

    def stretch(z: np.ndarray | float) -> np.ndarray:
        return np.interp(g * z, deviates, scaled / deviates, left=1)  # t / z

    # Only one tail is longer, by the factor exp(excess). The other is about as much shorter.
    excess = z * z * (1 - 1 / stretch(z))
    one_sided = z - (np.log(2) - np.log1p(np.exp(-2 * excess))) / z
    return np.maximum(1 - z / (one_sided * stretch(one_sided)), 0)


def for_shared_missing(missing: np.ndarray) -> np.ndarray:
    """Columns that are seen in the same rows have more rows in common than their own shares suggest."""
    caution, partial = np.zeros(missing.shape[1]), np.flatnonzero(missing.mean(axis=0) > 0.02)
    if len(partial) < 2:
        return caution
    seen, some = (~missing[:, partial]).astype(np.float32), spread_over(len(partial), _PARTNERS)
    share = seen.mean(axis=0, dtype=float)
    ratio = seen.T @ seen[:, some] / (len(seen) * np.outer(share, share[some]))
    ratio -= 3 * np.sqrt(np.outer(1 / share - 1, 1 / share[some] - 1) / len(seen))  # what chance gives
    ratio[some, np.arange(len(some))] = 1
    caution[partial] = 1 - np.quantile(ratio, 0.98, axis=1, method="higher").clip(min=1) ** -0.5
    return caution
