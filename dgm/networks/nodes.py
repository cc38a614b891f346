"""A variable and its distribution given its parents."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from dgm.data.table import Label
from dgm.errors import InputError, listing

MAX_TABLE_CELLS = 2**24
MAX_DISCRETE_PARENTS = 30
ROW_TOLERANCE = 0.002  # probabilities rounded to three decimals pass, and are rescaled


def check_size(name: str, parent_sizes: Sequence[int], per_row: int) -> None:
    """Refuse a table before it is allocated."""
    if len(parent_sizes) > MAX_DISCRETE_PARENTS or math.prod(parent_sizes) * per_row > MAX_TABLE_CELLS:
        raise InputError(
            f"The table of {name!r}, which has {len(parent_sizes)} discrete parents, is too large: the "
            f"limits are {MAX_TABLE_CELLS:,} cells and {MAX_DISCRETE_PARENTS} parents. Use fewer parents."
        )


def names_in(names: Any) -> tuple[Any, ...]:
    """One name, or several."""
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)


def improper_rows(table: np.ndarray) -> np.ndarray:
    """Which rows, along the last axis, are not probability distributions."""
    with np.errstate(over="ignore", invalid="ignore"):
        return ~((table >= 0).all(axis=-1) & (abs(table.sum(axis=-1) - 1) <= ROW_TOLERANCE))


def condition(parents: Sequence["Discrete"], row: Iterable[Any]) -> str:
    return ", ".join(f"{parent.name}={parent.states[i]}" for parent, i in zip(parents, row, strict=True))


def _array(what: str, value: Any, parents: Sequence["Discrete"], tail: tuple[int, ...] = ()) -> np.ndarray:
    """Numbers with one axis per parent, from such an array, a mapping by parents' states, or one number."""
    shape = (*(len(parent.states) for parent in parents), *tail)
    if isinstance(value, Mapping):
        value = _rows_in_order(what, value, parents)
        flat = (len(value), *tail)
    else:
        flat = shape
    try:
        array = np.array(value, float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be a rectangular array of numbers.") from None
    if array.shape != flat and (array.ndim or tail):
        raise InputError(f"{what} must have the shape {flat}, by its parents and states, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{what} must hold finite numbers.")
    return np.broadcast_to(array, flat).reshape(shape)  # read-only, since queries cache what they derive


def _rows_in_order(what: str, rows: Mapping[Any, Any], parents: Sequence["Discrete"]) -> list[Any]:
    found = {}
    for key, row in rows.items():
        if len(states := names_in(key)) != len(parents):
            raise InputError(f"{what} has the key {key!r}, but needs one state for each of its parents.")
        found[tuple(map(Discrete.position, parents, states))] = row
    try:
        return [found[row] for row in product(*(range(len(parent.states)) for parent in parents))]
    except KeyError as missing:
        raise InputError(f"{what} has no entry for {condition(parents, missing.args[0])}.") from None


@dataclass(frozen=True, eq=False)
class Discrete:
    """`table[i, j, ..., k]` is the probability of state k, given states i, j, ... of the parents.

    `table` may also be a mapping from a tuple of the parents' states to a row of probabilities.
    """

    name: str
    states: Sequence[Label]
    table: Any
    parents: Sequence[str] = ()
    _: KW_ONLY
    rows: Any = None  # if fitted: the observations behind each row of the table
    prior_rows: float = 0  # and the Dirichlet prior's weight in each; 0 for maximum likelihood

    def __post_init__(self) -> None:
        states = tuple(s.item() if isinstance(s, np.generic) else s for s in names_in(self.states))
        if not states or not all(isinstance(state, Label) and state == state for state in states):
            raise InputError(f"The states of {self.name!r} must be one or more texts, numbers or booleans.")
        if not len(set(states)) == len(set(map(str, states))) == len(states):
            raise InputError(f"The variable {self.name!r} has the same state twice: {listing(states)}.")
        object.__setattr__(self, "states", states)
        object.__setattr__(self, "parents", names_in(self.parents))

    @property
    def by(self) -> Sequence[str]:
        """The discrete parents, as for a Gaussian node."""
        return self.parents

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {str(state): i for i, state in enumerate(self.states)}

    def position(self, state: Any) -> int:
        """Where `state` is in `states`. Text stands for a number or a boolean, and case may differ."""
        if str(state) in self._positions:
            return self._positions[str(state)]
        alike = [i for i, label in enumerate(self.states) if _plain(label) == _plain(state)]
        if len(alike) != 1:
            raise InputError(
                f"{self.name!r} has no state {str(state)!r}. Its states are {listing(self.states, 50)}."
            )
        return alike[0]

    def checked(self, by: Sequence["Discrete"]) -> "Discrete":
        """This node with its numbers as arrays that fit its parents."""
        check_size(self.name, [len(parent.states) for parent in by], len(self.states))
        what = f"The table of {self.name!r}"
        table = _array(what, self.table, by, (len(self.states),))
        if (improper := improper_rows(table)).any():
            row = np.unravel_index(improper.argmax(), improper.shape)
            given = f" for {condition(by, row)}" if by else ""
            raise InputError(f"{what} must have probabilities that sum to 1, but has {table[row]}{given}.")
        totals = table.sum(axis=-1, keepdims=True)
        table = table / np.where(abs(totals - 1) > 1e-14, totals, 1)  # so that reading back changes nothing
        table.flags.writeable = False
        rows = None if self.rows is None else _array(f"The rows of {self.name!r}", self.rows, by)
        prior_rows = float(_array(f"The prior of {self.name!r}", self.prior_rows, ()))
        return replace(self, table=table, rows=rows, prior_rows=prior_rows)


def _plain(label: Any) -> Any:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(label, bool | np.bool_):
            return float(label)
    return str(label).strip().casefold()


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Normal around `intercept` plus the sum of `coefficients[parent]` times each continuous parent.

    With discrete parents `by`, each number may be an array with an axis for each of them, or a mapping
    from their states. With `knots`, rising pairs (value, score), the equation holds between the scores,
    which are piecewise linear in the values; evidence, answers and samples are still values.
    """

    name: str
    intercept: Any = 0.0
    sd: Any = 1.0
    coefficients: Mapping[str, Any] = field(default_factory=dict)
    by: Sequence[str] = ()
    _: KW_ONLY
    knots: Any = None
    errors: Any = None  # if fitted: standard errors of the intercept and the coefficients, on the last axis
    freedom: Any = None  # and their degrees of freedom

    def __post_init__(self) -> None:
        if not isinstance(self.coefficients, Mapping):
            raise InputError(f"The coefficients of {self.name!r} must map each parent's name to a number.")
        object.__setattr__(self, "by", names_in(self.by))

    @property
    def parents(self) -> tuple[str, ...]:
        return (*self.by, *self.coefficients)

    def checked(self, by: Sequence[Discrete]) -> "Gaussian":
        """This node with its numbers as arrays that fit its parents."""
        check_size(self.name, [len(parent.states) for parent in by], len(self.coefficients) + 2)

        def array(what: str, value: Any, *tail: int) -> np.ndarray:
            return _array(f"The {what} of {self.name!r}", value, by, tail)

        sd = array("sd", self.sd)
        if (sd <= 0).any():
            raise InputError(f"The sd of {self.name!r} must be positive.")
        fitted = self.errors is not None
        return replace(
            self,
            intercept=array("intercept", self.intercept),
            sd=sd,
            coefficients={name: array("coefficient", value) for name, value in self.coefficients.items()},
            knots=None if self.knots is None else self._checked_knots(),
            errors=array("errors", self.errors, len(self.coefficients) + 1) if fitted else None,
            freedom=array("freedom", self.freedom) if fitted else None,
        )

    def _checked_knots(self) -> np.ndarray:
        knots = _array(f"The knots of {self.name!r}", self.knots, (), (len(names_in(self.knots)), 2))
        if len(knots) < 2 or (knots[1:] <= knots[:-1]).any():
            raise InputError(f"The knots of {self.name!r} must be two or more pairs that rise in both parts.")
        return knots

    def to_scores(self, values: Any) -> Any:
        return values if self.knots is None else _along(values, *self.knots.T)[0]

    def to_values(self, scores: Any) -> Any:
        if self.knots is None:
            return scores
        # A count or a concentration stays at or above 0 past the lowest knot too.
        return np.maximum(_along(scores, *self.knots.T[::-1])[0], 0 if self.knots[0, 0] >= 0 else -np.inf)

    def log_jacobian(self, values: Any) -> Any:
        """What turns a log density of scores into one of values."""
        return 0 if self.knots is None else np.log(_along(values, *self.knots.T)[1])

    def mean(self, row: Any, scores: Mapping[str, Any]) -> Any:
        """Given the flat number of the discrete parents' configuration, and the others' scores."""
        terms = (slope.ravel()[row] * scores[parent] for parent, slope in self.coefficients.items())
        return sum(terms, self.intercept.ravel()[row])

    def log_density(self, row: Any, scores: Mapping[str, Any]) -> Any:
        """Of this node's own score, which is in `scores` too."""
        sd = self.sd.ravel()[row]
        return -(((scores[self.name] - self.mean(row, scores)) / sd) ** 2 + math.log(math.tau)) / 2 - np.log(
            sd
        )


def _along(x: Any, xs: np.ndarray, ys: np.ndarray) -> tuple[Any, Any]:
    """The height and the slope of the line through (xs, ys), which runs straight on past its ends."""
    piece = np.searchsorted(xs[1:-1], x)
    slope = (np.diff(ys) / np.diff(xs))[piece]
    return ys[piece] + slope * (x - xs[piece]), slope


Node = Discrete | Gaussian
