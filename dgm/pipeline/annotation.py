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


def _judge_fit(found: Estimate, misfits: list[str]) -> None:
    """Probabilities are called calibrated only here, where it is known whether the model fits."""
    if misfits:
        found.warnings[:0] = [f"The model does not fit, so many edges may be false. {why}" for why in misfits]
        found.misfit, found.info["misfits"] = True, misfits
    if "calibrated" in found.info:
        found.info["calibrated"] = found.info["calibrated"] and not misfits
        kind = "calibrated" if found.info["calibrated"] else "the quasi-posterior's own"
        found.notes.append(f"Probabilities {'only rank the edges' if misfits else f'are {kind}'}.")


def annotate(found: Estimate, table: Table, account: Account, directed: bool) -> None:
    found.notes[:0] = account.notes
    found.warnings[:0] = account.warnings
    _judge_fit(found, account.misfits)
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
