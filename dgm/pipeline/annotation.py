"""Add to an estimate what the preparation did, and what that costs in certainty."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.kernels.pairs import edge_keys
from dgm.model.estimate import Z_95, Estimate, sparse_precision
from dgm.prepare.account import Account
from dgm.prepare.factors.description import MISFIT, add_loadings

_TYPICAL_WEIGHT = 1 / 3  # the prior standard deviation of an edge's partial correlation
_WIDE = 100  # columns


def correction(
    table: Table, account: Account
) -> Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Where cells are coarse or missing: the factors for pairs' partial correlations and their errors."""
    root = np.sqrt([account.information.get(name, 1.0) for name in table.names])
    ends = pd.Index(table.names).get_indexer(np.array(account.restored, object).ravel()).reshape(-1, 2)
    restored, continuous = edge_keys(*ends.T), table.kinds == "continuous"

    def factors(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        widening = 1 / (root[source] * root[target])
        weakened = continuous[source] & continuous[target] & ~np.isin(edge_keys(source, target), restored)
        return np.where(weakened, np.maximum(widening, 1), 1), widening

    return factors


def _allow_for_information(found: Estimate, table: Table, account: Account, directed: bool) -> None:
    """Weights and intervals for the variables behind the cells, where the method gives intervals."""
    continuous, unsigned = (table.kinds == "continuous") & (not directed), table.kinds == "nominal"
    factors = correction(table, account)

    def corrected(edges: pd.DataFrame) -> pd.DataFrame:
        source, target, weight = (edges[name].to_numpy() for name in ("source", "target", "weight"))
        gain, factor = factors(source, target)
        is_correlation = continuous[source] & continuous[target] & edges.lower.notna().to_numpy()
        # What undoing the noise adds to the error is weighed against a prior, or weights could pass 1.
        added = ((edges.upper - edges.lower).to_numpy() / (2 * Z_95)) ** 2 * np.maximum(factor**2 - 1, 0)
        shrunk = np.clip(weight * gain / (1 + added / _TYPICAL_WEIGHT**2), -0.99, 0.99)
        centre = np.where(is_correlation & (gain > 1), shrunk, weight)
        limit = np.where(is_correlation, 1, np.inf)
        lower, upper = (centre + (edges[end].to_numpy() - weight) * factor for end in ("lower", "upper"))
        least = np.where(unsigned[source] | unsigned[target], 0, -limit)
        return edges.assign(weight=centre, lower=lower.clip(least, limit), upper=upper.clip(-limit, limit))

    found.edges = corrected(found.edges)
    found.rules = {name: corrected(edges) for name, edges in found.rules.items()}
    if found.precision is not None and found.edges.lower.notna().any():
        found.precision = sparse_precision(found.edges, found.precision.diagonal())


def _related_rows(found: Estimate, table: Table) -> list[str]:
    """In a tall table, a multitude of slight edges inflates the tests. A wide one is too short for that."""
    inflation = found.tables.get("nodes", pd.DataFrame()).get("inflation")
    if inflation is None or table.p < max(table.n / 4, _WIDE) or not inflation.median() > MISFIT:
        return []
    return [
        "Unrelated columns are more correlated than chance explains. If some rows belong together, as "
        "samples of one person or one litter do, name the column that says so in --subject."
    ]


def _judge_fit(found: Estimate, misfits: list[str]) -> None:
    """Probabilities are called calibrated only here, where it is known whether the model fits."""
    if misfits:
        found.warnings[:0] = [f"The model does not fit, so many edges may be false. {why}" for why in misfits]
        found.misfit, found.info["misfits"] = True, misfits
    if "calibrated" in found.info:
        found.info["calibrated"] = found.info["calibrated"] and not misfits
        kind = "calibrated" if found.info["calibrated"] else "the quasi-posterior's own, with no calibration"
        found.notes.append(f"Probabilities {'only rank the edges' if misfits else f'are {kind}'}.")


def annotate(found: Estimate, table: Table, account: Account, directed: bool) -> None:
    found.notes[:0] = account.notes
    found.warnings[:0] = account.warnings
    _judge_fit(found, account.misfits or _related_rows(found, table))
    names = dict.fromkeys([*table.names, *account.treatments])  # and those that were left out
    if treated := [name for name in names if name in account.treatments or name in account.missing]:
        found.tables["preparation"] = pd.DataFrame(
            {
                "name": treated,
                "treatment": ["; ".join(account.treatments.get(name, ())) for name in treated],
                "gaps": [account.missing.get(name, 0.0) for name in treated],
            }
        )
    if account.factors:
        found.tables["factors"] = pd.DataFrame(account.factors)
    add_loadings(found, table, account)
    if account.information:
        _allow_for_information(found, table, account, directed)
