"""The collapsed sampler's units: blocks of nodes."""

from functools import partial

import numpy as np

from dgm.data.correlations import DENSE_COLUMNS, correlation_bytes
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.methods.nodewise.quasi_bayes.collapsed.candidates import NEWCOMERS, ROW_CELLS
from dgm.methods.nodewise.quasi_bayes.collapsed.nodes import NodeSampler
from dgm.methods.nodewise.quasi_bayes.collapsed.screen import BLOCK, Screen, find_screen
from dgm.methods.nodewise.quasi_bayes.inflation import believed
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import Neighbourhoods, gather, stacked, trace_tables
from dgm.methods.nodewise.quasi_bayes.options import QuasiBayesOptions
from dgm.methods.nodewise.quasi_bayes.prior import Prior
from dgm.model.families import varying_nodes

CHAINS = 2
_RETRIES = 2
_SPARSE_DEGREE = 5  # the mean number of neighbours beyond which steps grow dear
_GRAM_CELLS = 2**23  # among the candidates of a block's nodes


def _candidates(p: int, q: float) -> int:
    """How many candidates to expect of a node with twice the mean number of neighbours."""
    return min(p, 1 + NEWCOMERS + int(2 * q * p))


def _block_size(p: int, q: float, quick: bool = True) -> int:
    """Computing correlations on demand is only efficient for many nodes at once, and so are `quick` nodes."""
    blocks = 4 if quick and q * p < _SPARSE_DEGREE else 16
    size = BLOCK if p > DENSE_COLUMNS else int(np.clip(p // blocks, 8, 1_024 // blocks))
    return int(np.clip(_GRAM_CELLS // _candidates(p, q) ** 2, 1, size))


def require_memory(job: Job, q: float = 0, chains: int = CHAINS) -> None:
    """For a graph in which a share q of the pairs are edges."""
    table, width = job.table, _candidates(job.table.p, q)
    rows = table.n * (table.kinds != "continuous").any()
    shared = correlation_bytes(table) + 4 * rows * table.p + 100 * width * table.p
    chain_cells = _block_size(table.p, q) * width * (2 * width + 24 * chains)
    per_unit = 8 * (min(ROW_CELLS, 1_000 * table.p) + chain_cells + 2 * width * rows)
    job.require_memory(f"quasi-bayes on {table.n:,} rows of {table.p:,} columns", shared, per_unit)


def _effort(sampler: NodeSampler) -> np.ndarray:
    """How many times the usual work each node can afford. A small, sparse table is quick at any precision."""
    table, lengths = sampler.table, sampler.chains.lengths
    sparseness = min(_SPARSE_DEGREE / (sampler.prior.q * sampler.prior.choices), 1)
    return np.clip(1_000 / table.p * np.minimum(80 / lengths, 1) * sparseness**2, 1, 10)


def _settled(
    unit: Unit, prior: Prior, screen: Screen | None, nodes: np.ndarray, chains: int
) -> list[tuple[NodeSampler, np.ndarray]]:
    """Finished samplers, each with a mask of the nodes that it has the last word on."""
    samplers, starts = [], np.full((len(nodes), 1), -1)
    for retry in range(_RETRIES + 1):
        sampler = NodeSampler(unit, prior, nodes, starts, chains, screen)
        sampler.chains.settle(_effort(sampler))
        # A scan is linear, so it has nothing new to tell any other node.
        again = sampler.strayed() & (retry < _RETRIES and prior.floor > 0 and sampler.family.conjugate)
        samplers.append((sampler, ~again))
        if not again.any():
            break
        nodes, starts = nodes[again], sampler.likely()[again]
    return samplers


def _lengthened(
    unit: Unit, prior: Prior, screen: Screen | None, nodes: np.ndarray, chains: int, iterations: int
) -> NodeSampler:
    """Chains of a set length. Their candidates do not depend on it, so a longer run can continue them."""
    likely: dict[int, np.ndarray] = {}
    for sampler, _ in _settled(unit, prior, screen, nodes, CHAINS):
        likely.update(zip(sampler.nodes, sampler.likely(), strict=True))
    starts = np.full((len(nodes), max(map(len, likely.values()))), -1)
    for row, node in zip(starts, nodes, strict=True):
        row[: len(likely[node])] = likely[node]
    sampler = NodeSampler(unit, prior, nodes, starts, chains, screen)
    sampler.chains.run_for(iterations, unit, sampler.found.sets)
    return sampler


def _sample_block(
    prior: Prior,
    screen: Screen | None,
    chains: int,
    iterations: int | None,
    traced: np.ndarray,
    unit: Unit,
    nodes: np.ndarray,
) -> Arrays:
    if iterations:
        sampler = _lengthened(unit, prior, screen, nodes, chains, iterations)
        return sampler.summary() | sampler.trace(np.isin(nodes, traced))
    return stacked(
        [
            sampler.summary(final) | sampler.trace(final & np.isin(sampler.nodes, traced))
            for sampler, final in _settled(unit, prior, screen, nodes, chains)
        ]
    )


def sample(job: Job, options: QuasiBayesOptions, prior: Prior, traced: np.ndarray) -> Neighbourhoods:
    table, chains = job.table, options.chains or CHAINS
    q = prior.q * (prior.choices / table.p) if options.u is None else 0  # a fixed q says nothing of the data
    require_memory(job, q, chains)
    size = _block_size(table.p, q, quick=bool((table.kinds == "continuous").all()))
    if options.iterations:
        size = min(size, max(table.p // 60, 4))  # long chains: enough units to fill a cluster
    groups = varying_nodes(table, job.knowledge.targets)
    tasks = [nodes[i : i + size] for nodes in groups for i in range(0, len(nodes), size)]
    parts = job.map(
        "nodes" if options.iterations is None else "chains",
        partial(_sample_block, prior, find_screen(job, prior), chains, options.iterations, traced),
        tasks,
        stamp=f"{chains}x{options.iterations or 'auto'}",
        last=True,
    )
    nodes = gather(parts, "nodes").set_index("node")
    nodes["inflation"] = believed(nodes.pop("least_inflation").to_numpy(), nodes.inflation.to_numpy())
    settled = nodes.pop("settled").reindex(range(table.p), fill_value=True)
    constant = dict.fromkeys(("dispersion", "residual", "inflation"), 1.0)
    constant |= dict.fromkeys(("expected_degree", "iterations", "mc_error"), 0.0)
    nodes = nodes.reindex(range(table.p)).fillna(constant).astype({"iterations": int}).assign(settled=settled)
    tables = trace_tables(parts, table)
    return Neighbourhoods(gather(parts, "pairs"), nodes, prior.floor, tables, {"chains": chains})
