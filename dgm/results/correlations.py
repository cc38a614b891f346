"""The sample correlations on a run's candidate edges: all that a refit needs of the data."""

import numpy as np
import pandas as pd

from dgm.data.moments import correlation_matrix, moments
from dgm.data.table import Table
from dgm.model.estimate import Estimate

_GATHERED_CELLS = 50_000  # stays in the cache


def _keys(edges: pd.DataFrame, p: int) -> np.ndarray:
    return edges["source"].to_numpy() * p + edges["target"].to_numpy()


def look_up(correlations: pd.DataFrame, edges: pd.DataFrame, p: int) -> np.ndarray:
    """The correlation on each of `edges`, from the table of `edge_correlations`."""
    return correlations["correlation"].to_numpy()[np.searchsorted(correlations["pair"], _keys(edges, p))]


def edge_correlations(estimate: Estimate, table: Table) -> pd.DataFrame:
    """One row for each pair that any rule keeps: its `pair` key, in rising order, and `correlation`."""
    keys = np.sort(np.concatenate([_keys(e, table.p) for e in (estimate.edges, *estimate.rules.values())]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    source, target = np.divmod(keys, table.p)
    # A matrix product is some 50 times quicker per entry than gathering pairs of columns.
    if table.covariance_of or table.p**2 <= max(500**2, 50 * len(keys)):
        return pd.DataFrame({"pair": keys, "correlation": table.cached(correlation_matrix)[source, target]})
    spread, sums = table.cached(moments), np.zeros(len(keys))
    for _, block in table.batches():
        columns = np.ascontiguousarray(spread.standardise(block, table.n).T)
        step = max(1, _GATHERED_CELLS // len(block))
        for start in range(0, len(keys), step):
            some = slice(start, start + step)
            sums[some] += np.vecdot(columns[source[some]], columns[target[some]])
    return pd.DataFrame({"pair": keys, "correlation": sums})
