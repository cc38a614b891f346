"""Piecewise linear maps, each given by rising pairs (x, height)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dgm.data.knots import along
from dgm.errors import InputError, listing
from dgm.networks.nodes.arrays import as_array
from dgm.networks.nodes.states import names_in


def as_knots(what: str, pairs: Any, *, strictly: bool = True) -> np.ndarray:
    """Unless they rise `strictly`, the heights are free."""
    knots = as_array(what, pairs, (), (len(names_in(pairs)), 2))
    steps = np.diff(knots, axis=0)
    if len(knots) < 2 or ((steps if strictly else steps[:, 0]) <= 0).any():
        parts = "both parts" if strictly else "their first part"
        raise InputError(f"{what} must be two or more pairs that rise in {parts}.")
    return knots


def as_curves(name: str, curves: Any, coefficients: Mapping[str, Any]) -> dict[str, np.ndarray]:
    if not isinstance(curves, Mapping):
        raise InputError(f"The curves of {name!r} must map a parent's name to a list of pairs.")
    if stray := [parent for parent in curves if parent not in coefficients]:
        raise InputError(f"{name!r} has a curve for {listing(stray)}, but no coefficient.")
    return {
        parent: as_knots(f"The curve of {name!r} for {parent!r}", pairs, strictly=False)
        for parent, pairs in curves.items()
    }


def predictor(curves: Mapping[str, np.ndarray], parent: str, column: Any) -> Any:
    """What a continuous parent's coefficient multiplies."""
    return along(column, *curves[parent].T)[0] if parent in curves else column


def levelled(knots: np.ndarray) -> np.ndarray:
    """A map from values to scores that levels off one score past each end, where it would be a guess."""
    values, scores = knots.T
    limits = scores[[0, -1]] + [-1, 1]
    low, high = along(limits, scores, values)[0]
    ends = np.column_stack([[2 * low - high, low, high, 2 * high - low], limits.repeat(2)])
    return np.vstack([ends[:2], knots, ends[2:]])
