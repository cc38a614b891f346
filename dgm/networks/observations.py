"""A user's rows, matched to a network's variables and states: their log-likelihood, or a table to fit."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.table import Column, Table
from dgm.errors import DgmWarning, InputError, listing
from dgm.networks.factorisation import Factorisation
from dgm.networks.inference.answer import NoClosedForm, TooLarge
from dgm.networks.inference.engine import Engine
from dgm.networks.inference.weighting import weighted_log_probability
from dgm.networks.nodes import Gaussian, Node

SAMPLES = 2_000  # for a row whose missing cells cannot be integrated out exactly


def encode(node: Node, column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Positions among the states, or values, with NaN where missing; and the labels that are no state."""
    if isinstance(node, Gaussian):
        if column.dtype == float and not np.isinf(values := column.to_numpy()).any():
            return values, []
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        if (bad := ~np.isfinite(values) & column.notna().to_numpy()).any():
            raise InputError(f"{node.name!r} is continuous, but its column holds {listing(column[bad], 3)}.")
        return values, []
    if node.cuts is not None and column.dtype.kind == "f" and isinstance(node.states[0], str):
        values = column.to_numpy(float, na_value=np.nan)  # too many to look up one by one
        return np.where(np.isnan(values), np.nan, np.searchsorted(node.cuts, values)), []
    codes, labels = pd.factorize(column)
    positions = np.array([*map(node.find, labels), None], float)
    return positions[codes], list(labels[np.isnan(positions[:-1])])


def _columns(network: Factorisation, data: Any) -> dict[str, np.ndarray]:
    if not isinstance(data, pd.DataFrame):
        raise InputError("The data must be a DataFrame, with a column for each variable.")
    data, columns = data.rename(columns=str), {}
    counts = data.columns.value_counts()
    if unclear := [name for name in network.names if counts.get(name) != 1]:
        raise InputError(f"The data need exactly one column for each of {listing(unclear)}.")
    for name, node in network.nodes.items():
        columns[name], unseen = encode(node, data[name])
        if unseen:
            network.discrete[name].position(unseen[0])  # which refuses it
    return columns


def _column(node: Node) -> Column:
    if isinstance(node, Gaussian):
        return Column(node.name, knots=() if node.knots is None else tuple(map(tuple, node.knots)))
    cuts = () if node.cuts is None else node.cuts
    return Column(node.name, "nominal", tuple(node.states), tuple((cut, k) for k, cut in enumerate(cuts)))


def as_table(network: Factorisation, data: Any) -> Table:
    cells = network.scores(_columns(network, data))
    return Table(np.array(list(cells.values())).T, tuple(map(_column, network.nodes.values())))


def row_log_likelihoods(engine: Engine, data: Any) -> np.ndarray:
    network, errors = engine.network, []
    cells = _columns(network, data)
    codes = {name: np.nan_to_num(cells[name]).astype(np.intp) for name in network.discrete}
    columns, logs = network.scores(cells | codes), np.zeros(len(data))
    for node in network.nodes.values():
        logs += node.log_factor(columns)
    for name, node in network.gaussian.items():
        logs += node.log_jacobian(cells[name])
    for row in np.flatnonzero(np.any([np.isnan(column) for column in cells.values()], axis=0)):
        seen = {name: value for name, column in cells.items() if not np.isnan(value := column[row])}
        evidence = {name: int(value) if name in network.discrete else value for name, value in seen.items()}
        try:
            logs[row] = engine.exact.log_probability(evidence)
        except (NoClosedForm, TooLarge):
            logs[row], error = weighted_log_probability(network, evidence, SAMPLES)
            errors.append(error)
    if errors:
        message = (
            f"The missing cells of {len(errors):,} rows were integrated out by sampling. The largest "
            f"standard error of a row's log-likelihood is {np.fmax.reduce(errors):.2g}."
        )
        warnings.warn(message, DgmWarning, stacklevel=3)
    return logs
