"""Add to an estimate what the preparation did, and what that costs in certainty."""

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.model.estimate import Estimate
from dgm.prepare.account import Account


def _widen(edges: pd.DataFrame, seen: np.ndarray, is_correlation: np.ndarray) -> pd.DataFrame:
    """Intervals for as many rows as hold both ends of an edge, rather than for all."""
    factor = 1 / np.sqrt(seen[edges.source] * seen[edges.target])
    limit = np.where(is_correlation[edges.source] & is_correlation[edges.target], 1, np.inf)
    ends = {end: edges.weight + (edges[end] - edges.weight) * factor for end in ("lower", "upper")}
    return edges.assign(**{end: np.clip(value.to_numpy(), -limit, limit) for end, value in ends.items()})


def annotate(found: Estimate, table: Table, account: Account, directed: bool) -> None:
    found.notes[:0] = account.notes
    found.warnings[:0] = account.warnings
    if treated := [name for name in table.names if name in account.treatments or name in account.gaps]:
        found.tables["preparation"] = pd.DataFrame(
            {
                "name": treated,
                "treatment": ["; ".join(account.treatments.get(name, ())) for name in treated],
                "gaps": [account.gaps.get(name, 0.0) for name in treated],
            }
        )
    if account.factors:
        found.tables["factors"] = pd.DataFrame(account.factors)
    if account.gaps:
        seen = np.maximum([1 - account.gaps.get(name, 0) for name in table.names], 1 / table.n)
        is_correlation = (table.kinds == "continuous") & (not directed)
        found.edges = _widen(found.edges, seen, is_correlation)
        found.rules = {name: _widen(edges, seen, is_correlation) for name, edges in found.rules.items()}
