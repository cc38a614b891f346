"""What a sampler learns about each node, before anything is symmetrised."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.engine.files import Arrays

UNSETTLED_ERROR = 0.05  # the Monte Carlo error of an inclusion probability


@dataclass
class Neighbourhoods:
    """Regressions on columns of variance 1. A Gaussian response has variance 1 too; any other is as stored.

    `pairs` has a row for each neighbour worth keeping:

        node, neighbour   column numbers
        inclusion         the quasi-posterior probability that the neighbour is in the node's regression
        coefficient       its posterior mean, given that it is in
        variance          its posterior variance, likewise
        z                 optional, for calibration: the evidence as a signed normal score
        conditional_variance   optional: the neighbour's, given the node and the node's other neighbours

    `nodes` has a row for every column, in order:

        dispersion        1 / E[1 / sigma^2] for a Gaussian node, 1 for any other
        iterations        per chain
        rhat              the largest among its neighbours; NaN with one chain
        settled           whether the chains can be trusted
        residual          optional: its variance given its neighbours, in a linear regression
        inflation         optional: the variance of its z with a column that is no neighbour

    Further columns of either are passed on to the user.
    """

    pairs: pd.DataFrame
    nodes: pd.DataFrame
    floor: float = 0.0  # a neighbour that is not listed has |z| below this
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # passed on to the estimate
    info: dict[str, Any] = field(default_factory=dict)  # likewise
    notes: list[str] = field(default_factory=list)  # likewise
    warnings: list[str] = field(default_factory=list)  # likewise


def stacked(parts: Sequence[Arrays], prefix: str = "") -> Arrays:
    """Join the arrays of the same name, among those that start with `prefix`, which is taken off."""
    names = dict.fromkeys(name for part in parts for name in part if name.startswith(prefix))
    return {
        name.removeprefix(prefix): np.concatenate([part[name] for part in parts if name in part])
        for name in names
    }


def gather(parts: Sequence[Arrays], table: str) -> pd.DataFrame:
    """One of the tables that units return as arrays named "table/column"."""
    return pd.DataFrame(stacked(parts, f"{table}/"), copy=False)


def trace_tables(parts: Sequence[Arrays], table: Table) -> dict[str, pd.DataFrame]:
    """The units' traces, in order and with names, if any were kept."""
    keys, trace = ["node", "neighbour", "chain", "iteration"], gather(parts, "trace")
    if trace.columns.empty:
        return {}
    trace = trace.astype(dict.fromkeys(keys, int)).sort_values(keys, ignore_index=True)
    return {"trace": trace.assign(node=table.names[trace.node], neighbour=table.names[trace.neighbour])}
