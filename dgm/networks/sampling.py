"""Forward sampling: each node after its parents, for many rows at once."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dgm.jit import kernel
from dgm.networks.network import Evidence, Network
from dgm.networks.nodes import Discrete, Node

if TYPE_CHECKING:
    import pandas as pd

FEW_STATES = 12  # up to here, comparing with every bound is quicker than bisection


@kernel
def _append_digit(rows: np.ndarray, codes: np.ndarray, base: int) -> None:
    for i in range(len(rows)):
        rows[i] = rows[i] * base + codes[i]


@kernel
def _invert(cumulative: np.ndarray, rows: np.ndarray, uniform: np.ndarray, codes: np.ndarray) -> None:
    """`codes` counts the bounds, in column `rows[i]` of `cumulative`, that `uniform[i]` has reached."""
    if len(cumulative) <= FEW_STATES:
        for state in range(len(cumulative) - 1):
            bounds = cumulative[state]
            for i in range(len(rows)):
                codes[i] += uniform[i] >= bounds[rows[i]]
        return
    for i in range(len(rows)):
        low, high = 0, len(cumulative) - 1
        while low < high:
            middle = (low + high) // 2
            if uniform[i] >= cumulative[middle, rows[i]]:
                low = middle + 1
            else:
                high = middle
        codes[i] = low


def code_type(node: Discrete) -> type:
    return np.int8 if len(node.states) < 127 else np.int32  # pandas keeps int8 codes without a copy


def table_rows(network: Network, node: Node, columns: Mapping[str, np.ndarray], n: int) -> np.ndarray:
    """For each of n observations, the flat number of the configuration of the node's discrete parents."""
    rows = np.zeros(n, np.uint32)
    for parent in network.discrete_parents(node):
        _append_digit(rows, columns[parent.name], len(parent.states))
    return rows


def log_factor(node: Node, rows: np.ndarray, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """The log of the node's probability, or its score's density, given its parents."""
    if not isinstance(node, Discrete):
        return node.log_density(rows, columns)
    with np.errstate(divide="ignore"):
        return np.log(node.table.reshape(-1, len(node.states))[rows, columns[node.name]])


def forward(
    network: Network, names: Sequence[str], evidence: Evidence, n: int, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Codes or scores for `names`, which are in order, and the rows' log weights. Evidence is held fixed."""
    columns: dict[str, np.ndarray] = {}
    log_weights, uniform = np.zeros(n), np.empty(n)
    for name in names:
        node = network.nodes[name]
        rows = table_rows(network, node, columns, n)
        if name in evidence:
            if isinstance(node, Discrete):
                columns[name] = np.full(n, evidence[name], code_type(node))
            else:
                columns[name] = np.full(n, node.to_scores(evidence[name]))
                log_weights += node.log_jacobian(evidence[name])
            log_weights += log_factor(node, rows, columns)
        elif isinstance(node, Discrete):
            cumulative = node.table.reshape(-1, len(node.states)).T.cumsum(axis=0)
            # Ending on exactly 1 keeps rounding from ever drawing a last state of probability 0.
            cumulative = np.ascontiguousarray(cumulative / cumulative[-1])
            columns[name] = np.zeros(n, code_type(node))
            _invert(cumulative, rows, rng.random(out=uniform), columns[name])
        else:
            columns[name] = node.mean(rows, columns) + node.sd.ravel()[rows] * rng.standard_normal(n)
    return columns, log_weights


def generator(seed: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(seed))  # the quickest of NumPy's, and half the cost of a draw


def sample(network: Network, n: int, seed: int) -> "pd.DataFrame":
    import pandas as pd

    columns: dict[str, Any] = forward(network, network.order, {}, n, generator(seed))[0]
    types: dict[str, pd.CategoricalDtype] = {}  # by repr, since (0, 1) == (False, True)
    for name, node in network.nodes.items():
        if isinstance(node, Discrete):
            if (states := repr(node.states)) not in types:
                types[states] = pd.CategoricalDtype(list(node.states))
            columns[name] = pd.Categorical.from_codes(columns[name], dtype=types[states], validate=False)
        else:
            columns[name] = node.to_values(columns[name])
    return pd.DataFrame({name: columns[name] for name in network.names}, copy=False)
