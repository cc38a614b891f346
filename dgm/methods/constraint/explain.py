"""Why PC did or did not join two variables, from what a run stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dgm.errors import InputError, listing
from dgm.model.estimate import Estimate
from dgm.model.knowledge import Knowledge

if TYPE_CHECKING:
    from dgm.methods.constraint.skeleton import Separations


@dataclass(frozen=True)
class Explanation:
    """`given` is the separating set, if a test removed the edge; `p_value` is the pair's largest, if kept."""

    adjacent: bool
    reason: str
    given: tuple[str, ...] | None = None
    p_value: float | None = None

    def __str__(self) -> str:
        return self.reason


def separation_tables(separations: Sequence["Separations"], knowledge: Knowledge) -> dict[str, pd.DataFrame]:
    """Column numbers rather than names, and the sets laid end to end: about 20 bytes a pair."""
    pairs = np.concatenate([found.pairs for found in separations])
    listed = {
        "source": pairs[:, 0],
        "target": pairs[:, 1],
        "p_value": np.concatenate([np.exp(found.log_p) for found in separations], dtype=np.float32),
        "size": np.arange(len(separations), dtype=np.int16).repeat(
            [len(found.pairs) for found in separations]
        ),
    }
    members = np.concatenate([found.sets.ravel() for found in separations], dtype=np.int32)
    return {
        "_separations": pd.DataFrame(listed, copy=False),
        "_separating_sets": pd.DataFrame({"member": members}, copy=False),
        "_forbidden": pd.DataFrame(knowledge.never_adjacent, columns=["source", "target"]),
    }


def _rows(table: pd.DataFrame, a: Any, b: Any) -> np.ndarray:
    source, target = table["source"], table["target"]
    return np.flatnonzero((source == a) & (target == b) | (source == b) & (target == a))


def why(estimate: Estimate, names: np.ndarray, a: Any, b: Any) -> Explanation:
    numbers, a, b = {name: j for j, name in enumerate(names)}, str(a), str(b)
    if unknown := [name for name in (a, b) if name not in numbers]:
        raise InputError(f"The run has no variable {listing(unknown)}. It has {listing(names)}.")
    if a == b:
        raise InputError("Name two different variables.")
    tables, ends = estimate.tables, (numbers[a], numbers[b])
    both, alpha = f"{a!r} and {b!r}", f"alpha = {estimate.info['alpha']:g}"

    edges = estimate.edges[estimate.edges["selected"]]  # the bootstrap adds others
    if len(rows := _rows(edges, *ends)):
        p_value = float(edges["p_value"].iloc[rows[0]])
        if np.isnan(p_value):
            return Explanation(True, f"{both} are joined because the prior knowledge requires it.")
        reason = f"{both} are joined: no test separated them (largest p = {p_value:.3g}, {alpha})."
        if not edges.iloc[rows[0]].get("fully_tested", True):
            reason += " There were too many conditioning sets to try them all."
        return Explanation(True, reason, p_value=p_value)
    if len(_rows(tables["_forbidden"], *ends)):
        return Explanation(False, f"{both} were not tested: the prior knowledge forbids the edge.")
    if len(rows := _rows(tables["_separations"], *ends)):
        sizes = tables["_separations"]["size"].to_numpy()
        p_value = float(tables["_separations"]["p_value"][rows[0]])
        members = tables["_separating_sets"]["member"].to_numpy()[sizes[: rows[0]].sum() :][: sizes[rows[0]]]
        given = tuple(sorted(names[members]))
        reason = f"{both} test as independent given {listing(given, len(given)) or 'nothing'}"
        return Explanation(False, f"{reason} (p = {p_value:.3g}, above {alpha}).", given, p_value)
    conflicts = tables["conflicts"]
    if len(rows := _rows(conflicts := conflicts[conflicts["wanted"] == "edge"], a, b)):
        return Explanation(False, f"{both} are dependent, but {conflicts['problem'].iloc[rows[0]]}.")
    return Explanation(
        False, f"{both} test as independent with no other variable held fixed (p above {alpha}).", ()
    )
