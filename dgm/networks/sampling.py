"""Forward sampling: each node after its parents, for many rows at once."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dgm.kernels.jit import jitable, kernel
from dgm.kernels.vectormath import SPLITMIX_STEP, splitmix
from dgm.networks.network import Evidence, Network
from dgm.networks.nodes import Discrete, Node

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 2**31  # the number of values that a uniform draw can take
BLOCK = 1024  # draws at a time, which stay in the cache
FEW_STATES = 12  # up to here, comparing with every bound is quicker than bisection


@kernel
def _append_digit(rows: np.ndarray, codes: np.ndarray, base: int) -> None:
    for i in range(len(rows)):
        rows[i] = rows[i] * base + codes[i]


@jitable()
def _fill_uniform(words: np.ndarray, key: np.uint64, start: int) -> None:
    """Two draws in each word, by SplitMix64.

    A word depends on its number alone, so the loop vectorises, which NumPy's generators cannot.
    """
    for i in range(len(words)):
        words[i] = splitmix(key + np.uint64(start + i) * SPLITMIX_STEP) & np.uint64(0x7FFFFFFF7FFFFFFF)


@kernel
def _draw(bounds: np.ndarray, all_rows: np.ndarray, key: np.uint64, all_codes: np.ndarray) -> None:
    """Each code counts the cumulative `bounds[:, row]` that a uniform draw reaches. None reaches the last."""
    words, gathered = np.empty(BLOCK // 2, np.uint64), np.empty(BLOCK, np.uint32)
    draws = words.view(np.uint32)
    for start in range(0, len(all_rows), BLOCK):
        rows, codes = all_rows[start : start + BLOCK], all_codes[start : start + BLOCK]
        _fill_uniform(words, key, start // 2)
        if len(bounds) <= FEW_STATES:
            for state in range(len(bounds) - 1):
                bound = bounds[state]
                for i in range(len(rows)):
                    gathered[i] = bound[rows[i]]
                for i in range(len(rows)):
                    codes[i] += draws[i] >= gathered[i]
            continue
        for i in range(len(rows)):
            low, left = 0, len(bounds)
            while left > 1:
                low += left // 2 * (draws[i] >= bounds[low + left // 2 - 1, rows[i]])
                left -= left // 2
            codes[i] = low


def code_type(node: Discrete) -> type:
    return np.int8 if len(node.states) < 127 else np.int32  # pandas keeps int8 codes without a copy


def table_rows(
    network: Network, node: Node, columns: Mapping[str, np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """Fill `rows` with each observation's configuration of the discrete parents, as a flat number."""
    rows.fill(0)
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
    log_weights, rows = np.zeros(n), np.empty(n, np.uint32)
    keys = rng.integers(2**64, size=len(names), dtype=np.uint64)
    zeros = np.zeros((len(names), n), np.int8)  # one allocation takes fewer page faults than many
    for name, key, codes in zip(names, keys, zeros, strict=True):
        node = network.nodes[name]
        table_rows(network, node, columns, rows)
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
            bounds = np.rint(cumulative / cumulative[-1] * DRAWS).astype(np.uint32, order="C")
            columns[name] = codes.astype(code_type(node), copy=False)
            _draw(bounds, rows, key, columns[name])
        else:
            columns[name] = node.mean(rows, columns) + node.sd.ravel()[rows] * rng.standard_normal(n)
    return columns, log_weights


def sample(network: Network, n: int, seed: int) -> "pd.DataFrame":
    import pandas as pd

    columns: dict[str, Any] = forward(network, network.order, {}, n, np.random.default_rng(seed))[0]
    types: dict[str, pd.CategoricalDtype] = {}  # by repr, since (0, 1) == (False, True)
    for name, node in network.nodes.items():
        if isinstance(node, Discrete):
            if (states := repr(node.states)) not in types:
                types[states] = pd.CategoricalDtype(list(node.states))
            columns[name] = pd.Categorical.from_codes(columns[name], dtype=types[states], validate=False)
        else:
            columns[name] = node.to_values(columns[name])
    return pd.DataFrame({name: columns[name] for name in network.names}, copy=False)
