"""Which change in the cause is meant, and which measure of the outcome."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dgm.errors import InputError
from dgm.networks.factorisation import Factorisation, observed
from dgm.networks.nodes import Gaussian, Node
from dgm.networks.sampling import draw

MEAN = "mean"


def _default_range(network: Factorisation, cause: Gaussian) -> tuple[float, float]:
    """About the quartiles, or wider if ties make those equal."""
    values = cause.to_values(draw(network, [cause.name], {}, 100_000, seed=0)[0][cause.name])
    ranges = [np.quantile(values, [share, 1 - share]) for share in (0.25, 0.1, 0.01)]
    low, high = max(ranges, key=lambda ends: ends[1] - ends[0] > values.std() / 10)
    digits = 1 - int(np.floor(np.log10(high - low or 1)))
    return round(float(low), digits) + 0.0, round(float(high), digits) + 0.0  # never -0


def _level_values(outcome: Any) -> np.ndarray:
    if any(isinstance(state, str) for state in outcome.states):
        raise InputError(f"The states of {outcome.name!r} are not numbers, so it has no mean. Name a state.")
    return np.array(outcome.states, float)


@dataclass(frozen=True)
class Question:
    cause: Node
    outcome: Node
    ends: tuple[Any, Any]  # the two settings of the cause, as positions among its states or as values
    state: int | None  # the outcome's state whose probability is wanted, or None for its mean

    @classmethod
    def of(
        cls, network: Factorisation, cause: str, outcome: str, start: Any, end: Any, state: Any
    ) -> "Question":
        x, y = network[cause], network[outcome]
        if x is y:
            raise InputError(f"{cause!r} is both the cause and the outcome. Name two different variables.")
        if constant := [
            node.name for node in (x, y) if not isinstance(node, Gaussian) and len(node.states) < 2
        ]:
            raise InputError(
                f"{constant[0]!r} does not vary in the data, so this effect cannot be estimated."
            )
        low, high = (None if value is None else observed(x, value) for value in (start, end))
        usual = _default_range(network, x) if isinstance(x, Gaussian) else (int(high == 0), int(low != 1))
        ends = usual[0] if low is None else low, usual[1] if high is None else high
        if ends[0] == ends[1]:
            raise InputError(f"--start and --end set {cause!r} alike. Give two different states or values.")
        if isinstance(y, Gaussian):
            if state not in (None, MEAN):
                raise InputError(f"{outcome!r} is continuous, so it has no states. Leave out --state.")
            return cls(x, y, ends, None)
        if state == MEAN and y.find(state) is None:
            _level_values(y)
            return cls(x, y, ends, None)
        return cls(x, y, ends, 1 if state is None else y.position(state))

    @property
    def settings(self) -> np.ndarray:
        """The `ends` as codes or scores."""
        ends = np.array(self.ends)
        return self.cause.to_scores(ends) if isinstance(self.cause, Gaussian) else ends

    @property
    def units(self) -> float:
        """How many units of the cause lie between the ends."""
        return self.ends[1] - self.ends[0] if isinstance(self.cause, Gaussian) else 1

    @property
    def measure(self) -> np.ndarray:
        """The response, as weights on the outcome's indicators, or on its one number."""
        if isinstance(self.outcome, Gaussian):
            return np.ones(1)
        if self.state is None:
            return _level_values(self.outcome)
        return np.eye(len(self.outcome.states))[self.state]

    def __str__(self) -> str:
        x, y = self.cause, self.outcome
        if isinstance(x, Gaussian):
            change = f"One more unit of {x.name}, on average from {self.ends[0]:g} to {self.ends[1]:g},"
        else:
            change = f"Setting {x.name} to {x.states[self.ends[1]]} rather than {x.states[self.ends[0]]}"
        if isinstance(y, Gaussian) or self.state is None:
            return f"{change} changes the mean of {y.name}"
        return f"{change} changes the probability of {y.name} = {y.states[self.state]}"
