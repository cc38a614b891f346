"""Figures of a table of edges that mean the same whatever the method."""

import numpy as np
import pandas as pd

from dgm.kernels.pairs import edge_keys


def effect_sizes(edges: pd.DataFrame) -> np.ndarray:
    """The weights, free of the data's units. NaN where an edge has none."""
    return edges["standardised" if "standardised" in edges else "weight"].to_numpy(float)


def one_per_link(edges: pd.DataFrame) -> pd.DataFrame:
    """Of the edges that join the same pair, the first."""
    return edges[~pd.Index(edge_keys(edges["source"], edges["target"])).duplicated()]
