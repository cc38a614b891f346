"""Where a correlation's tails are longer than the normal theory of every method assumes.

Each function gives every column a share c. Multiplying the pair's partial correlation by
sqrt((1 - c_j) (1 - c_k)) restores its tail at the height where edges are declared.
"""

import numpy as np

from dgm.data.subsets import spread_over
from dgm.prepare.columns.latent.graph import least_correlation
from dgm.prepare.profile import Shape

_PARTNERS = 256


def rarity(shape: Shape) -> np.ndarray:
    """Each column's skewness, or that of a Poisson count with its kurtosis, over the fourth root of n."""
    return np.sqrt(np.maximum(shape.skew**2, shape.kurtosis) / np.sqrt(np.maximum(shape.seen, 1)))


def _with_partner(figures: np.ndarray) -> np.ndarray:
    """Each column's share in its product with another: its square, unless it is the largest."""
    return figures * np.minimum(figures, np.sort(figures)[-2] if len(figures) > 1 else 0)


def for_rare_values(rarities: np.ndarray, z: float) -> np.ndarray:
    """Two columns of mostly zeros correlate by the few rows that they share, a count that is Poisson.

    With skewness g, the standardised count t has the normal deviate sqrt(2 (1 + g t) log(1 + g t) - 2 g t)
    / g. For a sum of n products, g is the product of the two columns' `rarity`.
    """
    scaled = np.geomspace(1e-3, 1e4, 200)  # g t
    deviates = np.sqrt(2 * ((1 + scaled) * np.log1p(scaled) - scaled))  # g z
    g = _with_partner(rarities)

    def stretch(z: np.ndarray | float) -> np.ndarray:
        return np.interp(g * z, deviates, scaled / deviates, left=1)  # t / z

    # Only one tail is longer, by the factor exp(excess). The other is about as much shorter.
    excess = z * z * (1 - 1 / stretch(z))
    one_sided = z - (np.log(2) - np.log1p(np.exp(-2 * excess))) / z
    return np.maximum(1 - z / (one_sided * stretch(one_sided)), 0)


def _growth(kurtoses: np.ndarray, n: np.ndarray | int, z: float) -> np.ndarray:
    """The share by which a correlation's quantile grows, given the product of two excess kurtoses.

    It is the first term of Cornish and Fisher's series.
    """
    return kurtoses * (z * z - 3) / (24 * np.maximum(n - 3, 1))


def for_few_rows(shape: Shape, z: float) -> np.ndarray:
    """Columns of two common values agree in all of a few rows far more often than normal ones do."""
    return 1 - 1 / (1 + _growth(np.minimum(shape.kurtosis, 0) ** 2, shape.seen, z))


def for_missing(seen: np.ndarray, n: int, z: float) -> np.ndarray:
    """Two columns with many missing cells are by chance sometimes seen in the same rows, and correlate more.

    The filled cells give a column kurtosis. The series' later terms take back about half of the growth.
    """
    kurtosis = 3 * (n / np.maximum(seen, 1) - 1)
    return 1 - (1 + _growth(_with_partner(kurtosis), n, np.sqrt(n) * least_correlation(z, n))) ** -0.5


def for_items(shape: Shape, items: list[int], z: float) -> np.ndarray:
    return 1 - (1 - for_rare_values(rarity(shape)[items], z)) * (1 - for_few_rows(shape, z)[items])


def for_shared_missing(missing: np.ndarray) -> np.ndarray:
    """Columns that are seen in the same rows have more rows in common than their own shares suggest."""
    n, share = len(missing), 1 - np.count_nonzero(missing, axis=0) / len(missing)
    caution, partial = np.zeros(len(share)), np.flatnonzero(share < 0.98)
    if len(partial) < 2:
        return caution
    some = partial[spread_over(len(partial), _PARTNERS)]
    odds, weights = np.sqrt(1 / share.clip(1 / n) - 1, dtype=np.float32), ~missing[:, some] / np.float32(n)
    weights /= share[some].clip(1 / n)
    for which in np.array_split(partial, 1 + len(partial) // _PARTNERS):
        ratio = (
            (~missing[:, which]).T.astype(np.float32) @ weights / np.float32(share[which, None].clip(1 / n))
        )
        ratio -= np.outer(odds[which], odds[some] * (3 / n**0.5))  # what chance gives
        ratio[which[:, None] == some] = 1
        # The quantile is slow, and for most columns plainly no more than 1.
        high = np.count_nonzero(ratio > 1, axis=1) >= max(1, len(some) // 50)
        caution[which[high]] = 1 - np.quantile(ratio[high], 0.98, axis=1, method="higher").clip(min=1) ** -0.5
    return caution
