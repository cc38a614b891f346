"""The unit of work: one chain for a block of nodes of one family."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.unit import Unit
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.chain import EnvelopeChains, empty_tally
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.design import compact_design, observed_design
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.envelope import Target
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.kernel import MOVES, Totals
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.tuning import burn_in
from dgm.methods.nodewise.quasi_bayes.prior import CERTAIN, Prior, coupling_units
from dgm.model.dataset import Dataset
from dgm.model.families import FAMILIES
from dgm.model.families.family import Family
from dgm.model.regressors import COVARIATE_SCALE

BATCH = 50  # iterations between checkpoints, and in a batch mean
SCATTERED_MEMBERS = 5
TRACE_COLUMNS = ("node", "chain", "iteration", "neighbour", "inclusion", "coefficient")


@dataclass(frozen=True)
class EnvelopePlan:
    prior: Prior
    gamma0: float
    rho: dict[str, float]  # by family
    batches: int
    traced: tuple[int, ...] = ()


class EnvelopeTask(NamedTuple):
    nodes: np.ndarray
    chain: int
    sigma: np.ndarray  # the nodes' conditional standard deviations
    start: sparse.csr_array | None  # coefficients on standardised columns; None scatters them at random


def slab_units(table: Table, family: Family) -> np.ndarray:
    """Each column's standard deviation on the scale for which rho is stated."""
    return np.ones(table.p) if family.conjugate else table.cached(coupling_units)


def _target(dataset: Dataset, family: Family, plan: EnvelopePlan) -> Target:
    table, design = dataset.table, dataset.cached(compact_design if family.conjugate else observed_design)
    gamma, rho = (
        plan.gamma0 / (family.curvature * design.norm),
        plan.rho[family.name] / slab_units(table, family),
    )
    rho = np.append(rho, np.full(len(design.columns) - table.p - 1, 1 / COVARIATE_SCALE))
    offset = np.log(np.sqrt(2 * np.pi * gamma) * rho / 2)
    return Target(design.columns, np.append(rho, 0), np.append(offset, 0), gamma)


def _log_odds(table: Table, family: Family, prior: Prior, nodes: np.ndarray, width: int) -> np.ndarray:
    odds = prior.odds(nodes[:, None], np.arange(table.p))
    odds[odds >= CERTAIN] = np.inf
    odds[:, table.cached(moments).sd == 0] = 0
    odds[np.arange(len(nodes)), nodes] = 0
    # A Gaussian node's intercept integrates out when the columns are centred.
    fixed = np.full((len(nodes), width - table.p), 0 if family.conjugate else np.inf)
    with np.errstate(divide="ignore"):
        return np.log(np.column_stack([odds, fixed]))


def _start(
    dataset: Dataset, plan: EnvelopePlan, task: EnvelopeTask, rng: np.random.Generator
) -> EnvelopeChains:
    """For a Gaussian node the response and theta are divided by sigma, so that every node has the same L."""
    table, nodes = dataset.table, task.nodes
    family = FAMILIES[table.kinds[nodes[0]]]
    target = _target(dataset, family, plan)
    theta = np.zeros((len(nodes), len(target.columns)))
    if task.start is None:
        picks = rng.integers(table.p, size=(len(nodes), SCATTERED_MEMBERS))
        np.put_along_axis(theta, picks, rng.laplace(size=picks.shape) / target.rho[picks], axis=1)
    else:
        theta[:, : table.p] = task.start.toarray() / task.sigma[:, None]
    if family.conjugate:
        response = target.columns[nodes] / task.sigma[:, None]
    else:
        response = np.concatenate([block[:, nodes] for _, block in dataset.nodes.batches()]).T.copy()
        theta[:, -1] = family.link(response.mean(axis=1))
    return EnvelopeChains(
        family, target, response, _log_odds(table, family, plan.prior, nodes, theta.shape[1]), theta
    )


def _misfit(chains: EnvelopeChains, totals: Arrays, n: int, iterations: int) -> np.ndarray:
    """A Gaussian node's residual variance at the posterior mean, over the sigma^2 that it assumed."""
    if not chains.family.conjugate:
        return np.ones(len(totals["sums"]))
    residual = chains.block.response - totals["sums"] / iterations @ chains.target.columns
    return (residual**2).sum(axis=1) / np.maximum(n - 1 - totals["visits"].sum(axis=1) / iterations, 1)


