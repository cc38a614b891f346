"""The Moreau-Yosida sampler's rounds: a lasso fit, a pilot for the diagonal, and the chains."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job, blocks
from dgm.engine.unit import Unit
from dgm.errors import InputError
from dgm.methods.nodewise.lasso import nodes as lasso
from dgm.methods.nodewise.lasso.method import NODE_GAMMA
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.chain import SPARE_MEMBERS
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.messages import cautions, note
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.scores import normal_scores
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.summary import (
    acceptance,
    summarise_nodes,
    summarise_pairs,
)
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.tuning import BURN_IN
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.unit import BATCH, EnvelopePlan, EnvelopeTask, run_chain
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import Neighbourhoods, gather, trace_tables
from dgm.methods.nodewise.quasi_bayes.options import QuasiBayesOptions
from dgm.methods.nodewise.quasi_bayes.prior import Prior
from dgm.methods.penalised.regressions import NodeFits
from dgm.model.families import FAMILIES, varying_nodes
from dgm.model.knowledge import Knowledge

ITERATIONS, CHAINS, GAMMA0 = 2_000, 2, 0.25
PILOT_BATCHES = 2
BLOCK_NODES, BLOCK_CELLS = 50, 1_000_000
SMALLEST_SIGMA = 1e-3  # keeps the regression of a duplicated column finite


def _rho(table: Table, options: QuasiBayesOptions, prior: Prior) -> dict[str, float]:
    """By family. The learned rate gives the Laplace slab the mean |theta| of the pilot's normal one."""
    families = [FAMILIES[table.kinds[nodes[0]]] for nodes in varying_nodes(table)]
    if options.rho in (None, "learned"):
        return {
            f.name: np.sqrt(np.pi / 2) / (prior.slab if f.conjugate else prior.coupling) for f in families
        }
    rho = 24 * np.sqrt(table.n * np.log(table.p)) if options.rho == "theory" else options.rho
    return {family.name: float(rho) for family in families}


