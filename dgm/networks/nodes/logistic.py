"""Nodes with states, regressed on parents of either kind."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from dgm.errors import InputError
from dgm.networks.nodes.arrays import as_array, as_offsets, require_terms
from dgm.networks.nodes.curves import as_curves, predictor
from dgm.networks.nodes.states import Categorical, Columns


@dataclass(frozen=True, eq=False)
class Regressed(Categorical):
    """A continuous parent adds its coefficient times its value, and a discrete one its state's offset."""

    _: KW_ONLY
    coefficients: Mapping[str, Any] = field(default_factory=dict)
    offsets: Mapping[str, Any] = field(default_factory=dict)
    curves: Mapping[str, Any] = field(default_factory=dict)  # as in `Gaussian`
    errors: Any = None  # if fitted: the standard error of each of `estimates`
    rows: Any = None  # and the observations in each state

    def __post_init__(self) -> None:
        super().__post_init__()
        require_terms(self.name, self.coefficients, self.offsets)
        if len(self.states) < 2:
            raise InputError(f"A regression needs two or more states, and {self.name!r} has one.")

    @property
    def parents(self) -> tuple[str, ...]:
        return (*self.offsets, *self.coefficients)

    @property
    def constants(self) -> np.ndarray:
        """One for each state but one."""
        raise NotImplementedError

    @property
    def estimates(self) -> np.ndarray:
        """The constants, the coefficients and the offsets, end to end."""
        parts = self.constants, *self.coefficients.values(), *self.offsets.values()
        return np.concatenate([np.ravel(part) for part in parts])

    @property
    def parameter_count(self) -> int:
        return len(self.estimates) - sum(offsets[0].size for offsets in self.offsets.values())

    def _checked(self, nodes: Mapping[str, Any], tail: tuple[int, ...], **constants: Any) -> Any:
        what = f"The coefficient of {self.name!r}"
        slopes = {name: as_array(what, value, (), tail) for name, value in self.coefficients.items()}
        offsets = as_offsets(self.name, self.offsets, nodes, tail)
        curves = as_curves(self.name, self.curves, slopes)
        rows = (
            None
            if self.rows is None
            else as_array(f"The rows of {self.name!r}", self.rows, (), (len(self.states),))
        )
        node = replace(self, coefficients=slopes, offsets=offsets, curves=curves, rows=rows, **constants)
        if self.errors is None:
            return node
        return replace(
            node, errors=as_array(f"The errors of {self.name!r}", self.errors, (), node.estimates.shape)
        )

    def state_rows(self) -> np.ndarray | None:
        return self.rows

    def _index(self, columns: Columns) -> np.ndarray:
        slopes = (
            np.multiply.outer(predictor(self.curves, name, columns[name]), slope)
            for name, slope in self.coefficients.items()
        )
        offsets = (offsets[columns[name]] for name, offsets in self.offsets.items())
        return np.asarray(sum(slopes) + sum(offsets))


@dataclass(frozen=True, eq=False)
class Logistic(Regressed):
    """A categorical variable, with a logistic regression on its parents.

    Parameters
    ----------
    name : str
        The variable.
    states : list
        Its possible values. The regression is for the log odds of the second against the first. With more
        than two it is multinomial, and each number below is a list, for all states but the first.
    intercept : float
        The log odds when the parents add nothing.
    coefficients : dict
        The slope for each continuous parent.
    offsets : dict
        For each categorical parent, a list of what each of its states adds to the log odds.

    Examples
    --------
    >>> cured = dgm.networks.Logistic("cured", ["no", "yes"], coefficients={"dose": 2})
    """

    intercept: Any = 0.0

    @property
    def constants(self) -> np.ndarray:
        return self.intercept

    def checked(self, nodes: Mapping[str, Any]) -> "Logistic":
        tail = (len(self.states) - 1,) if len(self.states) > 2 else ()
        intercept = as_array(f"The intercept of {self.name!r}", self.intercept, (), tail)
        return self._checked(nodes, tail, intercept=intercept)

    def _log_chances(self, columns: Columns) -> np.ndarray:
        odds = self.intercept + self._index(columns)
        logits = [0.0, *np.moveaxis(odds, -1, 0)] if len(self.states) > 2 else [0.0, odds]
        largest = np.maximum(0, odds.max(axis=-1) if len(self.states) > 2 else odds)
        total = largest + np.log(sum(np.exp(logit - largest) for logit in logits))
        return np.stack([logit - total for logit in logits], axis=-1)

    def chances(self, columns: Columns) -> np.ndarray:
        return np.exp(self._log_chances(columns))

    def log_factor(self, columns: Columns) -> np.ndarray:
        logs, codes = np.broadcast_arrays(
            self._log_chances(columns), np.asarray(columns[self.name])[..., None]
        )
        return np.take_along_axis(logs, codes[..., :1], axis=-1)[..., 0]


def _log_sigmoid(x: np.ndarray) -> np.ndarray:
    return np.minimum(x, 0) - np.log1p(np.exp(-abs(x)))


@dataclass(frozen=True, eq=False)
class Ordinal(Regressed):
    """An ordered categorical variable, with a proportional-odds regression on its parents.

    Parameters
    ----------
    name : str
        The variable.
    states : list
        Its possible values, in order.
    thresholds : list of float
        One fewer than the states, and increasing. The log odds of being above state k are the parents'
        terms minus `thresholds[k]`.
    coefficients, offsets : dict
        The parents' terms, as in `Logistic`.

    Examples
    --------
    >>> pain = dgm.networks.Ordinal("pain", ["mild", "strong", "severe"], [0, 2], coefficients={"age": 0.1})
    """

    thresholds: Any

    @property
    def constants(self) -> np.ndarray:
        return self.thresholds

    def checked(self, nodes: Mapping[str, Any]) -> "Ordinal":
        what = f"The thresholds of {self.name!r}"
        thresholds = as_array(what, self.thresholds, (), (len(self.states) - 1,))
        if (np.diff(thresholds) <= 0).any():
            raise InputError(f"{what} must rise.")
        return self._checked(nodes, (), thresholds=thresholds)

    def chances(self, columns: Columns) -> np.ndarray:
        above = np.tanh((self._index(columns)[..., None] - self.thresholds) / 2)
        return abs(np.diff(above, prepend=1, append=-1)) / 2

    def log_factor(self, columns: Columns) -> np.ndarray:
        """log(F(upper) - F(lower)), as a product that keeps its digits in both tails."""
        bounds = np.concatenate([[-math.inf], self.thresholds, [math.inf]])
        index, codes = self._index(columns), columns[self.name]
        spacing = np.log(-np.expm1(-np.diff(bounds)))[codes]
        return _log_sigmoid(bounds[1:][codes] - index) + _log_sigmoid(index - bounds[codes]) + spacing
