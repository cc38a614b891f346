"""Judge again, term by term, every node that is a category or has one among its candidates.

The sampler has taken each level for a column of its own. That serves as the screen.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from dgm.data.correlations import correlations
from dgm.data.moments import moments
from dgm.engine.files import Arrays
from dgm.engine.job import Job, blocks
from dgm.engine.unit import Unit
from dgm.methods.nodewise.quasi_bayes.categories.averaging import Posterior
from dgm.methods.nodewise.quasi_bayes.categories.evidence import Evidence, Linear, Multinomial
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import UNSETTLED_ERROR, Neighbourhoods, gather, stacked
from dgm.methods.nodewise.quasi_bayes.prior import Prior, coupling_units
from dgm.methods.nodewise.quasi_bayes.scores import normal_score, tempered
from dgm.model.categories import LEVEL_DEVIATION, variables
from dgm.model.dataset import Dataset
from dgm.model.regressors import COVARIATE_SCALE, unit_regressors

MOST_CANDIDATES = 40  # of a category. Any further neighbours judge the edge from their own end
MOST_COEFFICIENTS = 100  # of a multinomial regression; a larger one is replaced by its linear counterpart
_ALIKE = 0.5  # the correlation from which one term may stand in for another


class Screened(NamedTuple):
    """What the screen says of one variable."""

    variable: int
    candidates: np.ndarray
    likely: np.ndarray  # marks some of them
    ridge: float


class _Design:
    """The node's candidates and then the node itself, each as orthonormal contrasts of its columns."""

    def __init__(self, dataset: Dataset, terms: np.ndarray) -> None:
        table = dataset.table
        layout, varies = table.cached(variables), table.cached(moments).sd > 0
        groups = [columns[varies[columns]] for columns in map(layout.columns, terms)]
        self.columns, self.firsts = np.concatenate(groups), layout.starts[terms]
        gram, ends = (
            table.cached(correlations).among(self.columns),
            np.cumsum([len(group) for group in groups]),
        )
        parts = [
            _contrasts(gram[end - len(group) : end, end - len(group) : end])
            for group, end in zip(groups, ends, strict=True)
        ]
        self.contrasts = block_diag(*parts)
        self.widths = np.array([part.shape[1] for part in parts])
        self.owners = np.repeat(np.arange(len(terms)), self.widths)
        self.gram = self.contrasts.T @ gram @ self.contrasts

    def alike(self) -> np.ndarray:
        starts = np.cumsum(self.widths) - self.widths
        largest = np.maximum.reduceat(np.maximum.reduceat(np.abs(self.gram), starts), starts, axis=1)
        return largest[:-1, :-1] > _ALIKE

    def unexplained(self, given: list[int]) -> np.ndarray:
        """Each term's share of variance that the terms `given`, other than itself, leave."""
        chosen = np.flatnonzero(np.isin(self.owners, given))
        inverse = np.linalg.inv(self.gram[np.ix_(chosen, chosen)] + 1e-6 * np.eye(len(chosen)))
        left = 1 - np.sum(self.gram[chosen] * (inverse @ self.gram[chosen]), axis=0)
        for term in given:
            own = np.flatnonzero(self.owners[chosen] == term)
            left[chosen[own]] = np.linalg.inv(inverse[np.ix_(own, own)]).diagonal()
        return np.maximum(np.bincount(self.owners, left) / self.widths, 1e-6)


def _contrasts(correlation: np.ndarray) -> np.ndarray:
    if len(correlation) == 1:
        return np.ones((1, 1))
    variances, directions = np.linalg.eigh(correlation)
    return directions[:, variances > 1e-4] / np.sqrt(variances[variances > 1e-4])


def _evidence(dataset: Dataset, prior: Prior, design: _Design, screened: Screened) -> Evidence:
    table, nodes, widths = dataset.table, dataset.nodes, design.widths
    layout, covariates = table.cached(variables), dataset.covariates.rank
    own, is_category = layout.columns(screened.variable), bool(layout.is_level[design.firsts[-1]])
    size = widths[-1] * (1 + covariates + widths[:-1][screened.likely].sum() + widths[:-1].max())
    if nodes.kinds[own[0]] == "continuous" or (is_category and size > MOST_COEFFICIENTS):
        return Linear(design.gram, widths[-1], screened.ridge, table.n, is_category=is_category)
    unit, predictors = dataset.cached(unit_regressors), slice(-widths[-1])
    values = np.vstack([design.contrasts.T[predictors] @ unit[design.columns], unit[nodes.p :]])
    units = np.where(layout.is_level, LEVEL_DEVIATION, table.cached(coupling_units))[design.firsts]
    slabs = np.r_[prior.coupling * units[design.owners[predictors]], np.full(covariates, COVARIATE_SCALE)]
    response = (unit[own] > 0).argmax(axis=0) if is_category else (unit[own[0]] > 0).astype(int)
    return Multinomial(values * np.sqrt(nodes.n - 1), slabs, covariates, response, is_category=is_category)


