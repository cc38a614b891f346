"""A user's rows, matched to a network's variables and states: their log-likelihood, or a table to fit."""

from typing import Any

import numpy as np
import pandas as pd

from dgm.data.table import Column, Table
from dgm.errors import InputError, listing
from dgm.networks.network import Network
from dgm.networks.nodes import Discrete, Node
from dgm.networks.sampling import code_type, log_factor, table_rows


def _cells(node: Node, column: pd.Series) -> np.ndarray:
    """Positions among the states, or values, with NaN for a gap."""
    if isinstance(node, Discrete):
        codes, labels = pd.factorize(column)
        return np.array([*map(node.position, labels), np.nan])[codes]
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(values) & column.notna().to_numpy()).any():
        raise InputError(f"{node.name!r} is continuous, but its column holds {listing(column[bad], 3)}.")
    return values


def _columns(network: Network, data: Any) -> dict[str, np.ndarray]:
    if not isinstance(data, pd.DataFrame):
        raise InputError("The data must be a DataFrame, with a column for each variable.")
    data = data.rename(columns=str)
    counts = data.columns.value_counts()
    if unclear := [name for name in network.names if counts.get(name) != 1]:
        raise InputError(f"The data need exactly one column for each of {listing(unclear)}.")
    return {name: _cells(node, data[name]) for name, node in network.nodes.items()}


def as_table(network: Network, data: Any) -> Table:
    cells, columns = _columns(network, data), []
    for name, node in network.nodes.items():
        if isinstance(node, Discrete):
            columns.append(Column(name, "nominal", tuple(node.states)))
        else:
            columns.append(Column(name, knots=() if node.knots is None else tuple(map(tuple, node.knots))))
            cells[name] = node.to_scores(cells[name])
    return Table(np.array(list(cells.values())).T, tuple(columns))


def row_log_likelihoods(network: Network, data: Any) -> np.ndarray:
    cells = _columns(network, data)
    columns = {name: np.nan_to_num(cells[name]).astype(code_type(n)) for name, n in network.discrete.items()}
    columns |= {name: node.to_scores(cells[name]) for name, node in network.gaussian.items()}
    logs, gaps, rows = (np.zeros(len(data), kind) for kind in (float, bool, np.uint32))
    for name, node in network.nodes.items():
        logs += log_factor(node, table_rows(network, node, columns, rows), columns)
        logs += 0 if isinstance(node, Discrete) else node.log_jacobian(cells[name])
        gaps |= np.isnan(cells[name])
    for row in np.flatnonzero(gaps):
        seen = {name: value for name, column in cells.items() if not np.isnan(value := column[row])}
        evidence = {name: int(value) if name in network.discrete else value for name, value in seen.items()}
        logs[row] = network.exact.log_probability(evidence)
    return logs
