"""Items that lie in consecutive groups, such as each node's neighbours."""

import numpy as np


def pairs_within(sizes: np.ndarray) -> np.ndarray:
    """Rows of the positions i < j of every two items in the same group, for groups of these sizes."""
    items = np.arange(sizes.sum())
    later = np.repeat(np.cumsum(sizes), sizes) - items - 1
    first = np.repeat(items, later)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later)
    return np.column_stack([first, second])
