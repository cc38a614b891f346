"""A continuous node: a linear regression on its parents."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from dgm.errors import InputError
from dgm.networks.nodes.arrays import as_array, as_offsets, check_size, require_terms
from dgm.networks.nodes.curves import along, as_curves, as_knots, predictor
from dgm.networks.nodes.states import Columns, names_in


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A continuous variable, with a linear regression on its parents and normal errors.

    Parameters
    ----------
    name : str
        The variable.
    intercept, sd : float
        The regression's intercept, and the standard deviation of its errors.
    coefficients : dict
        The slope for each continuous parent.
    by : list of str
        Categorical parents that select the whole regression. Each number above may then be a dict by their
        states, or an array with an axis for each of them.
    offsets : dict
        Categorical parents that only shift the mean: for each, a list with a number for each state.
    knots : array, optional
        Increasing (value, score) pairs that transform the variable, joined by straight lines. The
        regression then relates the scores. Evidence, answers and samples are still in the values.
    curves : dict, optional
        For a continuous parent, (x, height) pairs joined by straight lines. Its slope multiplies the height.
    noise : array, optional
        Increasing (error in sds, normal deviate) pairs, which give the errors of samples another shape.

    Examples
    --------
    >>> after = dgm.networks.Gaussian("after", 28, sd=5, coefficients={"before": 0.8})
    """

    name: str
    intercept: Any = 0.0
    sd: Any = 1.0
    coefficients: Mapping[str, Any] = field(default_factory=dict)
    by: Sequence[str] = ()
    _: KW_ONLY
    offsets: Mapping[str, Any] = field(default_factory=dict)
    curves: Mapping[str, Any] = field(default_factory=dict)
    knots: Any = None
    noise: Any = None
    errors: Any = None  # if fitted: standard errors of intercept, coefficients and offsets, on a last axis
    freedom: Any = None  # and their degrees of freedom

    def __post_init__(self) -> None:
        require_terms(self.name, self.coefficients, self.offsets)
        object.__setattr__(self, "by", names_in(self.by))

    @property
    def parents(self) -> tuple[str, ...]:
        return (*self.by, *self.offsets, *self.coefficients)

    @property
    def parameter_count(self) -> int:
        return self.sd.size * (len(self.coefficients) + 2) + sum(len(x) - 1 for x in self.offsets.values())

    def checked(self, nodes: Mapping[str, Any]) -> "Gaussian":
        """This node with its numbers as arrays that fit its parents."""
        by, offsets = [nodes[name] for name in self.by], as_offsets(self.name, self.offsets, nodes)
        check_size(self.name, [len(parent.states) for parent in by], len(self.coefficients) + 2)

        def array(what: str, value: Any, *tail: int) -> np.ndarray:
            return as_array(f"The {what} of {self.name!r}", value, by, tail)

        sd = array("sd", self.sd)
        if (sd <= 0).any():
            raise InputError(f"The sd of {self.name!r} must be positive.")
        fitted, terms = self.errors is not None, 1 + len(self.coefficients) + sum(map(len, offsets.values()))
        return replace(
            self,
            intercept=array("intercept", self.intercept),
            sd=sd,
            coefficients={name: array("coefficient", value) for name, value in self.coefficients.items()},
            offsets=offsets,
            curves=as_curves(self.name, self.curves, self.coefficients),
            knots=None if self.knots is None else as_knots(f"The knots of {self.name!r}", self.knots),
            noise=None if self.noise is None else as_knots(f"The noise of {self.name!r}", self.noise),
            errors=array("errors", self.errors, terms) if fitted else None,
            freedom=array("freedom", self.freedom) if fitted else None,
        )

    def to_scores(self, values: Any) -> Any:
        return values if self.knots is None else along(values, *self.knots.T)[0]

    def to_values(self, scores: Any) -> Any:
        if self.knots is None:
            return scores
        # A count or a concentration stays at or above 0 past the lowest knot too.
        return np.maximum(along(scores, *self.knots.T[::-1])[0], 0 if self.knots[0, 0] >= 0 else -np.inf)

    @property
    def corners(self) -> np.ndarray:
        """The scores between and beyond which `to_values` is linear."""
        return np.union1d(self.knots[:, 1], self.to_scores(min(self.knots[0, 0], 0)))

    def log_jacobian(self, values: Any) -> Any:
        """What turns a log density of scores into one of values."""
        return 0 if self.knots is None else np.log(along(values, *self.knots.T)[1])

    def equation(self, columns: Columns) -> tuple[Any, dict[str, Any], Any]:
        """The part of the mean that `columns` decide, the slopes of parents that they lack, and the sd."""
        row = tuple(columns[name] for name in self.by)
        known = sum((offsets[columns[name]] for name, offsets in self.offsets.items()), self.intercept[row])
        slopes = {}
        for name, slope in self.coefficients.items():
            if name in columns:
                known = known + slope[row] * predictor(self.curves, name, columns[name])
            else:
                slopes[name] = slope[row]
        return known, slopes, self.sd[row]

    def shaped(self, deviates: np.ndarray) -> np.ndarray:
        """Standard normal draws as this node's residuals, in sds."""
        return deviates if self.noise is None else along(deviates, *self.noise.T[::-1])[0]

    def log_factor(self, columns: Columns) -> Any:
        """The log density of this node's own score."""
        mean, _, sd = self.equation(columns)
        return -(((columns[self.name] - mean) / sd) ** 2 + math.log(math.tau)) / 2 - np.log(sd)
