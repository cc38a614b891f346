"""Average over a node's most probable sets of terms (Occam's window), with no random draws.

A fit costs too much here for a chain to revisit sets at random. From the mode, the best set not yet visited
is visited next, and every single change of a doubtful term to it is scored. A term's probability is its
probability given the other terms, averaged over the visited sets. That is exact if they are all the sets.
"""

import heapq
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from dgm.methods.nodewise.quasi_bayes.categories.evidence import Evidence, Fit

VISITS = 64
_DOUBT = np.log(0.01)  # a change with these log odds puts its term in doubt
_WINDOW = np.log(1e-3)  # sets this much less probable than the best are not visited

Terms = frozenset[int]


class Averages(NamedTuple):
    """One entry for each term."""

    log_odds: np.ndarray  # posterior
    occam: np.ndarray  # the deviance that it gains, less twice its log Bayes factor
    mode: Terms
    visits: int
    error: float  # the most that a probability moved in the second half of the visits


class Posterior:
    """Term k has the predictors where `owners` is k, and the prior log odds `prior[k]`."""

    def __init__(self, evidence: Evidence, owners: np.ndarray, prior: np.ndarray) -> None:
        self.evidence, self.owners, self.prior = evidence, owners, prior
        self.fit = cache(self._fit)

    def used(self, terms: Terms) -> np.ndarray:
        chosen = np.zeros(len(self.prior), bool)
        chosen[list(terms)] = True
        return np.flatnonzero(chosen[self.owners])

    def _fit(self, terms: Terms) -> Fit:
        return self.evidence.fit(self.used(terms))

    def log_density(self, terms: Terms) -> float:
        return self.fit(terms).log_evidence + sum(self.prior[k] for k in terms)

    def _nearby(self, terms: Terms, alike: np.ndarray) -> list[Terms]:
        """The sets one change away, and those where a member gives way to a term that is like it."""
        swaps = [terms ^ {k, other} for k in terms for other in np.flatnonzero(alike[k]).tolist()]
        return [terms ^ {k} for k in range(len(self.prior))] + [s for s in swaps if len(s) == len(terms)]

    def _conditional(self, sets: Iterable[Terms], k: int) -> tuple[float, float]:
        rows = []
        for terms in sets:
            inside, outside = self.fit(terms | {k}), self.fit(terms - {k})
            factor = inside.log_evidence - outside.log_evidence
            rows.append((self.log_density(terms), factor, outside.deviance - inside.deviance - 2 * factor))
        density, factor, occam = np.array(rows).T
        inside, outside = (density - np.logaddexp(0, sign * (factor + self.prior[k])) for sign in (-1, 1))
        return np.logaddexp.reduce(inside) - np.logaddexp.reduce(outside), np.average(
            occam, weights=np.exp(inside - inside.max())
        )

    def average(self, start: Terms, alike: np.ndarray) -> Averages:
        mode = start
        while self.log_density(
            best := max(self._nearby(mode, alike), key=self.log_density)
        ) > self.log_density(mode):
            mode = best
        top = self.log_density(mode)
        close = [terms for terms in self._nearby(mode, alike) if self.log_density(terms) - top > _DOUBT]
        doubtful = sorted({k for terms in close for k in terms ^ mode})
        queue = sorted((top - self.log_density(terms), sorted(terms)) for terms in (mode, *close))
        seen, visited = {mode, *close}, list[Terms]()
        while queue and len(visited) < VISITS and queue[0][0] < -_WINDOW:
            visited.append(terms := frozenset(heapq.heappop(queue)[1]))
            for changed in (terms ^ {k} for k in doubtful):
                if changed not in seen:
                    seen.add(changed)
                    heapq.heappush(queue, (top - self.log_density(changed), sorted(changed)))
        log_odds, occam = np.array(
            [self._conditional(visited if k in doubtful else [mode], k) for k in range(len(self.prior))]
        ).T
        cut_short = doubtful if len(visited) == VISITS else []
        earlier = np.array([self._conditional(visited[: VISITS // 2], k)[0] for k in cut_short])
        moves = np.abs(np.tanh(earlier / 2) - np.tanh(log_odds[cut_short] / 2)) / 2
        return Averages(log_odds, occam, mode, len(visited), float(moves.max(initial=0)))
