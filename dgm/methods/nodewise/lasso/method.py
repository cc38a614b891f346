"""Neighbourhood selection (Meinshausen and Bühlmann, 2006): a lasso regression for each node."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from dgm.data.correlations import correlation_bytes
from dgm.data.table import BATCH_CELLS, Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job, blocks
from dgm.engine.unit import Unit
from dgm.errors import listing
from dgm.methods.nodewise.lasso.graph import graph_of
from dgm.methods.nodewise.lasso.nodes import LassoPlan, choices, fit_nodes, logistic_units, regress
from dgm.methods.nodewise.lasso.options import LassoOptions
from dgm.methods.penalised.regressions import NodeFits
from dgm.methods.penalised.selection import NAMES, GraphPath, choose_penalty, model_cost, noise_gain
from dgm.model.dataset import Dataset
from dgm.model.estimate import Estimate
from dgm.model.knowledge import Knowledge

NODE_GAMMA = 0.4  # the extended BIC's, for a node's own penalty
LONE_GAMMA = 1.0  # the same, where no second regression will weed out the node's false neighbours
NODE_SLACK = 3.0  # a neighbour costs at least `noise_gain` less this
COMMON_EBIC = 0.5, 0.5  # gamma and slack, for a common penalty
PILOT = 512  # a common penalty is chosen on at most this many nodes


def _blocks(table: Table, nodes: np.ndarray, plan: LassoPlan) -> list[np.ndarray]:
    width = max(choices(plan.knowledge, table.p) + 1, 16 * table.n if plan.logistic else 0)
    return [nodes[block] for block in blocks(len(nodes), int(np.clip(BATCH_CELLS // width, 8, 256)))]


def _fit_block(plan: LassoPlan, unit: Unit, nodes: np.ndarray) -> Arrays:
    fits, path = fit_nodes(unit.dataset, nodes, plan)
    return vars(fits) | {"path": path}


def _fit_pilot(plan: LassoPlan, nodes: np.ndarray, table: Table, penalties: np.ndarray) -> NodeFits:
    plan = replace(plan, penalties=penalties)
    return NodeFits.join([vars(regress(table, block, plan)[0]) for block in _blocks(table, nodes, plan)])


def _chance_neighbours(table: Table, nodes: np.ndarray, plan: LassoPlan, penalties: np.ndarray) -> np.ndarray:
    """How many neighbours the nodes would take at each penalty if all columns were independent."""
    from dgm.independence.partial import correlation_p_values

    units = np.ones(1)
    if plan.logistic:  # the penalty bounds a covariance, so take the columns' spreads at a few quantiles
        spreads, shares = table.cached(logistic_units), np.linspace(0.025, 0.975, 20)
        units = np.outer(np.quantile(spreads[nodes], shares), np.quantile(spreads, shares)).ravel()
    tails = correlation_p_values(np.minimum(penalties[:, None] / units, 1), table.n - 2)
    return len(nodes) * choices(plan.knowledge, table.p) * tails.mean(axis=1)


def _common_penalty(
    job: Job, options: LassoOptions, plan: LassoPlan, nodes: np.ndarray
) -> tuple[float, pd.DataFrame]:
    p = job.table.p
    if plan.logistic and job.dataset.residuals:
        plan = replace(plan, covariates=job.dataset.covariates.rank)
        job = replace(job, dataset=Dataset.of(job.dataset.regressors))
    pilot = np.sort(job.rng("pilot").permutation(nodes)[:PILOT])
    top = 0.5 if plan.logistic else 1.0  # the largest covariance with a standardised column
    chance = partial(_chance_neighbours, job.table, pilot, plan)
    graphs = GraphPath(
        partial(_fit_pilot, plan, pilot), top, len(pilot), COMMON_EBIC, chance, logistic=plan.logistic
    )
    penalty, path = choose_penalty(job, options, graphs)
    return penalty, path.assign(edges=path.edges * (p / job.table.p) - plan.covariates * p / 2)


def _least_cost(table: Table, knowledge: Knowledge, gamma: float, parts: list[Arrays]) -> float:
    """A cost per neighbour that keeps noise out of the whole graph, or 0 if the nodes' own do.

    A node that chooses alone takes a false neighbour now and then, which in a nearly empty graph is
    most of them. So raise the cost to what the weakest of the neighbours chosen would gain if all
    were noise, and choose again along the same paths, until no more are lost.
    """
    n, possible, arcs = table.n, choices(knowledge, table.p), knowledge.in_play(np.arange(table.p))[0]
    node, _, size, criterion = np.concatenate([part["path"] for part in parts]).T
    size, firsts = size.astype(int), np.unique(np.sort(node), return_index=True)[1]
    deviance = criterion - model_cost(size, possible, n, gamma)

    def neighbours(cost: float) -> int:
        return size[np.lexsort((deviance + model_cost(size, possible, n, gamma, cost), node))[firsts]].sum()

    own = count = neighbours(0)
    while True:
        cost = float(noise_gain(max(count, 1), arcs)) - NODE_SLACK
        count, before = neighbours(cost), count
        if count >= before:
            return cost if cost > model_cost(np.array([1]), possible, n, gamma)[0] and count < own else 0.0


def _fit_all(job: Job, plans: dict[str, tuple[LassoPlan, np.ndarray]]) -> list[Arrays]:
    return [
        part
        for model, (plan, nodes) in plans.items()
        for part in job.map(f"{model}-nodes", partial(_fit_block, plan), _blocks(job.table, nodes, plan))
    ]


def _scan_path(table: Table, parts: list[Arrays], fits: NodeFits) -> pd.DataFrame:
    node, penalty, size, criterion = np.concatenate([part["path"] for part in parts]).T
    node = node.astype(int)
    chosen = penalty == pd.Series(fits.penalty, fits.node)[node].to_numpy()
    figures = {"penalty": penalty, "neighbours": size.astype(int), "criterion": criterion, "chosen": chosen}
    return pd.DataFrame({"node": table.names[node]} | figures)


def fit(job: Job, options: LassoOptions, scaled: bool = False) -> Estimate:
    table, selection = job.table, options.selection or "ebic"
    logistic = (table.kinds == "binary") & (not scaled)
    rows = 8 * table.n * table.p * logistic.any()
    job.require_memory(
        "The lasso", correlation_bytes(table) + rows, 24 * BATCH_CELLS + 400 * table.n * logistic.any()
    )

    scanning = options.penalty is None and selection == "ebic" and not scaled
    gamma = LONE_GAMMA if job.knowledge.is_partial else NODE_GAMMA
    gamma = gamma if options.ebic_gamma is None else options.ebic_gamma
    plans, paths, penalties = {}, [], {}
    for model, members in (("gaussian", ~logistic), ("logistic", logistic)):
        if not len(nodes := np.flatnonzero(members & job.knowledge.is_target(np.arange(table.p)))):
            continue
        plan = LassoPlan(job.knowledge, gamma=gamma, scaled=scaled, logistic=model == "logistic")
        if not scanning:
            penalty = options.penalty
            if penalty is None:
                penalty, path = _common_penalty(job.within(f"{model}-penalty"), options, plan, nodes)
                paths.append(path.assign(model=model))
            penalties[model] = penalty
            plan = replace(plan, penalties=np.array([penalty]), selecting=False)
        plans[model] = plan, nodes

    parts = _fit_all(job, plans)
    if scanning and options.ebic_gamma is None and (cost := _least_cost(table, job.knowledge, gamma, parts)):
        plans = {model: (replace(plan, least_cost=cost), nodes) for model, (plan, nodes) in plans.items()}
        parts = _fit_all(job.within("stricter"), plans)
    fits = NodeFits.join(parts)
    estimate = graph_of(table, fits, logistic, job.knowledge, options.rule)
    estimate.info = {"rule": options.rule}
    if scanning:
        estimate.tables["node_paths"] = _scan_path(table, parts, fits)
        estimate.info |= {"selection": selection, "ebic_gamma": gamma}
        estimate.notes.append(f"Each node's penalty was chosen by {NAMES[selection]}.")
    else:
        estimate.info |= zip(("penalty", "logistic_penalty"), penalties.values(), strict=False)
    if paths:
        estimate.tables["path"] = pd.concat(paths, ignore_index=True)
        estimate.info["selection"] = selection
        found = " and ".join(f"{penalty:.4g} for {model} nodes" for model, penalty in penalties.items())
        estimate.notes.append(f"The penalty chosen by {NAMES[selection]} is {found.replace('gaus', 'Gaus')}.")
    if not fits.settled.all():
        stuck = listing(table.names[fits.node[fits.settled == 0]])
        estimate.warnings.append(f"The lasso did not converge for {stuck}. Use a larger --penalty.")
    return estimate
