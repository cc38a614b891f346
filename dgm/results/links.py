"""Figures of a table of edges that mean the same whatever the method."""

import numpy as np
import pandas as pd

from dgm.kernels.pairs import edge_keys


def effect_sizes(edges: pd.DataFrame) -> np.ndarray:
    """The weights, free of the data's units. NaN where an edge has none."""
    return edges["standardised" if "standardised" in edges else "weight"].to_numpy(float)


def signs(edges: pd.DataFrame, nominal: np.ndarray) -> np.ndarray:
    """1, -1, or 0 for an edge with no weight or with a `nominal` end, whose weight is only a strength."""
    return np.sign(np.nan_to_num(edges["weight"].to_numpy())) * ~(
        nominal[edges["source"]] | nominal[edges["target"]]
    )


def one_per_link(edges: pd.DataFrame) -> pd.DataFrame:
    """Of the edges that join the same pair, the first."""
    return edges[~pd.Index(edge_keys(edges["source"], edges["target"])).duplicated()]
