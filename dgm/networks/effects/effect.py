"""One answer for all the DAGs that a run leaves possible."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from dgm.errors import InputError, listing
from dgm.graphs.adjustment import Adjustment, adjustment, orientations
from dgm.graphs.pdag import Pdag
from dgm.model.additive import FEWEST_ROWS
from dgm.networks.effects.moments import Moments
from dgm.networks.effects.question import Question
from dgm.networks.effects.standardisation import estimate
from dgm.networks.factorisation import Factorisation
from dgm.networks.sampling import draw

MOST_CASES = 128
MOST_DRAWN_CASES = 40
SAMPLES = 40_000, 400_000  # twenty for each row of the data, within these bounds
ASSUMPTIONS = (
    "This assumes that the graph is right, that nothing unrecorded causes two of the variables, that there "
    "is no feedback, and that the rows are a fair sample."
)


class Case(NamedTuple):
    """The DAGs that give the cause the same parents."""

    share: float
    adjust: list[str]
    affects: bool
    mean: float  # what the regression finds, even where the DAGs have no path
    error: float

    @property
    def effect(self) -> float:
        return self.mean if self.affects else 0.0

    def interval(self, level: float) -> tuple[float, float]:
        margin = NormalDist().inv_cdf((1 + level) / 2) * self.error
        return min(self.effect, self.mean - margin), max(self.effect, self.mean + margin)


class Effect(dict[str, Any]):
    """A total effect. Its entries are also attributes, and printing it gives them in words."""

    effect: float
    lower: float
    upper: float
    level: float
    adjust: list[str]
    sign: str  # "positive", "negative", "unknown", or "none" if the outcome comes before the cause
    cases: list[dict[str, Any]]
    summary: str

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __repr__(self) -> str:
        return self.summary


def cases_of_class(graph: Pdag, cause: int, outcome: int) -> dict[Adjustment, float]:
    """Each way to direct the edges that matter, with equal shares."""
    parts = list(islice(orientations(graph, cause, outcome), MOST_CASES + 1))
    if len(parts) > MOST_CASES:
        raise InputError(
            f"The edges around the cause can be directed in more than {MOST_CASES} ways. Fit again with "
            "--knowledge that directs some of them, or with --method dag-mcmc."
        )
    counts = Counter(adjustment(part, cause, outcome) for part in parts)
    return {case: count / len(parts) for case, count in counts.items()}


def cases_of_draws(dags: Iterable[Pdag], cause: int, outcome: int) -> dict[Adjustment, float]:
    """The posterior's cases. What their DAGs all adjust for is valid in each, since it holds the parents."""
    drawn = [adjustment(dag, cause, outcome) for dag in dags]
    while len({each.parents for each in drawn}) > MOST_DRAWN_CASES:
        drawn = drawn[::2]
    groups: dict[Adjustment, list[frozenset[int]]] = {}
    for each in drawn:
        groups.setdefault(each._replace(adjust=frozenset()), []).append(each.adjust)
    return {
        case._replace(adjust=frozenset.intersection(*sets)): len(sets) / len(drawn)
        for case, sets in groups.items()
    }


def _estimate_cases(
    network: Factorisation,
    question: Question,
    shares: dict[Adjustment, float],
    moments: Moments | None,
    n: float,
) -> list[Case]:
    named = {case: [network.names[j] for j in sorted(case.adjust)] for case in shares}
    ends = question.cause.name, question.outcome.name
    names = sorted(set(ends).union(*named.values()))
    size = int(np.clip(20 * n, *SAMPLES))
    sample, cases = draw(network, names, {}, size, seed=0)[0], []
    if moments and (flat := [name for name in ends if not moments.among([name])[1].any()]):
        raise InputError(f"{flat[0]!r} does not vary in the data, so they say nothing of this effect.")
    if moments and network.gaussian.keys() >= sample.keys():
        sample = moments.imposed_on(sample)
    if question.cause.name in network.discrete:
        _require_rows(network, question, sample[question.cause.name], moments, n)
    for case, share in sorted(shares.items(), key=lambda item: -item[1]):
        some = {name: column[: int(size * np.clip(4 * share, 0.25, 1))] for name, column in sample.items()}
        figures = (0.0, 0.0) if case.follows else estimate(network, question, some, named[case], moments, n)
        cases.append(Case(share, named[case], case.affects, *figures))
    return cases


