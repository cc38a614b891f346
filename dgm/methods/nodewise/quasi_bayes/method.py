"""`quasi-bayes`: learn the prior, sample every node's neighbours, and symmetrise (Atchadé 2015)."""

from functools import partial

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.errors import InputError, listing
from dgm.methods.nodewise.quasi_bayes.collapsed import sampler as collapsed
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import Neighbourhoods
from dgm.methods.nodewise.quasi_bayes.options import QuasiBayesOptions
from dgm.methods.nodewise.quasi_bayes.pilot import learn_prior
from dgm.methods.nodewise.quasi_bayes.reducer import symmetrise
from dgm.methods.nodewise.quasi_bayes.separation import binary_warnings
from dgm.methods.nodewise.quasi_bayes.series import fit_series
from dgm.methods.nodewise.quasi_bayes.targets import about_targets, with_second_opinions
from dgm.model.categories import variables
from dgm.model.estimate import SMALLEST_PROBABILITY, Estimate, sparse_precision


def _traced(table: Table, names: tuple[str, ...]) -> np.ndarray:
    if not names:
        return np.empty(0, np.intp)
    layout = table.cached(variables)
    if unknown := set(names) - set(layout.names):
        raise InputError(
            f"--trace names no column: {listing(sorted(unknown))}. The columns are {listing(layout.names)}."
        )
    return np.flatnonzero(np.isin(layout.names, names)[layout.owners])


def _tables(found: Neighbourhoods, table: Table) -> dict[str, pd.DataFrame]:
    layout, pairs = table.cached(variables), {name: a.to_numpy() for name, a in found.pairs.items()}
    kept = np.flatnonzero(pairs["inclusion"] >= SMALLEST_PROBABILITY)
    kept = kept[np.lexsort((-pairs["inclusion"][kept], pairs["node"][kept]))]
    listed = {name: a[kept] for name, a in pairs.items() if name != "conditional_variance"}
    names = pd.Series(layout.names[layout.owners]).array  # which decides the type of text once
    listed |= {end: names.take(listed[end]) for end in ("node", "neighbour")}
    nodes = found.nodes.drop(columns="residual", errors="ignore")
    return {"nodes": nodes, "neighbourhoods": pd.DataFrame(listed, copy=False)} | found.tables


def _convergence(table: Table, estimate: Estimate) -> None:
    nodes = estimate.tables["nodes"]
    rhat = f"; the largest R-hat is {nodes.rhat.max():.2f}" if nodes.rhat.notna().any() else ""
    if nodes.settled.all():
        estimate.notes.append(f"All nodes settled (their Markov chains converged){rhat}.")
    else:
        layout = table.cached(variables)
        names = layout.names[~nodes.settled.to_numpy()[layout.starts[:-1]]]
        estimate.warnings.append(
            f"{len(names):,} of {len(layout.names):,} nodes did not settle (their Markov chains did not "
            f"converge): {listing(names)}. Their edges' probabilities have Monte Carlo errors up to "
            f"{nodes.mc_error.max():.2f}{rhat}. Try --iterations {10 * int(nodes.iterations.max())}."
        )


def check(job: Job, options: QuasiBayesOptions) -> None:
    _traced(job.table, options.trace)
    if job.knowledge.is_partial and options.sampler != "collapsed":
        raise InputError("--regulators, --targets and --lags need --sampler collapsed.")
    collapsed.require_memory(job)


def fit(job: Job, options: QuasiBayesOptions) -> Estimate:
    check(job, options)
    once = partial(_fit, options=options)
    estimate = once(job) if job.knowledge.lagged is None else fit_series(job, once)
    _convergence(job.table, estimate)
    return estimate


def _fit(job: Job, options: QuasiBayesOptions) -> Estimate:
    table = job.table
    traced, knowledge = _traced(table, options.trace), job.knowledge
    layout = table.cached(variables)
    if layout.is_level.any() and options.sampler != "collapsed":
        categories = listing(layout.names[np.unique(layout.owners[layout.is_level])])
        raise InputError(f"Unordered categories need --sampler collapsed: {categories}.")
    prior = learn_prior(job, options)
    if options.sampler == "collapsed":
        sample = partial(collapsed.sample, options=options, prior=prior, traced=traced)
        found, knowledge = with_second_opinions(job, sample(job), sample)
    else:
        from dgm.methods.nodewise.quasi_bayes.moreau_yosida import sampler as moreau_yosida

        found = moreau_yosida.sample(job, options, prior, traced)
    separated = binary_warnings(job.dataset.nodes, found.pairs)
    if layout.is_level.any():
        from dgm.methods.nodewise.quasi_bayes.categories.nodes import judge_categories

        found = judge_categories(job, prior, found, stamp=f"{options.chains}x{options.iterations}")
    found = about_targets(found, job.knowledge)

    # Calibration replaces the prior, so a prior that the user fixed rules it out.
    fixed = [name for name in ("u", "slab") if getattr(options, name) is not None]
    fixed += ["rho"] * (options.rho not in (None, "learned"))
    _, pairs = job.knowledge.in_play(layout.starts[np.unique(layout.owners[table.cached(moments).sd > 0])])
    calibrate = "z" in found.pairs and not fixed and pairs > 0
    rules, share = symmetrise(found, job.dataset, prior, knowledge, pairs if calibrate else None)
    estimate = Estimate(
        rules[options.rule], has_probabilities=True, rules=rules, tables=_tables(found, table)
    )

    continuous = table.kinds == "continuous"
    if continuous.all() and not knowledge.is_partial:
        estimate.precision = sparse_precision(estimate.edges, 1 / found.nodes.dispersion.to_numpy())
    scales = {"slab": prior.slab} if continuous.any() else {}
    scales |= {} if continuous.all() else {"coupling": prior.coupling}
    estimate.info = {
        "sampler": options.sampler,
        "q": prior.q,
        "u": -np.log(prior.q) / np.log(len(layout.names)),
    }
    estimate.info |= scales | {"fixed": fixed, "calibrated": calibrate} | found.info
    if share is not None:
        estimate.info |= {"edge_share": share, "inflation": job.dataset.inflation}
    learned = "".join(f", {name} {value:.3g}" for name, value in scales.items())
    origin = f"{' and '.join(fixed)} fixed" if fixed else "learned"
    estimate.notes.append(f"Prior ({origin}): edge probability {prior.q:.3g}{learned}.")
    estimate.notes += found.notes
    estimate.warnings += found.warnings + separated
    return estimate
