"""Gather from a run what an effect needs: its possible DAGs, its network and the data's moments."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dgm.errors import DgmWarning, InputError, listing
from dgm.graphs.adjustment import Adjustment
from dgm.graphs.equivalence import equivalence_class
from dgm.graphs.pdag import Pdag
from dgm.model.lags import lagged_name, steps_back
from dgm.networks.effects.cases import cases_of_class, cases_of_draws, doubted_cases, reversed_case
from dgm.networks.effects.effect import Effect, total_effect
from dgm.networks.effects.moments import KNOTS, MOMENTS, SPREADS, DataMoments, Features, extended
from dgm.networks.effects.question import Question
from dgm.networks.effects.standardisation import Study
from dgm.networks.factorisation import Factorisation
from dgm.networks.unrolling import Unrolled
from dgm.options import FRACTION, convert
from dgm.results.record import Record
from dgm.spelling import spelled

REFIT = "Repeat its fit with a new --out folder."
OLDER = (
    "This run is from dgm 0.1, which kept neither the data's covariances nor a posterior's DAGs. The "
    f"interval leaves out any arc that its network lacks. {REFIT}"
)
DISPUTED = (
    "The tests of pc contradict each other near these variables, so the interval also covers other "
    "directions of the arrows there. Tiers in --knowledge, or --method search, would narrow it."
)
NO_PATH = (
    "No arcs lead from the cause to the outcome, but a weak one may have been missed. The cause is known to "
    "come first, so the effect was estimated all the same."
)
SURE = 0.9  # the share of DAGs from which the others hardly show in an interval
REVERSED = (
    "In the graph the outcome comes before the cause, but only the data say so. The interval also covers the "
    "effect if those arrows are the wrong way round."
)


def _equivalence_class(run: Record, *, doubting: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Its arcs, and its undirected edges. If `doubting`, the arcs that pc disputes are edges."""
    edges = run.estimate.edges[run.estimate.edges["selected"]]
    pairs, directed = edges[["source", "target"]].to_numpy(), edges["directed"].to_numpy()
    if run.estimate.has_probabilities:  # an arc that the posterior hardly doubts keeps its direction
        sure = edges["probability"].to_numpy() > 0.975
        pairs, directed = equivalence_class(run.p, pairs, fixed=sure)
    directed = directed & ~edges["disputed"].to_numpy() if doubting else directed
    return pairs[directed], pairs[~directed]


def _graphs(run: Record, network: Factorisation, *, doubting: bool = False) -> Iterator[Pdag]:
    """A posterior's DAGs, or else the one equivalence class; with the covariates, whose nodes come last."""
    fitted = np.array([[network.number[name] for name in arc] for arc in network.arcs], int).reshape(-1, 2)
    given, p = fitted[fitted[:, 0] >= run.p], len(network.names)
    if (draws := run.estimate.tables.get("_dags")) is None:
        arcs, edges = _equivalence_class(run, doubting=doubting)
        return iter([Pdag(p, np.vstack([arcs, given]), edges)])
    arcs, numbers = draws[["source", "target"]].to_numpy(), draws["draw"].to_numpy()
    return (Pdag(p, np.vstack([arcs[numbers == i], given])) for i in range(run.info["draws"]))


def _precedes(run: Record, network: Factorisation, first: int, second: int) -> bool:
    """Whether time or prior knowledge, and not the data, put `first` before `second`."""
    when = steps_back(network.names, network.history.lags)
    if steps := when[network.names[first]][1] - when[network.names[second]][1]:
        return steps > 0
    if max(first, second) >= run.p:  # covariates come before the variables
        return second < run.p
    if (tiers := run.estimate.tiers) is not None and 0 <= tiers[first] < tiers[second]:
        return True
    return Pdag(run.p, run.estimate.tables.get("_fixed", ())).reaches(first, second)


