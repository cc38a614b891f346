"""A network's parameters as a table, with equal-tailed credible intervals."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, chdtri, ndtri, stdtrit

from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Discrete, Gaussian, Logistic, Node, Ordinal, condition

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


def _offset_names(network: Factorisation, node: Gaussian | Logistic | Ordinal) -> list[str]:
    return [f"{name}={state}" for name in node.offsets for state in network.discrete[name].states]


def _log_odds(network: Factorisation, node: Logistic | Ordinal, tails: np.ndarray) -> Terms:
    """Normal intervals, from the curvature at the posterior's mode."""
    names = [*node.coefficients, *_offset_names(network, node)]
    if isinstance(node, Ordinal):
        names[:0] = (f"(threshold {low}|{high})" for low, high in pairwise(node.states))
    elif len(node.states) == 2:
        names.insert(0, "(intercept)")
    else:
        names = [f"{state}: {name}" for name in ("(intercept)", *names) for state in node.states[1:]]
    errors = np.nan if node.errors is None else node.errors
    return (
        names,
        node.estimates[None],
        node.estimates + ndtri(tails) * errors,
        np.array([np.nan if node.rows is None else node.rows.sum()]),
    )


def _regression(network: Factorisation, node: Gaussian, tails: np.ndarray) -> Terms:
    """Under the prior 1 / variance, coefficients follow t, and the variance an inverse chi-square."""
    names = ["(intercept)", *node.coefficients, *_offset_names(network, node), "(sd)"]
    numbers = node.intercept, *node.coefficients.values(), *chain(*node.offsets.values()), node.sd
    estimates = np.column_stack([x.ravel() for x in np.broadcast_arrays(*numbers)])
    if node.errors is None:
        return names, estimates, np.full((2, *estimates.shape), np.nan), np.full(len(estimates), np.nan)
    df = node.freedom.reshape(-1, 1)
    slopes = estimates[:, :-1] + stdtrit(df, tails) * node.errors.reshape(len(estimates), -1)
    sds = estimates[:, -1:] * np.sqrt(df / chdtri(df, tails))
    return names, estimates, np.dstack([slopes, sds]), df.ravel() + len(names) - len(node.offsets) - 1


def _is_scored(network: Factorisation, node: Node, parent: str) -> bool:
    """Whether a continuous parent's coefficient is for anything but one unit of its values."""
    if parent not in node.curves:
        return network.gaussian[parent].knots is not None
    columns, heights = node.curves[parent].T
    return not np.allclose(network.gaussian[parent].to_values(columns), heights)


def parameter_table(network: Factorisation, names: Sequence[str], level: float) -> pd.DataFrame:
    tails = np.reshape([1 - level, 1 + level], (2, 1, 1)) / 2
    scored = {name for name, node in network.gaussian.items() if node.knots is not None}
    records = []
    for name in names:
        node = network.nodes[name]
        if isinstance(node, Discrete):
            by, (terms, estimates, bounds, rows) = node.parents, _probabilities(node, tails)
        elif isinstance(node, Gaussian):
            by, (terms, estimates, bounds, rows) = node.by, _regression(network, node, tails)
        else:
            by, (terms, estimates, bounds, rows) = (), _log_odds(network, node, tails)
        parents = [network.discrete[parent] for parent in by]
        for i, states in enumerate(np.ndindex(*(len(parent.states) for parent in parents))):
            for term, *figures in zip(terms, estimates[i], *bounds[:, i], strict=True):
                in_scores = name in scored or (term in node.coefficients and _is_scored(network, node, term))
                records.append((name, condition(parents, states), term, *figures, rows[i], in_scores))
    columns = ["variable", "given", "term", "estimate", "lower", "upper", "rows", "in_scores"]
    return pd.DataFrame(records, columns=columns)
