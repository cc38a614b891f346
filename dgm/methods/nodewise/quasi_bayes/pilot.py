"""Learn the prior from short runs on a sample of the nodes (empirical Bayes, by Monte Carlo EM)."""

from dataclasses import replace
from functools import partial

import numpy as np

from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.methods.nodewise.quasi_bayes.collapsed.nodes import NodeSampler
from dgm.methods.nodewise.quasi_bayes.options import QuasiBayesOptions
from dgm.methods.nodewise.quasi_bayes.prior import Prior, coupling_units, known_edges
from dgm.model.categories import variables
from dgm.model.families import varying_nodes

_NODES = 100  # per family; or all, if there are under twice as many
_ROUNDS = 6
_DENSEST = 0.3  # beyond this, small tables drift to the complete graph
_NARROWEST = 30  # n slab^2; a slab as narrow as the noise could not be told from the spike
_COUPLINGS = (0.3, 4.0)


def _typical(squares: np.ndarray, weights: np.ndarray, node: np.ndarray) -> float:
    """The root mean square effect of the median node: a few near-duplicate columns cannot move it."""
    mass = np.bincount(node, weights)
    effects = np.bincount(node, weights * squares)[mass > 0] / mass[mass > 0]
    return float(np.sqrt(np.quantile(effects, 0.5, weights=np.sqrt(mass[mass > 0]), method="inverted_cdf")))


def _updated(table: Table, prior: Prior, samplers: list[NodeSampler]) -> Prior:
    others = max(prior.choices - 1, 1)
    # The hyperprior is worth two nodes with two neighbours each.
    edges, pairs, floor = 4.0, 2.0 * others, np.sqrt(_NARROWEST / table.n)
    for sampler in samplers:
        found = sampler.summary()
        node, neighbour = found["pairs/node"].astype(int), found["pairs/neighbour"]
        weights = found["pairs/inclusion"] * np.isnan(prior.odds(node, neighbour, np.nan)).astype(float)
        edges, pairs = edges + weights.sum(), pairs + len(sampler.nodes) * others
        if not weights.any():
            continue
        squares = found["pairs/coefficient"].astype(float) ** 2 + found["pairs/variance"]
        owner = np.searchsorted(sampler.nodes, node)
        dispersion = found["nodes/dispersion"][owner]
        if sampler.family.conjugate and not sampler.is_level:
            slab = _typical(squares / dispersion, weights, owner)
            prior = replace(prior, slab=max(slab, floor))
        else:
            if sampler.is_level:  # to log odds, as in discriminant analysis
                squares /= (dispersion * table.cached(moments).sd[node]) ** 2
            coupling = _typical(squares / table.cached(coupling_units)[neighbour] ** 2, weights, owner)
            prior = replace(prior, coupling=float(np.clip(max(coupling, 4 * floor), *_COUPLINGS)))
    return replace(prior, q=min(edges / pairs, _DENSEST))


def _pilot(
    prior: Prior, fixed: dict[str, float], targets: np.ndarray | None, unit: Unit, task: None
) -> Arrays:
    table, rng = unit.table, unit.rng("pilot")
    groups = [
        np.sort(rng.permutation(nodes)[: _NODES if len(nodes) > 2 * _NODES else None])
        for nodes in varying_nodes(table, targets)
    ]
    starts = [np.full((len(nodes), 1), -1) for nodes in groups]
    for _ in range(_ROUNDS):
        samplers = [NodeSampler(unit, prior, *group, chains=1) for group in zip(groups, starts, strict=True)]
        for sampler in samplers:
            sampler.chains.run_to(np.full(len(sampler.nodes), 2))
        before, starts = prior, [sampler.likely() for sampler in samplers]
        prior = replace(_updated(table, prior, samplers), **fixed)  # type: ignore[arg-type]
        changes = [prior.q / before.q, prior.slab / before.slab, prior.coupling / before.coupling]
        if np.abs(np.log(changes)).max() < 0.15:
            break
    return {name: np.array(getattr(prior, name)) for name in ("q", "slab", "coupling")}


def learn_prior(job: Job, options: QuasiBayesOptions) -> Prior:
    """The prior: what the user fixed, and the rest from the data."""
    n, p, regulators = job.table.n, job.table.p, job.knowledge.regulators
    choices = p if regulators is None else int(regulators.sum())
    fixed = {}
    if options.u is not None:
        fixed["q"] = max(float(len(job.table.cached(variables).names)) ** -options.u, 1e-100)
    if options.slab is not None:
        fixed |= {"slab": options.slab, "coupling": options.slab}
    guess = {"q": min(2 / choices, _DENSEST), "slab": max(0.3, np.sqrt(_NARROWEST / n)), "coupling": 1.5}
    guess |= fixed
    prior = Prior(
        p,
        guess["q"],
        guess["slab"],
        guess["coupling"],
        "slab" in fixed,
        *known_edges(job.knowledge),
        regulators,
    )
    if len(fixed) == len(guess):
        return prior
    [learned] = job.map("pilot", partial(_pilot, prior, fixed, job.knowledge.targets), [None])
    return replace(prior, **{name: value.item() for name, value in learned.items()})