def _cases(
    run: Record, network: Factorisation, unrolled: Unrolled | None, ends: tuple[int, int]
) -> tuple[dict[Adjustment, float], list[str]]:
    """Each with its share, and remarks on those that have none."""

    def graphs(*, doubting: bool = False) -> Iterator[Pdag]:
        found = _graphs(run, network, doubting=doubting)
        return map(unrolled.graph, found) if unrolled else found

    if _precedes(run, network, *reversed(ends)):
        return {Adjustment(frozenset(), frozenset(), affects=False, follows=True): 1.0}, []
    posterior, remarks = "_dags" in run.estimate.tables, []
    shares = cases_of_draws(graphs(), *ends) if posterior else cases_of_class(next(graphs()), *ends)
    if sum(shares[case] for case in shares if case.follows) > SURE:
        shares, remarks = shares | reversed_case(next(graphs()), *ends), [REVERSED]
    elif _precedes(run, network, *ends) and not posterior and not any(case.affects for case in shares):
        shares, remarks = {case._replace(affects=True): share for case, share in shares.items()}, [NO_PATH]
    if "disputed" in run.estimate.edges and run.estimate.edges["disputed"].any():
        doubted = doubted_cases(next(graphs(doubting=True)), *ends)
        if doubted.keys() - shares.keys():
            shares, remarks = doubted | shares, [*remarks, DISPUTED]
    return shares, remarks


def _rows_behind(run: Record, network: Factorisation, cause: str, outcome: str) -> float:
    """Cells that were filled in are no evidence, and a category that was drawn adds noise as well.

    Those of the cause and the outcome count, and those of the cause's parent that lacks most.
    """
    if (preparation := run.tables.get("preparation")) is None:
        return run.n
    missing, when = (
        dict(zip(preparation["name"], preparation["gaps"], strict=True)),
        steps_back(network.names, network.history.lags),
    )

    def left(name: str) -> float:
        share = missing.get(when[name][0], 0.0)
        return (1 - share) / (1 + share if name in network.discrete else 1)

    return run.n * left(cause) * left(outcome) * min(map(left, network[cause].parents), default=1)


def _study(run: Record, network: Factorisation, ends: Sequence[str], n: float) -> Study:
    tables, knots, spread = run.estimate.tables, {}, 1.0
    if KNOTS in tables:
        groups = tables[KNOTS].groupby("node")[["value", "score"]]
        knots = {network.names[node]: pairs.to_numpy() for node, pairs in groups}
    if (pairs := tables.get(SPREADS)) is not None:
        a, b = sorted(network.number[name] for name in ends)
        spread = max([spread, *pairs["factor"][(pairs["a"] == a) & (pairs["b"] == b)]])
    features, summary = Features(network, knots), tables[MOMENTS]["moment"] if MOMENTS in tables else ()
    return Study(features, DataMoments.of(features, np.array(summary)) if len(summary) else None, n, spread)


def _over_more_steps(study: Study, unrolled: Unrolled) -> Study:
    lags = range(unrolled.lags + unrolled.steps + 1)
    knots = {lagged_name(name, lag): pairs for name, pairs in study.features.knots.items() for lag in lags}
    moments = study.moments and extended(unrolled, study.moments, study.n)
    return replace(study, features=Features(unrolled.network, knots), moments=moments)


def _remarks(run: Record, posterior: bool) -> Iterator[str]:
    options = run.settings["options"]
    for why in run.info.get("misfits", ()):
        yield f"The model does not fit, so the interval may be too narrow. {why}"
    if adjusted_for := run.network().adjusted_for:
        yield f"The fit had already adjusted every variable for {listing(adjusted_for)}."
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
    posterior, when = "_dags" in tables, steps_back(network.names, network.history.lags)
    study = _study(run, network, (cause, outcome), _rows_behind(run, network, cause, outcome))
    ends = network.number[cause], network.number[outcome]
    unrolled = Unrolled(network, steps) if (steps := when[cause][1]) else None
    study = _over_more_steps(study, unrolled) if unrolled else study
    shares, remarks = _cases(run, network, unrolled, ends)
    found = total_effect(study, question, shares, level, posterior)
    found["summary"] = "\n".join([found.summary, *map(spelled, [*remarks, *_remarks(run, posterior)])])
    if MOMENTS not in tables:
        warnings.warn(OLDER, DgmWarning, stacklevel=3)
    return found
