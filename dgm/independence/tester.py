"""What every conditional-independence test offers to a search."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dgm.data.table import Table

NOT_TESTED = -np.inf  # the score of a target that is in the set, or that the set determines


class Outcome(NamedTuple):
    """The result of `ci_test`: its `statistic`, `df` and `p_value`. A small p-value shows dependence."""

    statistic: float
    df: float
    p_value: float


class Star(NamedTuple):
    """A column, and the others that it may be tested against or given."""

    centre: int
    others: np.ndarray


# scorer(sets, targets)[s, t] scores the centre against others[targets[t]], given others[sets[s]].
StarScorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Tester:
    """Runs many tests at once, so that they share the work on each conditioning set.

    Among sets of one size, a score rises with the p-value. Unless a subclass has something cheaper,
    it is the p-value's logarithm.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.deepest = table.p  # the largest conditioning set that the rows allow

    def outcome(self, x: int, y: int, given: Sequence[int]) -> Outcome:
        raise NotImplementedError

    def scorers(self, stars: Sequence[Star]) -> Iterator[StarScorer]:
        raise NotImplementedError

    def seconds(self, size: int) -> float:
        """Roughly what one test takes. It decides how work is cut, so it must not be measured."""
        raise NotImplementedError

    def star_seconds(self, width: int) -> float:
        """Likewise, to get ready for the tests around one column."""
        return 5e-5

    def memory(self, widest: int) -> tuple[float, float]:
        """The bytes shared by a process, and those for one star of `widest` others."""
        raise NotImplementedError

    def to_log_p(self, scores: np.ndarray, size: int) -> np.ndarray:
        return scores

    def to_score(self, log_p: np.ndarray, size: int) -> np.ndarray:
        return log_p

    def cutoff(self, alpha: float, size: int) -> float:
        """The score above which a set of this size separates."""
        return float(self.to_score(np.log([alpha]), size)[0])

    def marginal(self, columns: range) -> np.ndarray:
        """Scores given nothing, of `columns` against all. Only those against later columns need be right."""
        p = self.table.p
        scores = np.zeros((len(columns), p))
        for row, x in zip(scores, columns, strict=True):
            row[x + 1 :] = self.against(x, np.arange(x + 1, p))
        return scores

    def are_copies(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Which pairs of columns, with these `marginal` scores, are the same but for units or labels."""
        return np.zeros(len(pairs), bool)

    def against(self, x: int, targets: np.ndarray) -> np.ndarray:
        """Scores given nothing, of one column against `targets`."""
        (scorer,) = self.scorers([Star(x, targets)])
        return scorer(np.empty((1, 0), np.int64), np.arange(len(targets)))[0]
