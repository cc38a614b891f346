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
from dgm.methods.estimate import Estimate
from dgm.methods.lasso.graph import graph_of
from dgm.methods.lasso.nodes import Plan, regress
from dgm.methods.lasso.options import LassoOptions
from dgm.methods.regressions import Regressions
from dgm.methods.selection import NAMES, Family, choose_penalty

NODE_GAMMA = 0.4  # the extended BIC's, for a node's own penalty
COMMON_EBIC = 0.5, 0.5  # gamma and slack, for a common penalty
PILOT = 512  # a common penalty is chosen on at most this many nodes


def _blocks(table: Table, nodes: np.ndarray, plan: Plan) -> list[np.ndarray]:
    width = max(table.p, 16 * table.n if plan.logistic else 0)
    return [nodes[block] for block in blocks(len(nodes), int(np.clip(BATCH_CELLS // width, 8, 256)))]


def _fit_block(plan: Plan, unit: Unit, nodes: np.ndarray) -> Arrays:
    fits, path = regress(unit.table, nodes, plan)
    return vars(fits) | {"path": path}


def _fit_pilot(plan: Plan, nodes: np.ndarray, table: Table, penalties: np.ndarray) -> Regressions:
    plan = replace(plan, penalties=penalties)
    return Regressions.join([vars(regress(table, block, plan)[0]) for block in _blocks(table, nodes, plan)])


def _scan_path(table: Table, parts: list[Arrays], fits: Regressions) -> pd.DataFrame:
    node, penalty, size, criterion = np.concatenate([part["path"] for part in parts]).T
    node = node.astype(int)
    chosen = penalty == fits.penalty[np.argsort(fits.node)][node]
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
    gamma = NODE_GAMMA if options.ebic_gamma is None else options.ebic_gamma
    parts, paths, penalties = [], [], {}
    for model, nodes in (("gaussian", np.flatnonzero(~logistic)), ("logistic", np.flatnonzero(logistic))):
        if not len(nodes):
            continue
        plan = Plan(job.knowledge, gamma=gamma, scaled=scaled, logistic=model == "logistic")
        if not scanning:
            penalty = options.penalty
            if penalty is None:
                pilot = np.sort(job.rng("pilot").permutation(nodes)[:PILOT])
                top = 0.5 if plan.logistic else 1.0  # the largest covariance with a standardised column
                family = Family(
                    partial(_fit_pilot, plan, pilot), top, len(pilot), COMMON_EBIC, logistic=plan.logistic
                )
                penalty, path = choose_penalty(job.within(f"{model}-penalty"), options, family)
                paths.append(path.assign(model=model))
            penalties[model] = penalty
            plan = replace(plan, penalties=np.array([penalty]), selecting=False)
        parts += job.map(f"{model}-nodes", partial(_fit_block, plan), _blocks(table, nodes, plan))

    fits = Regressions.join(parts)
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
