"""Gather from a run what an effect needs: its possible DAGs, its network and the data's moments."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dgm.errors import DgmWarning, InputError, listing
from dgm.graphs.adjustment import Adjustment
from dgm.graphs.equivalence import equivalence_class
from dgm.graphs.pdag import Pdag
from dgm.networks.effects.cases import cases_of_class, cases_of_draws
from dgm.networks.effects.effect import Effect, total_effect
from dgm.networks.effects.moments import Moments
from dgm.networks.effects.question import Question
from dgm.networks.effects.unrolling import Unrolled, steps_back
from dgm.networks.factorisation import Factorisation
from dgm.options import FRACTION, convert
from dgm.results.record import MOMENTS, Record
from dgm.spelling import spelled

REFIT = "Repeat its fit with a new --out folder."
OLDER = (
    "This run is from dgm 0.1, which kept neither the data's covariances nor a posterior's DAGs. The "
    f"interval leaves out any arc that its network lacks. {REFIT}"
)


def _equivalence_class(run: Record) -> Pdag:
    edges = run.estimate.edges[run.estimate.edges["selected"]]
    pairs, directed = edges[["source", "target"]].to_numpy(), edges["directed"].to_numpy()
    if run.estimate.has_probabilities:  # an arc that the posterior hardly doubts keeps its direction
        sure = edges["probability"].to_numpy() > 0.975
        pairs, directed = equivalence_class(run.p, pairs, fixed=sure)
    return Pdag(run.p, pairs[directed], pairs[~directed])


def _graphs(run: Record) -> Iterator[Pdag]:
    """A posterior's DAGs, or else the one equivalence class."""
    if (draws := run.estimate.tables.get("_dags")) is None:
        return iter([_equivalence_class(run)])
    arcs, numbers = draws[["source", "target"]].to_numpy(), draws["draw"].to_numpy()
    return (Pdag(run.p, arcs[numbers == i]) for i in range(run.info["draws"]))


def _rows_behind(run: Record, names: Sequence[str]) -> float:
    """Cells that were filled in are no evidence."""
    if (preparation := run.tables.get("preparation")) is None:
        return run.n
    return run.n * float(
        np.prod(1 - preparation.loc[preparation["name"].isin(names), "gaps"].to_numpy(float))
    )


def _remarks(run: Record, variables: Sequence[str], posterior: bool) -> Iterator[str]:
    options = run.settings["options"]
    for why in run.info.get("misfits", ()):
        yield f"The model does not fit, so the interval may be too narrow. {why}"
    if scored := [name for name in variables if getattr(run.network()[name], "knots", None) is not None]:
        yield (
            f"It also assumes a regression in the normal scores of {listing(dict.fromkeys(scored))}. For one "
            "in the recorded values, fit with --transform none."
        )
    if options.get("covariates"):
        yield "The fit had already adjusted every variable for its --covariates."
    if not posterior and not options.get("knowledge"):
        yield (
            "The data alone chose the arrows, and the interval does not allow for wrong ones. Give the "
            "order of events as tiers in --knowledge, or use --method dag-mcmc."
        )
    if MOMENTS not in run.estimate.tables:
        yield OLDER


def effect(run: Record, cause: str, outcome: str, start: Any, end: Any, state: Any, level: float) -> Effect:
    if not run.directed:
        raise InputError(
            f"This {run.method} run is undirected, so it does not say what causes what. Fit with --method "
            "search, dag-mcmc or pc."
        )
    network: Factorisation = run.network()
    level, tables = convert("level", FRACTION, level), run.estimate.tables
    question = Question.of(network, cause, outcome, start, end, state)
    if MOMENTS not in tables and network.discrete and network.gaussian:
        raise InputError(
            "This run is from dgm 0.1, which let no continuous variable cause a category, so its effects "
            f"can be far wrong. {REFIT}"
        )
    summary = tables[MOMENTS]["moment"].to_numpy() if MOMENTS in tables else np.empty(0)
    moments = Moments.of(network, summary) if len(summary) else None
    graphs, posterior, lags = _graphs(run), "_dags" in tables, run.settings["options"].get("lags", 0)
    when = steps_back(network, lags)
    variables, steps = [when[cause][0], when[outcome][0]], when[cause][1]
    n, ends = _rows_behind(run, variables), (network.number[cause], network.number[outcome])
    if steps:
        unrolled = Unrolled(network, lags, steps)
        network, graphs = unrolled.network, map(unrolled.graph, graphs)
        moments = moments and unrolled.moments(moments, n)
    if when[outcome][1] > steps:
        shares = {Adjustment(frozenset(), frozenset(), affects=False, follows=True): 1.0}
    else:
        shares = cases_of_draws(graphs, *ends) if posterior else cases_of_class(next(graphs), *ends)
    found = total_effect(network, question, shares, moments, n, level, posterior)
    found["summary"] = "\n".join([found.summary, *map(spelled, _remarks(run, variables, posterior))])
    if MOMENTS not in tables:
        warnings.warn(OLDER, DgmWarning, stacklevel=3)
    return found