def _judge(dataset: Dataset, prior: Prior, screened: Screened) -> Arrays:
    """The columns of `Neighbourhoods`, named for `gather`. A category goes by its first column."""
    design, n = _Design(dataset, np.r_[screened.candidates, screened.variable]), dataset.table.n
    node, neighbours, widths = design.firsts[-1], design.firsts[:-1], design.widths[:-1]
    evidence, log_prior = _evidence(dataset, prior, design, screened), np.log(prior.odds(node, neighbours))
    posterior = Posterior(evidence, design.owners[: widths.sum()], log_prior)
    found = posterior.average(frozenset(np.flatnonzero(screened.likely).tolist()), design.alike())

    inclusion = np.exp(-np.logaddexp(0, -found.log_odds))
    deviance, others = (
        np.maximum(2 * (found.log_odds - log_prior) + found.occam, 0),
        inclusion @ widths - inclusion * widths,
    )
    if isinstance(evidence, Linear):  # Bartlett's factor for Wilks's lambda
        statistic = deviance * np.maximum(n - 1.5 - others - (widths + evidence.responses) / 2, 0.5) / (n - 1)
    else:
        statistic = tempered(deviance, others + widths + evidence.responses - 2, n)
    uses = [posterior.used(found.mode | {k}) for k in range(len(widths))]
    effects = [evidence.effect(used, posterior.owners[used] == k) for k, used in enumerate(uses)]
    coefficient, variance = np.array(effects).T
    is_level = dataset.table.cached(variables).is_level
    coefficient = np.where(is_level[node] | is_level[neighbours], np.abs(coefficient), coefficient)
    unexplained = design.unexplained([*found.mode, len(widths)])
    pairs = {
        "node": np.full(len(widths), node),
        "neighbour": neighbours,
        "inclusion": inclusion,
        "coefficient": coefficient,
        "variance": variance,
        "z": np.copysign(normal_score(statistic, widths * evidence.responses), coefficient),
        "conditional_variance": unexplained[:-1],
    }
    is_gaussian = dataset.nodes.kinds[node] == "continuous" and not is_level[node]
    residual = unexplained[-1] * (n - 1) / max(n - 1 - inclusion @ widths, 1)
    nodes = {
        "node": node,
        "dispersion": residual if is_gaussian else 1.0,
        "residual": min(residual, 1.0),
        "expected_degree": inclusion.sum(),
        "iterations": found.visits,
        "mc_error": found.error,
        "rhat": np.nan,
        "settled": found.error <= UNSETTLED_ERROR,
    }
    return {f"pairs/{name}": a for name, a in pairs.items()} | {
        f"nodes/{name}": np.array([a]) for name, a in nodes.items()
    }


def _judge_block(prior: Prior, unit: Unit, block: list[Screened]) -> Arrays:
    return stacked([_judge(unit.dataset, prior, screened) for screened in block])


def _screen(job: Job, prior: Prior, found: Neighbourhoods) -> list[Screened]:
    layout, pairs = job.table.cached(variables), found.pairs
    node, neighbour = pairs.node.to_numpy(), pairs.neighbour.to_numpy()
    listed = pd.DataFrame(
        {
            "variable": layout.owners[node],
            "candidate": layout.owners[neighbour],
            "size": pairs.z.abs(),
            "likely": pairs.inclusion > 0.5,
            "effect": (pairs.inclusion > 0.5)
            * pairs.coefficient**2
            / found.nodes.dispersion.to_numpy()[node],
        }
    )
    concerned = listed.variable[layout.is_level[node] | layout.is_level[neighbour]]
    # A category may matter to a node when no one level does, and the other way round.
    mirrored = listed.assign(variable=listed.candidate, candidate=listed.variable, likely=False, effect=0.0)
    mirrored = mirrored[
        (layout.is_level[node] | layout.is_level[neighbour]) & mirrored.variable.isin(listed.variable)
    ]
    listed = pd.concat(
        [listed[listed.variable.isin(concerned) | listed.variable.isin(mirrored.variable)], mirrored]
    )
    ends = layout.starts[listed.variable], layout.starts[listed.candidate]
    listed = listed[(prior.odds(*ends) > 0) & job.knowledge.is_regulator(ends[1])]
    best = listed.groupby(["variable", "candidate"], as_index=False).max()
    screened = []
    for variable, own in best.sort_values(["likely", "size"], ascending=False, kind="stable").groupby(
        "variable"
    ):
        is_category, ridge = layout.is_level[layout.starts[variable]], prior.ridge(job.table.n)
        own = own.head(MOST_CANDIDATES) if is_category else own
        if not prior.fixed_slab and not is_category:  # the slab widens to the node's own effects
            ridge = min(ridge, (1 + own.likely.sum()) / (job.table.n * (prior.slab**2 + own.effect.sum())))
        screened.append(Screened(variable, own.candidate.to_numpy(), own.likely.to_numpy(), max(ridge, 1e-8)))
    return screened


def judge_categories(job: Job, prior: Prior, found: Neighbourhoods, stamp: str) -> Neighbourhoods:
    """`found`, in which a category has one neighbourhood and is one neighbour."""
    if not (screened := _screen(job, prior, found)):
        return found
    tasks = [
        screened[block.start : block.stop] for block in blocks(len(screened), max(len(screened) // 64, 4))
    ]
    parts = job.map("categories", partial(_judge_block, prior), tasks, stamp=stamp)
    judged, owners = gather(parts, "nodes").set_index("node"), job.table.cached(variables).owners
    kept = found.pairs[~np.isin(owners[found.pairs.node], owners[judged.index])]
    nodes = found.nodes.copy()
    nodes.loc[judged.index, judged.columns] = judged
    nodes["settled"] = nodes.settled.to_numpy()[job.table.cached(variables).starts[owners]]
    return replace(found, pairs=pd.concat([kept, gather(parts, "pairs")], ignore_index=True), nodes=nodes)
