"""Binary columns whose estimates rest on the prior, because the data alone would not bound them."""

import numpy as np
import pandas as pd

from dgm.data.moments import moments, unit_columns
from dgm.data.table import Table
from dgm.errors import listing
from dgm.model.categories import variables

_RARE = 5  # a value seen fewer times than this


def _separated(columns: np.ndarray, node: int, neighbours: np.ndarray, coefficients: np.ndarray) -> bool:
    """Whether a neighbour, or their fitted sum, has a cut with no 0 on one side and no 1 on the other."""
    predictors = np.vstack([columns[neighbours], coefficients @ columns[neighbours]])
    ones, zeros = predictors[:, columns[node] > 0], predictors[:, columns[node] <= 0]
    return bool(((zeros.max(axis=1) <= ones.min(axis=1)) | (ones.max(axis=1) <= zeros.min(axis=1))).any())


def binary_warnings(table: Table, pairs: pd.DataFrame) -> list[str]:
    """`pairs` are those of `Neighbourhoods`."""
    mean, sd = table.cached(moments)
    binary = (table.kinds == "binary") & (sd > 0) & ~table.cached(variables).is_level
    if not binary.any():
        return []
    warnings = []
    rare = binary & (np.round(np.minimum(mean, 1 - mean) * table.n) < _RARE)
    if rare.any():
        warnings.append(
            f"Rare binary columns, with a value seen fewer than {_RARE} times: {listing(table.names[rare])}. "
            "The data says little about their edges."
        )
    likely = pairs[(pairs.inclusion > 0.5) & binary[pairs.node]]
    neighbours, coefficients = likely.neighbour.to_numpy(), likely.coefficient.to_numpy()
    separated = [
        node
        for node, rows in likely.groupby("node").indices.items()
        if _separated(table.cached(unit_columns), node, neighbours[rows], coefficients[rows])
    ]
    if separated:
        warnings.append(
            "Binary columns that their neighbours separate, so that only one value occurs in some range of "
            f"those: {listing(table.names[separated])}. Their edges are valid, but the size of their weights "
            "comes from the prior."
        )
    return warnings
