"""Choosing edges from the candidates that a run keeps, and putting them in order."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

import click
import numpy as np
import pandas as pd

from dgm.data.names import select
from dgm.errors import InputError, listing, log
from dgm.model.estimate import SMALLEST_PROBABILITY, WEIGHT_IN, Estimate, edge_table
from dgm.options import COUNT, FRACTION, choice, convert, flag

EDGE_COLUMNS = ["source", "target", "probability", "weight", "lower", "upper", "directed"]
LIMITS = ("threshold", "fdr", "top")
PROBABILITY_DECIMALS = 6
WEIGHT_DIGITS = 10  # significant ones: a regression coefficient can have any size


def significant(values: np.ndarray, digits: int) -> np.ndarray:
    """Round to significant digits. Powers of ten up to 1e22 are exact, so results print short."""
    with np.errstate(all="ignore"):
        shift = digits - 1 - np.floor(np.log10(np.abs(values)))
        up, down = 10.0 ** np.maximum(shift, 0), 10.0 ** np.maximum(-shift, 0)
        rounded = np.rint(values * up / down) * down / up
    extreme = np.flatnonzero(np.isfinite(shift) & (np.abs(shift) > 22))
    rounded[extreme] = [float(f"{value:.{digits}g}") for value in values[extreme]]
    return np.where(np.isfinite(shift), rounded, values) + 0.0  # adding 0 turns -0 into 0


def ranked(edges: pd.DataFrame, names: np.ndarray, *, best_first: bool = False) -> pd.DataFrame:
    """Round the figures, then sort on them: by probability, by absolute weight, by name.

    `best_first` puts p-values before names. They are all that tells PC's edges between categories apart.
    """
    columns = {name: cells.to_numpy() for name, cells in edges.items()}
    columns["probability"] = columns["probability"].round(PROBABILITY_DECIMALS)
    for name in ("weight", "lower", "upper"):
        columns[name] = significant(columns[name], WEIGHT_DIGITS)
    alphabetical = np.empty(len(names), np.int64)
    alphabetical[sorted(range(len(names)), key=names.tolist().__getitem__)] = np.arange(len(names))
    by_name = alphabetical[columns["source"]] * len(names) + alphabetical[columns["target"]]
    by_p_value = [columns["p_value"]] if best_first and "p_value" in columns else []
    order = np.lexsort((by_name, *by_p_value, -np.abs(columns["weight"]), -columns["probability"]))
    return pd.DataFrame({name: cells[order] for name, cells in columns.items()}, copy=False)


class CutKeywords(TypedDict, total=False):
    """A `Cut` as callers give it. `Result.edges` describes each keyword."""

    threshold: float | None
    fdr: float | None
    top: int | None
    rule: str | None
    group: str | None
    differences: bool
    around: str | Iterable[str] | None


@dataclass(frozen=True)
class Cut:
    """Which edges: from which of a run's lists, how far down it, and of which variables."""

    threshold: float | None = None
    fdr: float | None = None
    top: int | None = None
    rule: str | None = None
    group: str | None = None
    differences: bool = False
    around: tuple[str, ...] = ()

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Cut":
        if unknown := [name for name in given if name not in _TYPES]:
            raise InputError(
                f"There is no option {listing(unknown)} here. A cut takes {', '.join(_TYPES)}. "
                "A picture also takes `modules`, your own groups of variables."
            )
        cut = cls(**{name: _TYPES[name](value) for name, value in given.items() if value is not None})
        for rivals in (LIMITS, ("rule", "group", "differences")):
            if len(both := [flag(name) for name in rivals if name in cut.given]) > 1:
                raise InputError(f"Give only one of {' and '.join(both)}.")
        return cut

    @property
    def given(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and value is not False and value != ()
        }


_TYPES: dict[str, Callable[[Any], Any]] = {
    "threshold": partial(convert, "threshold", click.FloatRange(0, 1)),
    "fdr": partial(convert, "fdr", FRACTION),
    "top": partial(convert, "top", COUNT),
    "rule": str,
    "group": str,
    "differences": bool,
    "around": lambda names: (names,) if isinstance(names, str) else tuple(map(str, names)),
}


def _differences(table: pd.DataFrame) -> pd.DataFrame:
    """As a table of edges, whose weight is the range of the groups' weights."""
    weights = {str(name): table[name].to_numpy(float) for name in table if str(name).startswith(WEIGHT_IN)}
    return edge_table(
        table["source"].to_numpy(),
        table["target"].to_numpy(),
        probability=table["probability"].to_numpy(),
        weight=np.ptp(np.nan_to_num(list(weights.values())), axis=0),
        selected=table["selected"].to_numpy(),
        **{name: significant(cells, WEIGHT_DIGITS) for name, cells in weights.items()},
    )


def candidates(estimate: Estimate, cut: Cut) -> pd.DataFrame:
    """The whole list that `cut` chooses from."""
    if cut.rule is not None:
        if not estimate.rules:
            raise InputError(
                "--rule applies only to methods that regress each variable on the others: quasi-bayes, "
                "lasso and scaled-lasso."
            )
        return estimate.rules[convert("rule", choice(*estimate.rules), cut.rule)]
    if cut.group is None and not cut.differences:
        return estimate.edges
    if estimate.differences is None:
        raise InputError("This run has no groups of rows. Fit with --groups COLUMN to get them.")
    if cut.differences:
        return _differences(estimate.differences)
    if cut.group not in estimate.groups:
        raise InputError(
            f"--group: there is no group {cut.group!r}. The groups are {listing(estimate.groups)}."
        )
    return estimate.groups[cut.group]


def _within_limit(estimate: Estimate, names: np.ndarray, cut: Cut) -> pd.DataFrame:
    edges = candidates(estimate, cut)
    if cut.top is not None:
        if len(edges) and edges.filter(["probability", "weight", "p_value"]).isna().all(axis=None):
            log.warning(
                "This run has no probability or weight to rank its edges by, so --top takes them by name."
            )
        return ranked(ranked(edges, names, best_first=True).head(cut.top), names)
    if cut.threshold is None and cut.fdr is None:
        return ranked(edges[edges["selected"]], names)
    if not estimate.has_probabilities:
        option = "--threshold" if cut.fdr is None else "--fdr"
        raise InputError(f"{option} needs edge probabilities, and this run has none. Use --top.")
    edges = ranked(edges, names)
    probability = edges["probability"].to_numpy()
    if cut.threshold is not None:
        if cut.threshold < SMALLEST_PROBABILITY:
            log.info(f"A run keeps only the edges with probability {SMALLEST_PROBABILITY} or more.")
        return edges[probability > cut.threshold]
    if not estimate.is_posterior:
        raise InputError(
            "--fdr needs posterior probabilities, and this run has bootstrap shares. Use --threshold."
        )
    if estimate.misfit:
        log.warning("The model does not fit this table, so more edges may be false than --fdr says.")
    # The expected share of false edges among the first k only rises with k (Newton et al., 2004).
    false_share = np.cumsum(1 - probability) / np.arange(1, len(edges) + 1)
    return edges[false_share - 1e-12 <= cut.fdr]


def variables_around(cut: Cut, names: np.ndarray) -> list[int]:
    return sorted(select(cut.around, names.tolist(), "--around"))


def chosen(estimate: Estimate, names: np.ndarray, cut: Cut) -> pd.DataFrame:
    """The edges of `cut`, between column numbers and in their final order."""
    edges = _within_limit(estimate, names, cut)
    if not cut.around:
        return edges
    return edges[np.isin(edges[["source", "target"]], variables_around(cut, names)).any(axis=1)]
