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


def _cost_among(neighbours: int, table: Table, knowledge: Knowledge) -> float:
    """About what the weakest of so many neighbours in the whole graph would gain, if all were noise."""
    return float(noise_gain(max(neighbours, 1), knowledge.in_play(np.arange(table.p))[0])) - NODE_SLACK


def _choose(table: Table, plan: LassoPlan, fits: NodeFits, path: np.ndarray) -> tuple[NodeFits, pd.DataFrame]:
    """Each node's best of the `fits` that its scan kept, and a table of the scans.

    A node that chooses alone takes a false neighbour now and then, which in a nearly empty graph is
    most of them. So raise the cost to what the weakest of the neighbours chosen would gain if all
    were noise, and choose again, until no more are lost.
    """
    cost = partial(model_cost, possible=choices(plan.knowledge, table.p), n=table.n, gamma=plan.gamma)
    firsts = np.unique(np.sort(fits.node), return_index=True)[1]

    def best(least: float) -> np.ndarray:
        return np.lexsort((fits.deviance + cost(fits.size, least=least), fits.node))[firsts]

    least, chosen = 0.0, best(0)
    while plan.most_cost:
        count = fits.size[chosen].sum()
        raised = _cost_among(count, table, plan.knowledge)
        if fits.size[stricter := best(raised)].sum() >= count:
            break
        least, chosen = raised, stricter
    fits = fits.take(chosen)
    node, penalty, size, deviance = path.T
    node, size = node.astype(int), size.astype(int)
    figures = {"penalty": penalty, "neighbours": size, "criterion": deviance + cost(size, least=least)}
    figures["chosen"] = penalty == fits.penalty[np.searchsorted(fits.node, node)]
    return fits, pd.DataFrame({"node": table.names[node]} | figures)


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
    most_cost = _cost_among(1, table, job.knowledge) if options.ebic_gamma is None else 0
    common, parts, paths, penalties = LassoPlan(job.knowledge, gamma=gamma, most_cost=most_cost), [], [], {}
    for model, members in (("gaussian", ~logistic), ("logistic", logistic)):
        if not len(nodes := np.flatnonzero(members & job.knowledge.is_target(np.arange(table.p)))):
            continue
        plan = replace(common, scaled=scaled, logistic=model == "logistic")
        if not scanning:
            penalty = options.penalty
            if penalty is None:
                penalty, path = _common_penalty(job.within(f"{model}-penalty"), options, plan, nodes)
                paths.append(path.assign(model=model))
            penalties[model] = penalty
            plan = replace(plan, penalties=np.array([penalty]), selecting=False)
        parts += job.map(f"{model}-nodes", partial(_fit_block, plan), _blocks(table, nodes, plan))

    fits = NodeFits.join(parts)
    if scanning:
        fits, scans = _choose(table, common, fits, np.concatenate([part["path"] for part in parts]))
    estimate = graph_of(table, fits, logistic, job.knowledge, options.rule)
    estimate.info = {"rule": options.rule}
    if scanning:
        estimate.tables["node_paths"] = scans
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
