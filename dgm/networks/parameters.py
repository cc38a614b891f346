"""A network's parameters as a table, with equal-tailed credible intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, chdtri, stdtrit

from dgm.networks.network import Network
from dgm.networks.nodes import Discrete, Gaussian, condition

Terms = tuple[Sequence[Any], np.ndarray, np.ndarray, np.ndarray]  # names, estimates, bounds, rows behind them


def _probabilities(node: Discrete, tails: np.ndarray) -> Terms:
    """Under a Dirichlet posterior each probability has a Beta distribution."""
    table = node.table.reshape(-1, len(node.states))
    rows = np.full(len(table), np.nan) if node.rows is None else node.rows.ravel()
    weight = (rows + node.prior_rows)[:, None]
    if not node.prior_rows:
        return node.states, np.where(weight == 0, np.nan, table), np.full((2, *table.shape), np.nan), rows
    # Summing the other cells keeps the digits that 1 - table would lose.
    rest = np.where(table > 0.5, np.where(table > 0.5, 0, table).sum(axis=1, keepdims=True), 1 - table)
    return node.states, table, np.where(rest > 0, betaincinv(weight * table, weight * rest, tails), 1), rows


def _regression(node: Gaussian, tails: np.ndarray) -> Terms:
    """Under the prior 1 / variance, coefficients follow t, and the variance an inverse chi-square."""
    names = ["(intercept)", *node.coefficients, "(sd)"]
    estimates = np.column_stack([x.ravel() for x in (node.intercept, *node.coefficients.values(), node.sd)])
    if node.errors is None:
        return names, estimates, np.full((2, *estimates.shape), np.nan), np.full(len(estimates), np.nan)
    freedom = node.freedom.reshape(-1, 1)
    slopes = estimates[:, :-1] + stdtrit(freedom, tails) * node.errors.reshape(len(estimates), -1)
    sds = estimates[:, -1:] * np.sqrt(freedom / chdtri(freedom, tails))
    return names, estimates, np.dstack([slopes, sds]), freedom.ravel() + len(names) - 1


def parameter_table(network: Network, names: Sequence[str], level: float) -> pd.DataFrame:
    tails = np.reshape([1 - level, 1 + level], (2, 1, 1)) / 2
    scored = {name for name, node in network.gaussian.items() if node.knots is not None}
    records = []
    for name in names:
        node = network.nodes[name]
        by = network.discrete_parents(node)
        terms, estimates, bounds, rows = (
            _probabilities(node, tails) if isinstance(node, Discrete) else _regression(node, tails)
        )
        for i, states in enumerate(np.ndindex(*(len(parent.states) for parent in by))):
            for term, *figures in zip(terms, estimates[i], *bounds[:, i], strict=True):
                in_scores = name in scored or (name in network.gaussian and term in scored)
                records.append((name, condition(by, states), term, *figures, rows[i], in_scores))
    columns = ["variable", "given", "term", "estimate", "lower", "upper", "rows", "in_scores"]
    return pd.DataFrame(records, columns=columns)
