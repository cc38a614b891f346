"""What all nodes with states have in common."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dgm.data.names import plain_word
from dgm.data.table import Label
from dgm.errors import InputError, listing

Columns = Mapping[str, Any]


def names_in(names: Any) -> tuple[Any, ...]:
    """One name, or several."""
    if isinstance(names, tuple):
        return names
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)


def _plain(label: Any) -> Any:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(label, bool | np.bool_):
            return float(label)
    return plain_word(str(label).strip()).casefold()


@dataclass(frozen=True, eq=False)
class Categorical:
    name: str
    states: Sequence[Label]
    _: KW_ONLY
    cuts: Any = None  # if the states are ranges of a measurement: the highest value of each but the last

    def __post_init__(self) -> None:
        states = names_in(self.states)
        if set(map(type, states)) != {str}:
            states = tuple(s.item() if isinstance(s, np.generic) else s for s in states)
            if not states or not all(isinstance(state, Label) and state == state for state in states):
                raise InputError(
                    f"The states of {self.name!r} must be one or more texts, numbers or booleans."
                )
        if not len(set(states)) == len(set(map(str, states))) == len(states):
            raise InputError(f"The variable {self.name!r} has the same state twice: {listing(states)}.")
        object.__setattr__(self, "states", states)
        if self.cuts is not None:
            cuts = [_plain(cut) for cut in names_in(self.cuts)]
            numbers = all(isinstance(cut, float) and math.isfinite(cut) for cut in cuts)
            if not numbers or len(cuts) != len(states) - 1 or (np.diff(cuts) <= 0).any():
                raise InputError(f"The cuts of {self.name!r} must rise, and be one fewer than its states.")
            object.__setattr__(self, "cuts", np.array(cuts))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {str(state): i for i, state in enumerate(self.states)}

    def find(self, state: Any) -> int | None:
        """Where `state` is in `states`. Text stands for a number or a boolean, and case may differ."""
        if str(state) in self._positions:
            return self._positions[str(state)]
        plain = _plain(state)
        if len(alike := [i for i, label in enumerate(self.states) if _plain(label) == plain]) == 1:
            return alike[0]
        if self.cuts is not None and isinstance(plain, float) and math.isfinite(plain):
            return int(np.searchsorted(self.cuts, plain))
        return None

    def position(self, state: Any) -> int:
        if (position := self.find(state)) is None:
            raise InputError(
                f"{self.name!r} has no state {str(state)!r}. Its states are {listing(self.states, 50)}."
            )
        return position

    def state_rows(self) -> np.ndarray | None:
        """If the node was fitted, how many rows had each state."""
        raise NotImplementedError

    def chances(self, columns: Columns) -> np.ndarray:
        """The probability of each state, on a last axis, given the parents."""
        raise NotImplementedError

    def log_factor(self, columns: Columns) -> np.ndarray:
        """The log probability of this node's own state."""
        raise NotImplementedError