def _blocks(job: Job) -> list[np.ndarray]:
    """Blocks of one family's nodes, once it is clear that they fit in memory."""
    n, p = job.table.n, job.table.p
    rows = n if (job.table.kinds != "continuous").any() else min(n, p)
    size = int(np.clip(min(max(p // 2, 8), BLOCK_CELLS // max(rows, p)), 1, BLOCK_NODES))
    shared = 16 * rows * p + (32 * p * p if n > p or job.table.covariance_of else 0)
    per_unit = 4 * rows * p + size * (100 * rows + 150 * p + 16 * SPARE_MEMBERS**2)
    job.require_memory("The Moreau-Yosida sampler", shared, per_unit, "The collapsed sampler needs less.")
    return [nodes[block] for nodes in varying_nodes(job.table) for block in blocks(len(nodes), size)]


def _lasso_block(knowledge: Knowledge, unit: Unit, nodes: np.ndarray) -> Arrays:
    logistic = unit.table.kinds[nodes[0]] == "binary"
    return vars(
        lasso.fit_nodes(unit.dataset, nodes, lasso.LassoPlan(knowledge, gamma=NODE_GAMMA, logistic=logistic))[
            0
        ]
    )


def _lasso(job: Job, groups: list[np.ndarray]) -> tuple[sparse.csr_array, np.ndarray]:
    """The lasso's coefficients, p x p, and each node's conditional standard deviation."""
    table = job.table
    fits = NodeFits.join(job.map("lasso", partial(_lasso_block, job.knowledge), groups))
    sigma = np.ones(table.p)
    sigma[fits.node] = np.where(table.kinds[fits.node] == "continuous", np.sqrt(fits.variance), 1)
    start = sparse.csr_array((fits.coefficient, (fits.owner, fits.neighbour)), shape=(table.p, table.p))
    return start, np.maximum(sigma, SMALLEST_SIGMA)


def _given_sigma(table: Table, diagonal: tuple[float, ...]) -> np.ndarray:
    """Entries for columns that are not continuous are ignored."""
    if len(diagonal) != table.p:
        raise InputError(
            f"--diagonal has {len(diagonal):,} numbers for {table.p:,} columns. Give one for each, in order."
        )
    sd = table.cached(moments).sd
    used = (table.kinds == "continuous") & (sd > 0)
    return np.where(used, np.maximum(1 / np.sqrt(diagonal) / np.where(used, sd, 1), SMALLEST_SIGMA), 1)


def _pilot_chain(plan: EnvelopePlan, unit: Unit, task: EnvelopeTask) -> Arrays:
    """It is never extended, so it keeps no checkpoint, and of its results only those per node."""
    found = run_chain(replace(plan, batches=PILOT_BATCHES), replace(unit, checkpoint_path=None), task)
    return {name: array for name, array in found.items() if name.startswith("nodes/")}


def _estimated_sigma(
    job: Job, plan: EnvelopePlan, groups: list[np.ndarray], start: sparse.csr_array, sigma: np.ndarray
) -> np.ndarray:
    """The lasso shrinks, and misses neighbours, so a short chain corrects its residual variances."""
    gaussian = [nodes for nodes in groups if FAMILIES[job.table.kinds[nodes[0]]].conjugate]
    if not gaussian:
        return sigma
    pilot = partial(_pilot_chain, plan)
    parts = job.map(
        "diagonal", pilot, [EnvelopeTask(nodes, 0, sigma[nodes], start[nodes]) for nodes in gaussian]
    )
    misfit = gather(parts, "nodes").set_index("node").misfit.reindex(range(job.table.p), fill_value=1.0)
    return np.maximum(sigma * np.sqrt(misfit.to_numpy()), SMALLEST_SIGMA)


def sample(job: Job, options: QuasiBayesOptions, prior: Prior, traced: np.ndarray) -> Neighbourhoods:
    table, chains, groups = job.table, options.chains or CHAINS, _blocks(job)
    batches = -(-(options.iterations or ITERATIONS) // BATCH)
    plan = EnvelopePlan(prior, options.gamma0 or GAMMA0, _rho(table, options, prior), batches, tuple(traced))
    given = None if options.diagonal is None else _given_sigma(table, options.diagonal)
    start, sigma = _lasso(job, groups)
    if options.start == "empty":
        start = sparse.csr_array(start.shape)
    sigma = _estimated_sigma(job, plan, groups, start, sigma) if given is None else given

    tasks = [
        EnvelopeTask(nodes, chain, sigma[nodes], None if chain else start[nodes])
        for chain in range(chains)
        for nodes in groups
    ]
    parts = job.map("chains", partial(run_chain, plan), tasks, stamp=str(batches), last=True)

    iterations, counts = batches * BATCH, gather(parts, "nodes").groupby("node").sum()
    pairs = summarise_pairs(gather(parts, "pairs"), sigma, chains, iterations)
    found = Neighbourhoods(pairs, summarise_nodes(pairs, counts, sigma, iterations))
    found.nodes["residual"] = (counts.residual / chains).reindex(found.nodes.index, fill_value=1.0)
    if options.rho in (None, "learned"):  # calibration would replace a slab that the user chose
        pairs["z"], found.floor = normal_scores(table, plan, pairs, sigma, chains * iterations)
    found.tables = trace_tables(parts, table) if len(traced) else {}
    found.info = {
        "chains": chains,
        "iterations": iterations,
        "burn_in": BURN_IN,
        "gamma0": plan.gamma0,
        "gamma": {
            FAMILIES[table.kinds[task.nodes[0]]].name: float(part["gamma"])
            for task, part in zip(tasks, parts, strict=True)
        },
        "rho": plan.rho,
        "diagonal": "estimated" if given is None else "given",
        "acceptance": acceptance(counts.sum().to_frame().T).iloc[0].dropna().to_dict(),
    }
    found.notes, found.warnings = [note(found)], list(cautions(found, table, counts.misfit / chains))
    return found
