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
from dgm.methods.nodewise.quasi_bayes.targets import with_second_opinions
from dgm.model.estimate import SMALLEST_PROBABILITY, Estimate, sparse_precision

_FEWEST_TO_CALIBRATE = 300  # pairs; fewer give no histogram


def _traced(table: Table, names: tuple[str, ...]) -> np.ndarray:
    if unknown := set(names) - set(table.names):
        raise InputError(
            f"--trace names no column: {listing(sorted(unknown))}. The columns are {listing(table.names)}."
        )
    return np.flatnonzero(np.isin(table.names, names))


def _tables(found: Neighbourhoods, table: Table) -> dict[str, pd.DataFrame]:
    pairs = found.pairs[found.pairs.inclusion >= SMALLEST_PROBABILITY].drop(columns="spread", errors="ignore")
    pairs = pairs.iloc[np.lexsort((-pairs.inclusion, pairs.node))].reset_index(drop=True)
    pairs = pairs.assign(node=table.names[pairs.node], neighbour=table.names[pairs.neighbour])
    nodes = found.nodes.drop(columns="residual", errors="ignore")
    return {"nodes": nodes, "neighbourhoods": pairs} | found.tables


def _convergence(found: Neighbourhoods, table: Table, estimate: Estimate) -> None:
    nodes = found.nodes
    rhat = f"; the largest R-hat is {nodes.rhat.max():.2f}" if nodes.rhat.notna().any() else ""
    if nodes.settled.all():
        estimate.notes.append(f"All nodes settled{rhat}.")
    else:
        names = table.names[~nodes.settled.to_numpy()]
        estimate.warnings.append(
            f"{len(names):,} of {table.p:,} nodes did not settle{rhat}: {listing(names)}. Their edges' "
            f"probabilities are imprecise. Try --iterations {10 * int(nodes.iterations.max())}."
        )


def fit(job: Job, options: QuasiBayesOptions) -> Estimate:
    table = job.table
    traced, knowledge = _traced(table, options.trace), job.knowledge
    if knowledge.is_partial and options.sampler != "collapsed":
        raise InputError("--regulators, --targets and --lags need --sampler collapsed.")
    collapsed.require_memory(job)
    prior = learn_prior(job, options)
    if options.sampler == "collapsed":
        sample = partial(collapsed.sample, options=options, prior=prior, traced=traced)
        found, knowledge = with_second_opinions(job, sample(job), sample)
    else:
        from dgm.methods.nodewise.quasi_bayes.moreau_yosida import sampler as moreau_yosida

        found = moreau_yosida.sample(job, options, prior, traced)

    # Calibration replaces the prior, so a prior that the user fixed rules it out.
    fixed = [name for name in ("u", "slab") if getattr(options, name) is not None]
    fixed += ["rho"] * (options.rho not in (None, "learned"))
    _, pairs = job.knowledge.in_play(np.flatnonzero(table.cached(moments).sd))
    calibrate = "z" in found.pairs and not fixed and pairs >= _FEWEST_TO_CALIBRATE
    rules, share = symmetrise(found, table, prior, knowledge, pairs if calibrate else None)
    estimate = Estimate(
        rules[options.rule], has_probabilities=True, rules=rules, tables=_tables(found, table)
    )

    continuous = table.kinds == "continuous"
    if continuous.all() and not knowledge.is_partial:
        estimate.precision = sparse_precision(estimate.edges, 1 / found.nodes.dispersion.to_numpy())
    scales = {"slab": prior.slab} if continuous.any() else {}
    scales |= {} if continuous.all() else {"coupling": prior.coupling}
    estimate.info = {"sampler": options.sampler, "q": prior.q, "u": -np.log(prior.q) / np.log(table.p)}
    estimate.info |= scales | {"fixed": fixed, "calibrated": calibrate} | found.info
    if share is not None:
        estimate.info["edge_share"] = share
    learned = "".join(f", {name} {value:.3g}" for name, value in scales.items())
    origin = f"{' and '.join(fixed)} fixed" if fixed else "learned"
    estimate.notes.append(f"Prior ({origin}): edge probability {prior.q:.3g}{learned}.")
    estimate.notes += found.notes
    estimate.warnings += found.warnings + binary_warnings(job.dataset.nodes, found.pairs)
    _convergence(found, table, estimate)
    return estimate
