"""Figures of a table of edges that mean the same whatever the method."""

import numpy as np
import pandas as pd

from dgm.model.knowledge import pair_keys


def effect_sizes(edges: pd.DataFrame) -> np.ndarray:
    """The weights, free of the data's units. NaN where an edge has none."""
    return edges["standardised" if "standardised" in edges else "weight"].to_numpy(float)


def link_keys(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """One integer for each pair of variables, whichever way an edge between them points."""
    return pair_keys(np.minimum(source, target), np.maximum(source, target))


def one_per_link(edges: pd.DataFrame) -> pd.DataFrame:
    """Of the edges that join the same pair, the first."""
    return edges[~pd.Index(link_keys(edges["source"].to_numpy(), edges["target"].to_numpy())).duplicated()]