def _spreads(columns: np.ndarray, nodes: np.ndarray, likely: np.ndarray, n: int) -> np.ndarray:
    """Per node, each column's variance given the rest of the node and its likely neighbours."""
    spreads = np.empty(likely.shape)
    for spread, node, flags in zip(spreads, nodes, likely, strict=True):
        given = np.append(np.flatnonzero(flags), node)
        cross = (columns[given] @ columns.T).astype(float) / (n - 1)
        inverse = np.linalg.inv(cross[:, given] + 1e-5 * np.eye(len(given)))
        spread[:] = 1 - np.einsum("ik,ik->k", cross, inverse @ cross)
        spread[given] = 1 / inverse.diagonal()
    return np.maximum(spreads, 1e-5)


def _trace_rows(plan: EnvelopePlan, task: EnvelopeTask, tally: Totals, iteration: int) -> np.ndarray:
    """Rows of TRACE_COLUMNS for one batch."""
    row, k = np.nonzero(tally.visits[:, : plan.prior.p] * np.isin(task.nodes, plan.traced)[:, None])
    visits, coefficients = tally.visits[row, k], tally.sums[row, k] * task.sigma[row]
    cells = (task.nodes[row], task.chain, iteration, k, visits / BATCH, coefficients / visits)
    return np.column_stack(np.broadcast_arrays(*cells))


def run_chain(plan: EnvelopePlan, unit: Unit, task: EnvelopeTask) -> Arrays:
    """Sums over the iterations after the burn-in, for each node and each pair that the chain visited."""
    key = ("moreau-yosida", task.nodes[0], task.chain)
    rng = unit.rng(*key)
    chains = _start(unit.dataset, plan, task, rng)
    totals = empty_tally(*chains.block.theta.shape)._asdict()
    totals["batch_squares"] = np.zeros_like(totals["sums"])
    done, trace = 0, np.empty((0, len(TRACE_COLUMNS)))
    saved = unit.restore()
    if saved is not None and saved["done"] <= plan.batches:
        done, trace = int(saved["done"]), saved["trace"]
        for name, array in (chains.state | totals).items():
            array[...] = saved[name]
    else:
        burn_in(chains, rng)
    is_traced = np.isin(task.nodes, plan.traced).any()
    for batch in range(done + 1, plan.batches + 1):
        tally = chains.advance(unit.rng(*key, batch), BATCH)
        for name, array in tally._asdict().items():
            totals[name] += array
        totals["batch_squares"] += tally.sums**2
        if is_traced:
            trace = np.concatenate([trace, _trace_rows(plan, task, tally, batch * BATCH)])
        unit.checkpoint(chains.state | totals | {"done": batch, "trace": trace}, final=batch == plan.batches)

    n, p = unit.table.n, unit.table.p
    iterations, visits = plan.batches * BATCH, totals["visits"][:, :p]
    linear = (
        chains.target.columns
        if unit.dataset.residuals is None
        else unit.dataset.cached(compact_design).columns
    )
    spreads = _spreads(linear[:p], task.nodes, visits > iterations / 2, n)
    row, k = np.nonzero(visits)
    return {
        "pairs/node": task.nodes[row],
        "pairs/neighbour": k,
        **{f"pairs/{name}": totals[name][row, k] for name in ("visits", "sums", "squares", "batch_squares")},
        "pairs/spreads": (visits * spreads)[row, k],
        "nodes/node": task.nodes,
        "nodes/residual": spreads[np.arange(len(spreads)), task.nodes],
        "nodes/misfit": _misfit(chains, totals, n, iterations),
        **{
            f"nodes/{name}_{move}": totals[name][:, i]
            for name in ("tried", "accepted")
            for i, move in enumerate(MOVES)
        },
        **{f"trace/{name}": column for name, column in zip(TRACE_COLUMNS, trace.T, strict=True)},
        "gamma": np.array(chains.target.gamma),
    }
