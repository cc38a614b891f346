"""Forward sampling: each node after its parents, for many rows at once."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dgm.kernels.jit import jitable, kernel
from dgm.kernels.vectormath import SPLITMIX_STEP, splitmix
from dgm.networks.factorisation import Evidence, Factorisation
from dgm.networks.nodes import Categorical, Discrete, Gaussian

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 2**31  # the number of values that a uniform draw can take
BLOCK = 1024  # draws at a time, which stay in the cache
BATCH_CELLS = 2**24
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


def _code_type(node: Categorical) -> type:
    return np.int8 if len(node.states) < 127 else np.int32  # pandas keeps int8 codes without a copy


def forward(
    network: Factorisation, names: Sequence[str], evidence: Evidence, n: int, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Codes or scores for `names`, which are in order, and the rows' log weights.

    Evidence, which is one value or one for each row, is held fixed.
    """
    columns = {name: np.broadcast_to(value, n) for name, value in network.scores(evidence).items()}
    log_weights, rows = np.zeros(n), np.empty(n, np.uint32)
    keys = rng.integers(2**64, size=len(names), dtype=np.uint64)
    zeros = np.zeros((len(names), n), np.int8)  # one allocation takes fewer page faults than many
    for name, key, codes in zip(names, keys, zeros, strict=True):
        node = network.nodes[name]
        if name in evidence:
            log_weights += node.log_factor(columns)
            if isinstance(node, Gaussian):
                log_weights += node.log_jacobian(evidence[name])
            else:
                columns[name] = columns[name].astype(_code_type(node))
        elif isinstance(node, Gaussian):
            mean, _, sd = node.equation(columns)
            columns[name] = mean + sd * node.shaped(rng.standard_normal(n))
        else:
            if isinstance(node, Discrete):
                rows.fill(0)
                for parent in network.discrete_parents(node):
                    _append_digit(rows, columns[parent.name], len(parent.states))
                chances = node.table.reshape(-1, len(node.states))
            else:
                rows[:] = np.arange(n)
                chances = np.broadcast_to(node.chances(columns), (n, len(node.states)))
            cumulative = chances.T.cumsum(axis=0)
            # Ending on exactly 1 keeps rounding from ever drawing a last state of probability 0.
            bounds = np.rint(cumulative / cumulative[-1] * DRAWS).astype(np.uint32, order="C")
            columns[name] = codes.astype(_code_type(node), copy=False)
            _draw(bounds, rows, key, columns[name])
    return columns, log_weights


def batches(
    network: Factorisation, names: Sequence[str], evidence: Evidence, n: int, seed: int
) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
    """`forward` for any `names`, in bounded memory."""
    relevant, rng = network.ancestry([*names, *evidence]), np.random.default_rng(seed)
    step = max(1, BATCH_CELLS // (len(relevant) + 16))  # 16 for temporary arrays
    for start in range(0, n, step):
        with np.errstate(over="ignore"):
            columns, log_weights = forward(network, relevant, evidence, min(step, n - start), rng)
        yield {name: columns[name].copy() for name in names}, log_weights


def draw(
    network: Factorisation, names: Sequence[str], evidence: Evidence, n: int, seed: int
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The `batches`, end to end."""
    columns, log_weights = zip(*batches(network, names, evidence, n, seed), strict=True)
    return {name: np.concatenate([part[name] for part in columns]) for name in names}, np.hstack(log_weights)


def sample(network: Factorisation, n: int, seed: int) -> "pd.DataFrame":
    import pandas as pd

    columns: dict[str, Any] = forward(network, network.order, {}, n, np.random.default_rng(seed))[0]
    types: dict[str, pd.CategoricalDtype] = {}  # by repr, since (0, 1) == (False, True)
    for name, node in network.nodes.items():
        if isinstance(node, Categorical):
            if (states := repr(node.states)) not in types:
                types[states] = pd.CategoricalDtype(list(node.states))
            columns[name] = pd.Categorical.from_codes(columns[name], dtype=types[states], validate=False)
        else:
            columns[name] = node.to_values(columns[name])
    return pd.DataFrame({name: columns[name] for name in network.names}, copy=False)
