"""The DAGs that a run leaves possible, grouped by the effect that they imply, and each group's estimate."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dgm.errors import InputError
from dgm.graphs.adjustment import Adjustment, adjustment, orientations
from dgm.graphs.pdag import Pdag
from dgm.model.additive import FEWEST_ROWS
from dgm.networks.effects.question import Question
from dgm.networks.effects.standardisation import Study, estimate
from dgm.networks.sampling import draw

MOST_CASES = 128
MOST_DRAWN_CASES = 40
SAMPLES = 40_000, 400_000  # twenty for each row of the data, within these bounds


class Case(NamedTuple):
    """The DAGs that give the cause the same parents. One with no share only widens the interval."""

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


def doubted_cases(graph: Pdag, cause: int, outcome: int) -> dict[Adjustment, float]:
    """Of a graph in which the arcs that are in doubt have become edges."""
    return {
        adjustment(part, cause, outcome): 0.0
        for part in islice(orientations(graph, cause, outcome), MOST_CASES)
    }


def reversed_case(graph: Pdag, cause: int, outcome: int) -> dict[Adjustment, float]:
    """As if the arcs that lead from the outcome to the cause pointed the other way."""
    parents = frozenset(j for j in graph.parents[cause] if j != outcome and not graph.reaches(outcome, j))
    return {Adjustment(parents, parents, affects=True, follows=False): 0.0}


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


def estimate_cases(study: Study, question: Question, shares: dict[Adjustment, float]) -> list[Case]:
    network, moments = study.features.network, study.moments
    named = {case: [network.names[j] for j in sorted(case.adjust)] for case in shares}
    ends = question.cause.name, question.outcome.name
    names = sorted(set(ends).union(*named.values()))
    size = int(np.clip(20 * study.n, *SAMPLES))
    sample, cases = draw(network, names, {}, size, seed=0)[0], []
    if moments and (flat := [name for name in ends if not moments.among([name])[1].any()]):
        raise InputError(f"{flat[0]!r} does not vary in the data, so this effect cannot be estimated.")
    if moments and network.gaussian.keys() >= sample.keys():
        sample = moments.imposed_on(study.features, sample)
    if question.cause.name in network.discrete:
        _require_rows(study, question, sample[question.cause.name])
    for case, share in sorted(shares.items(), key=lambda item: -item[1]):
        some = {name: column[: int(size * np.clip(4 * share, 0.25, 1))] for name, column in sample.items()}
        figures = (0.0, 0.0) if case.follows else estimate(study, question, some, named[case])
        cases.append(Case(share, named[case], case.affects, *figures))
    return cases


def _require_rows(study: Study, question: Question, codes: np.ndarray) -> None:
    cause, moments = study.features.network.discrete[question.cause.name], study.moments
    for end in question.ends:
        pooled = moments is not None and not moments.among([cause.name])[0][end]
        if pooled or (codes == end).mean() * study.n < FEWEST_ROWS - 1:
            raise InputError(
                f"Too few rows have {cause.name} = {cause.states[end]} to tell its effect. Compare other "
                "states with --start and --end."
            )
