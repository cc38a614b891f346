"""Tests given as a function `(data, x, y, given) -> p-value`: a user's own, or a graph's d-separations."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.errors import InputError
from dgm.graphs import Graph
from dgm.independence.tester import NOT_TESTED, Outcome, Star, StarScorer, Tester


@dataclass(frozen=True)
class Oracle:
    """An independence test that reads the right answer off a known DAG, to give to pc as `test`.

    Its p-value is 1 where `graph` d-separates the variables, and otherwise 0.
    """

    graph: Graph

    def __call__(self, data: Any, x: str, y: str, given: Sequence[str] = ()) -> float:
        return float(self.graph.d_separated(x, y, list(given)))


class FunctionTester(Tester):
    def __init__(self, table: Table, function: Callable[..., Any]) -> None:
        super().__init__(table)
        self.function = function

    def outcome(self, x: int, y: int, given: Sequence[int]) -> Outcome:
        # Sorted names keep the order of the columns from a function that is not symmetric.
        pair, names = sorted(self.table.names[[x, y]]), sorted(self.table.names[list(given)])
        answer = self.function(self.table.cached(_frame), *pair, names)
        p_value = getattr(answer, "p_value", getattr(answer, "pvalue", answer))
        if (
            not isinstance(p_value, int | float | np.number)
            or isinstance(p_value, bool)
            or not 0 <= p_value <= 1
        ):
            raise InputError(
                f"The test returned {answer!r} for {pair[0]!r} and {pair[1]!r} given {names}. "
                "It must return a p-value between 0 and 1."
            )
        return answer if isinstance(answer, Outcome) else Outcome(0.0, 0.0, float(p_value))

    def scorers(self, stars: Sequence[Star]) -> Iterator[StarScorer]:
        return (partial(self._scores, star) for star in stars)

    def seconds(self, size: int) -> float:
        return 1e-4

    def memory(self, widest: int) -> tuple[float, float]:
        return 16 * self.table.n * self.table.p, 0

    def _scores(self, star: Star, sets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        scores = np.full((len(sets), len(targets)), NOT_TESTED)
        for s, given in enumerate(star.others[sets].tolist()):
            for t, target in enumerate(star.others[targets].tolist()):
                if target not in given:
                    scores[s, t] = math.log(max(self.outcome(star.centre, target, given).p_value, 1e-300))
        return scores


def _frame(table: Table) -> pd.DataFrame:
    """The table with categories as their labels."""
    columns = zip(table.columns, table.read().T, strict=True)
    return pd.DataFrame(
        {c.name: pd.Index(c.levels)[cells.astype(int)] if c.levels else cells for c, cells in columns}
    )
