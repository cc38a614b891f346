"""One answer for all the DAGs that a run leaves possible."""

from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from dgm.errors import listing
from dgm.graphs.adjustment import Adjustment
from dgm.networks.effects.cases import Case, estimate_cases
from dgm.networks.effects.question import Question
from dgm.networks.effects.standardisation import Study

ASSUMPTIONS = (
    "This assumes that the graph is right, that nothing unrecorded causes two of the variables, that there "
    "is no feedback, and that the rows are a fair sample."
)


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
        yield "The outcome is known to come before the cause, so there is no effect."
    elif not affected:
        yield (
            "No arcs lead from the cause to the outcome. The interval covers an effect too weak to have "
            "shown as an arc."
        )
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
    study: Study, question: Question, shares: dict[Adjustment, float], level: float, posterior: bool
) -> Effect:
    """Over a posterior the interval is the mixture's. Over a class it holds that of every case."""
    cases = estimate_cases(study, question, shares)
    limit = np.inf if question.state is None else 1 / abs(question.units)  # of a change in a probability
    intervals = np.clip([case.interval(level) for case in cases], -limit, limit)
    held = [case for case in cases if case.share]  # they come first
    ends = np.vstack([_mixture_interval(held, level), intervals[len(held) :]]) if posterior else intervals
    mean, lower, upper = np.clip(
        [sum(case.share * case.effect for case in held), ends.min(), ends.max()], -limit, limit
    ).tolist()
    signs = {"positive": lower > 0, "negative": upper < 0, "none": all(case.follows for case in shares)}
    effect = Effect(
        effect=mean,
        lower=min(lower, mean),
        upper=max(upper, mean),
        level=level,
        adjust=max(held, key=lambda case: case.affects).adjust,
        sign=next((sign for sign, holds in signs.items() if holds), "unknown"),
        cases=[
            {"share": case.share, "effect": case.effect, "lower": low, "upper": high, "adjust": case.adjust}
            for case, (low, high) in zip(cases, intervals.tolist(), strict=True)
        ],
    )
    headline = (
        f"{question} by {mean:.3g} ({100 * level:g}% interval {effect.lower:.3g} to {effect.upper:.3g})."
    )
    effect["summary"] = "\n".join([headline, *_sentences(effect, held, posterior), ASSUMPTIONS])
    return effect
