"""What the user knows about the graph beforehand."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dgm.kernels.pairs import pair_keys


def _no_pairs() -> np.ndarray:
    return np.empty((0, 2), np.int64)


def _among(source: Any, target: Any, keys: np.ndarray) -> np.ndarray:
    wanted = pair_keys(source, target)
    if not len(keys):
        return np.zeros(wanted.shape, bool)
    return keys[np.searchsorted(keys, wanted) % len(keys)] == wanted


@dataclass(frozen=True)
class Knowledge:
    """Rows of (source, target) column numbers. A statement about an edge lists both of its arcs.

    As `read_knowledge` returns it, every arc in `required` is allowed: a required edge that may point
    only one way is listed as that arc.
    """

    required: np.ndarray = field(default_factory=_no_pairs)  # both arcs listed: adjacent, either way
    forbidden: np.ndarray = field(default_factory=_no_pairs)  # both arcs listed: not adjacent
    tiers: np.ndarray | None = None  # per column, -1 if unplaced; no arc points to an earlier tier
    weighted: np.ndarray = field(default_factory=_no_pairs)  # edges with a prior probability, listed once
    probabilities: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the `weighted` edges
    # Masks of the columns. Only a regulator may be a parent, or a predictor in a neighbourhood's regression,
    # and only a target may have any. The pairs that they rule out are too many for `never_adjacent` to list.
    regulators: np.ndarray | None = None
    targets: np.ndarray | None = None
    notes: tuple[str, ...] = ()  # on how it was read
    lagged: np.ndarray | None = None  # a mask of the columns that hold the past

    def __bool__(self) -> bool:
        listed = self.required.size + self.forbidden.size + self.weighted.size
        return bool(listed) or self.tiers is not None or self.is_partial

    @property
    def is_partial(self) -> bool:
        """Whether regulators or targets leave only some pairs in play."""
        return self.regulators is not None or self.targets is not None

    def is_regulator(self, columns: Any) -> np.ndarray:
        return np.ones(np.shape(columns), bool) if self.regulators is None else self.regulators[columns]

    def is_target(self, columns: Any) -> np.ndarray:
        return np.ones(np.shape(columns), bool) if self.targets is None else self.targets[columns]

    def in_play(self, columns: np.ndarray) -> tuple[int, int]:
        """How many arcs among these columns go from a regulator to a target, and how many pairs they join."""
        regulators, targets = self.is_regulator(columns), self.is_target(columns)
        both = int(np.sum(regulators & targets))
        arcs = int(regulators.sum()) * int(targets.sum()) - both
        return arcs, arcs - both * (both - 1) // 2

    def allows(self, source: Any, target: Any) -> np.ndarray:
        """Whether each arc may be in a DAG: not forbidden, not against the tiers or a required arc.

        The column numbers broadcast against each other.
        """
        allowed = ~_among(source, target, self._barred)
        if self.tiers is not None:
            allowed &= (self.tiers[source] <= self.tiers[target]) | (self.tiers[target] < 0)
        return allowed & self.is_regulator(source) & self.is_target(target) if self.is_partial else allowed

    def may_join(self, a: Any, b: Any) -> np.ndarray:
        """Whether each pair may be adjacent."""
        return self.allows(a, b) | self.allows(b, a)

    def requires(self, a: Any, b: Any) -> np.ndarray:
        """Whether each pair must be adjacent."""
        return _among(np.minimum(a, b), np.maximum(a, b), pair_keys(*self.always_adjacent.T))

    @cached_property
    def required_arcs(self) -> np.ndarray:
        """The required arcs whose direction is fixed."""
        source, target = self.required.T
        return self.required[~_among(target, source, np.sort(pair_keys(source, target)))]

    @cached_property
    def always_adjacent(self) -> np.ndarray:
        """The pairs that must be joined in some way: sorted, with the lower number first."""
        return np.unique(np.sort(self.required, axis=1), axis=0)

    @cached_property
    def never_adjacent(self) -> np.ndarray:
        """The pairs that may be joined in neither direction: sorted, with the lower number first."""
        return np.unique(np.sort(self.forbidden[~self.allows(*self.forbidden.T[::-1])], axis=1), axis=0)

    def among(self, kept: np.ndarray, p: int) -> "Knowledge":
        """What it says of the `kept` columns of p, by their new positions."""
        new = np.full(p, -1)
        new[kept] = np.arange(len(kept))
        required, forbidden, weighted = new[self.required], new[self.forbidden], new[self.weighted]
        whole = (weighted >= 0).all(axis=1)
        return Knowledge(
            required[(required >= 0).all(axis=1)],
            forbidden[(forbidden >= 0).all(axis=1)],
            None if self.tiers is None else self.tiers[kept],
            weighted[whole],
            self.probabilities[whole],
            None if self.regulators is None else self.regulators[kept],
            None if self.targets is None else self.targets[kept],
            self.notes,
            None if self.lagged is None else self.lagged[kept],
        )

    def describe(self) -> str:
        """For the summary."""
        counts = {
            "required edge": len(self.always_adjacent) - len(self.required_arcs),
            "required arc": len(self.required_arcs),
            "forbidden edge": len(self.never_adjacent),
            "forbidden arc": int(self.allows(*self.forbidden.T[::-1]).sum()),
            "tier": 0 if self.tiers is None else len(np.unique(self.tiers[self.tiers >= 0])),
            "edge prior": len(self.weighted),
            "regulator": 0 if self.regulators is None else int(self.regulators.sum()),
            "target": 0 if self.targets is None else int(self.targets.sum()),
        }
        parts = [f"{count:,} {what}{'s' * (count > 1)}" for what, count in counts.items() if count]
        return " ".join([f"Prior knowledge: {', '.join(parts) or 'none'}.", *self.notes])

    @cached_property
    def _barred(self) -> np.ndarray:
        return np.sort(pair_keys(*np.concatenate([self.forbidden, self.required_arcs[:, ::-1]]).T))
