"""The collapsed sampler's units: blocks of nodes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from dgm.data.correlations import DENSE_COLUMNS, correlation_bytes
from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.methods.quasi_bayes.collapsed.candidates import ROW_CELLS, evidence_floor
from dgm.methods.quasi_bayes.collapsed.nodes import NodeSampler
from dgm.methods.quasi_bayes.neighbourhoods import Neighbourhoods
from dgm.methods.quasi_bayes.options import QuasiBayesOptions
from dgm.methods.quasi_bayes.prior import Prior

CHAINS = 2
_RETRIES = 2


def require_memory(job: Job) -> None:
    table = job.table
    rows = 4 * table.n * table.p if (table.kinds != "continuous").any() else 0
    shared = correlation_bytes(table) + rows + 6_000 * table.p
    per_unit = 8 * min(ROW_CELLS, 1_000 * table.p) + (2_000 * table.n if rows else 0)
    job.require_memory(f"quasi-bayes on {table.n:,} rows of {table.p:,} columns", shared, per_unit)


def varying_nodes(table: Table) -> list[np.ndarray]:
    """The columns that are not constant, by family."""
    varies = table.cached(moments).sd > 0
    return [np.flatnonzero(varies & (table.kinds == kind)) for kind in np.unique(table.kinds[varies])]


def gather(parts: Sequence[Arrays], table: str) -> pd.DataFrame:
    """Stack the arrays that units have prefixed with the name of a table."""
    parts = [{k.split("/")[1]: v for k, v in part.items() if k.startswith(f"{table}/")} for part in parts]
    parts = [part for part in parts if part]
    return pd.DataFrame(
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, copy=False
    )


def _settled(
    unit: Unit, prior: Prior, nodes: np.ndarray, chains: int
) -> list[tuple[NodeSampler, np.ndarray]]:
    """Finished samplers, each with a mask of the nodes that it has the last word on."""
    samplers, starts = [], np.full((len(nodes), 1), -1)
    effort = np.clip(1_000 / prior.p, 1, 10)  # a small table can afford more precision
    for retry in range(_RETRIES + 1):
        sampler = NodeSampler(unit, prior, nodes, starts, chains)
        sampler.chains.settle(effort if sampler.family.conjugate else 1)
        again = sampler.strayed() & (retry < _RETRIES) & (evidence_floor(prior.p) > 0)
        samplers.append((sampler, ~again))
        if not again.any():
            break
        nodes, starts = nodes[again], sampler.likely()[again]
    return samplers


def _lengthened(unit: Unit, prior: Prior, nodes: np.ndarray, chains: int, iterations: int) -> NodeSampler:
    """Chains of a set length. Their candidates do not depend on it, so a longer run can continue them."""
    likely: dict[int, np.ndarray] = {}
    for sampler, _ in _settled(unit, prior, nodes, CHAINS):
        likely.update(zip(sampler.nodes, sampler.likely(), strict=True))
    starts = np.full((len(nodes), max(map(len, likely.values()))), -1)
    for row, node in zip(starts, nodes, strict=True):
        row[: len(likely[node])] = likely[node]
    sampler = NodeSampler(unit, prior, nodes, starts, chains)
    sampler.chains.run_for(iterations, unit, sampler.found.sets)
    return sampler


def _sample_block(
    prior: Prior, chains: int, iterations: int | None, traced: np.ndarray, unit: Unit, nodes: np.ndarray
) -> Arrays:
    if iterations:
        samplers = [(_lengthened(unit, prior, nodes, chains, iterations), np.ones(len(nodes), bool))]
    else:
        samplers = _settled(unit, prior, nodes, chains)
    parts: dict[str, list[np.ndarray]] = {}
    for sampler, final in samplers:
        arrays, wanted = sampler.summary(), final & np.isin(sampler.nodes, traced)
        arrays |= sampler.trace(wanted) if wanted.any() else {}
        keep = {
            name.split("/")[0]: final[np.searchsorted(sampler.nodes, owners)]
            for name, owners in arrays.items()
            if name.endswith("/node")
        }
        for name, array in arrays.items():
            parts.setdefault(name, []).append(array[keep[name.split("/")[0]]])
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def sample(job: Job, options: QuasiBayesOptions, prior: Prior, traced: np.ndarray) -> Neighbourhoods:
    table, chains = job.table, options.chains or CHAINS
    # Computing correlations on demand is only efficient for many nodes at once.
    size = 256 if table.p > DENSE_COLUMNS else int(np.clip(table.p // 8, 16, 128))
    if options.iterations:
        size = min(size, max(table.p // 60, 4))  # long chains: enough units to fill a cluster
    tasks = [nodes[i : i + size] for nodes in varying_nodes(table) for i in range(0, len(nodes), size)]
    parts = job.map(
        "nodes" if options.iterations is None else "chains",
        partial(_sample_block, prior, chains, options.iterations, traced),
        tasks,
        stamp=f"{chains}x{options.iterations or 'auto'}",
    )
    nodes = gather(parts, "nodes").set_index("node")
    settled = nodes.pop("settled").reindex(range(table.p), fill_value=True)
    constant = {"dispersion": 1.0, "residual": 1.0, "expected_degree": 0.0, "iterations": 0, "mc_error": 0.0}
    nodes = nodes.reindex(range(table.p)).fillna(constant).astype({"iterations": int}).assign(settled=settled)
    tables = {}
    if any("trace/node" in part for part in parts):
        trace = gather(parts, "trace").sort_values(
            ["node", "neighbour", "chain", "iteration"], ignore_index=True
        )
        tables["trace"] = trace.assign(node=table.names[trace.node], neighbour=table.names[trace.neighbour])
    return Neighbourhoods(gather(parts, "pairs"), nodes, evidence_floor(table.p), tables, {"chains": chains})