def _require_rows(
    network: Factorisation, question: Question, codes: np.ndarray, moments: Moments | None, n: float
) -> None:
    cause = network.discrete[question.cause.name]
    for end in question.ends:
        pooled = moments is not None and not moments.among([cause.name])[0][end]
        if pooled or (codes == end).mean() * n < FEWEST_ROWS - 1:
            raise InputError(
                f"Too few rows have {cause.name} = {cause.states[end]} to tell its effect. Compare other "
                "states with --start and --end."
            )


def _mixture_interval(cases: Sequence[Case], level: float) -> tuple[float, float]:
    """The quantiles of the cases' normal distributions together. It reaches 0 if no effect is that likely."""
    grid = np.array([NormalDist().inv_cdf(q) for q in np.arange(0.5, 4000) / 4000])
    points = np.concatenate([case.mean + case.error * grid for case in cases])
    weights, tail = np.repeat([case.share for case in cases], len(grid)), (1 - level) / 2
    lower, upper = np.quantile(points, [tail, 1 - tail], weights=weights, method="inverted_cdf").tolist()
    unaffected = sum(case.share for case in cases if not case.affects) > tail
    return (min(lower, 0.0), max(upper, 0.0)) if unaffected else (lower, upper)


def _sentences(effect: Effect, cases: Sequence[Case], posterior: bool) -> Iterable[str]:
    affected = sum(case.share for case in cases if case.affects)
    if effect.sign == "none":
        yield "In the graph the outcome comes before the cause, so there is no effect."
    elif not affected:
        yield "No arcs lead from the cause to the outcome. The interval holds what the data could hide."
    elif posterior:
        yield f"This averages over the posterior's DAGs. In {affected:.0%} of them there is a causal path."
    elif len(cases) > 1:
        found = ", ".join(f"{x:.3g}" for x in sorted({case.effect for case in cases})[:8])
        yield (
            f"The direction of some edges is open. The {len(cases)} ways to settle it give {found}"
            f"{' and more' if len(cases) > 8 else ''}. The figure is their mean, and the interval covers all."
        )
    if effect.sign == "unknown":
        yield "The data cannot tell the sign."
    if affected:
        where = " in the first case with an effect" if len(cases) > 1 else ""
        yield f"Adjusted for {listing(effect.adjust, 30) or 'nothing'}{where}."


def total_effect(
    network: Factorisation,
    question: Question,
    shares: dict[Adjustment, float],
    moments: Moments | None,
    n: float,
    level: float,
    posterior: bool,
) -> Effect:
    """Over a posterior the interval is the mixture's. Over a class it holds that of every case."""
    cases = _estimate_cases(network, question, shares, moments, n)
    limit = np.inf if question.state is None else 1 / abs(question.units)  # of a change in a probability
    intervals = np.clip([case.interval(level) for case in cases], -limit, limit)
    ends = _mixture_interval(cases, level) if posterior else (intervals.min(), intervals.max())
    mean, lower, upper = np.clip(
        [sum(case.share * case.effect for case in cases), *ends], -limit, limit
    ).tolist()
    signs = {"positive": lower > 0, "negative": upper < 0, "none": all(case.follows for case in shares)}
    effect = Effect(
        effect=mean,
        lower=min(lower, mean),
        upper=max(upper, mean),
        level=level,
        adjust=max(cases, key=lambda case: case.affects).adjust,
        sign=next((sign for sign, holds in signs.items() if holds), "unknown"),
        cases=[
            {"share": case.share, "effect": case.effect, "lower": low, "upper": high, "adjust": case.adjust}
            for case, (low, high) in zip(cases, intervals.tolist(), strict=True)
        ],
    )
    headline = (
        f"{question} by {mean:.3g} ({100 * level:g}% interval {effect.lower:.3g} to {effect.upper:.3g})."
    )
    effect["summary"] = "\n".join([headline, *_sentences(effect, cases, posterior), ASSUMPTIONS])
    return effect
