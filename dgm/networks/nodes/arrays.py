"""A node's numbers, from the forms in which a user may give them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from dgm.errors import InputError
from dgm.networks.nodes.states import Categorical, names_in

MAX_TABLE_CELLS = 2**24
MAX_DISCRETE_PARENTS = 30


def check_size(name: str, parent_sizes: Sequence[int], per_row: int) -> None:
    """Refuse a table before it is allocated."""
    if len(parent_sizes) > MAX_DISCRETE_PARENTS or math.prod(parent_sizes) * per_row > MAX_TABLE_CELLS:
        raise InputError(
            f"The table of {name!r}, which has {len(parent_sizes)} discrete parents, is too large: the "
            f"limits are {MAX_TABLE_CELLS:,} cells and {MAX_DISCRETE_PARENTS} parents. Use fewer parents."
        )


def condition(parents: Sequence[Categorical], row: Iterable[Any]) -> str:
    return ", ".join(f"{parent.name}={parent.states[i]}" for parent, i in zip(parents, row, strict=True))


def as_array(what: str, value: Any, parents: Sequence[Categorical], tail: tuple[int, ...] = ()) -> np.ndarray:
    """Numbers with one axis per parent, from such an array, a mapping by parents' states, or one number."""
    shape = (*[len(parent.states) for parent in parents], *tail)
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
    if not (np.isfinite(array).all() if array.ndim else math.isfinite(array)):
        raise InputError(f"{what} must hold finite numbers.")
    array.flags.writeable = False  # since queries cache what they derive
    return array if array.shape == shape else np.broadcast_to(array, flat).reshape(shape)


def _rows_in_order(what: str, rows: Mapping[Any, Any], parents: Sequence[Categorical]) -> list[Any]:
    found = {}
    for key, row in rows.items():
        if len(states := names_in(key)) != len(parents):
            raise InputError(f"{what} has the key {key!r}, but needs one state for each of its parents.")
        found[tuple(map(Categorical.position, parents, states))] = row
    try:
        return [found[row] for row in product(*(range(len(parent.states)) for parent in parents))]
    except KeyError as missing:
        raise InputError(f"{what} has no entry for {condition(parents, missing.args[0])}.") from None


def require_terms(name: str, coefficients: Any, offsets: Any) -> None:
    if not isinstance(coefficients, Mapping):
        raise InputError(f"The coefficients of {name!r} must map each parent's name to a number.")
    if not isinstance(offsets, Mapping):
        raise InputError(f"The offsets of {name!r} must map each parent's name to a number for each state.")


def as_offsets(
    name: str, offsets: Mapping[str, Any], nodes: Mapping[str, Any], tail: tuple[int, ...] = ()
) -> dict[str, np.ndarray]:
    return {
        parent: as_array(f"The offsets of {name!r} for {parent!r}", value, [nodes[parent]], tail)
        for parent, value in offsets.items()
    }
