"""Factors as findings: how much of the variance each carries, and what it moves."""

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.errors import listing
from dgm.model.categories import variables
from dgm.model.estimate import Estimate
from dgm.prepare.account import Account
from dgm.prepare.factors.breadth import FEWEST_MOVED
from dgm.prepare.factors.scores import signed

_NAMED, _LISTED = 3, 10  # factors in the summary, and columns in the table of factors
_COLUMNS_EACH = 10  # that a small table needs for each factor, or too many of its edges are false
MISFIT = 1.3  # an inflation that is too large to be a remainder of weak factors


def _of_variables(table: Table, loadings: np.ndarray) -> np.ndarray:
    """A category has the loadings of the level that the factors move most."""
    layout, sd, loadings = table.cached(variables), table.cached(moments).sd, loadings.copy()
    for levels in layout.categories():
        if sd[implied := levels[sd[levels].argmax()]]:  # it was left out; the levels sum to 1
            loadings[implied] = -sd[levels] @ loadings[levels] / sd[implied]
        loadings[levels[0]] = loadings[levels[np.sum(loadings[levels] ** 2, axis=1).argmax()]]
    return loadings[layout.starts[:-1]]


def _principal_axes(table: Table, loadings: np.ndarray) -> np.ndarray:
    """Any rotation of the factors fits alike. In this one, each carries as much variance as it can."""
    loadings = _of_variables(table, loadings)
    return signed(loadings @ np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1])


def _record(account: Account, table: Table, loadings: np.ndarray) -> str:
    """Fill in the table of factors, and return a clause on them."""
    shares, parts = np.mean(loadings**2, axis=0), []
    for number, (share, column) in enumerate(zip(shares.tolist(), loadings.T, strict=True), 1):
        sizes = np.abs(column)
        strongest = np.flatnonzero(sizes >= np.sort(sizes)[-_LISTED:][0])
        names = table.cached(variables).names[
            strongest[np.argsort(-sizes[strongest], kind="stable")][:_LISTED]
        ]
        account.factors.append({"factor": number, "variance": share, "strongest": ", ".join(names)})
        parts.append(f"factor {number} ({share:.0%}) is strongest in {listing(names[:3])}")
    if len(parts) == 1:
        return (
            f"1 hidden factor, which explains {shares[0]:.0%} of the variance and is strongest in "
            f"{listing(names[:3])}"
        )
    return (
        f"{len(parts)} hidden factors, which explain {shares.sum():.0%} of the variance: "
        f"{'; '.join(parts[:_NAMED])}"
    )


def warn(account: Account, table: Table, loadings: np.ndarray) -> None:
    account.warnings.append(
        f"Found {_record(account, table, _principal_axes(table, loadings))}. This method does not adjust for "
        "hidden factors, so many edges may only reflect them. Use --remove-factors auto, or name their "
        "causes, such as batch, in --covariates."
    )


def describe(account: Account, table: Table, loadings: np.ndarray, *, learned: bool) -> None:
    loadings = _principal_axes(table, loadings)
    account.notes.append(
        f"{'Found' if learned else 'Fitted'} {_record(account, table, loadings)}. The graph is adjusted for "
        "these factors; --remove-factors 0 turns that off."
    )
    columns = {f"factor_{number}": own for number, own in enumerate(loadings.T.round(5).tolist(), 1)}
    account.loadings = {"name": table.cached(variables).names.tolist()} | columns
    if len(loadings) <= FEWEST_MOVED and len(loadings) < _COLUMNS_EACH * (len(columns) + 0.5):
        account.misfits.append(
            "With so few columns for each hidden factor, the factors and the edges cannot be told apart "
            "well. If you know what the factors are, name them in --covariates."
        )


def record_inflation(account: Account, inflation: float) -> None:
    account.inflation = inflation
    if inflation > MISFIT:
        account.misfits.append(
            "After adjusting for the hidden factors, the columns are still more correlated than a sparse "
            "graph explains. Name known causes in --covariates, or check that the rows are independent."
        )


def add_loadings(estimate: Estimate, table: Table, account: Account) -> None:
    if account.loadings:
        loadings = pd.DataFrame(account.loadings).set_index("name")
        estimate.tables["loadings"] = loadings.reindex(table.names, fill_value=0.0).reset_index(names="name")
        estimate.info["factors"] = loadings.shape[1]
