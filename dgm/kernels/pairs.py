"""A pair of column numbers as one integer, to sort, search and count by. Keys sort as the pairs do."""

from typing import Any

import numpy as np


def pair_keys(source: Any, target: Any) -> np.ndarray:
    """One key per arc."""
    return np.asarray(source, np.int64) << 32 | np.asarray(target, np.int64)


def edge_keys(a: Any, b: Any) -> np.ndarray:
    """One key per edge, whichever end comes first."""
    return pair_keys(np.minimum(a, b), np.maximum(a, b))


def pair_ends(keys: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sources and the targets."""
    return keys >> 32, keys & 0xFFFFFFFF
