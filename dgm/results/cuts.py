"""Choosing edges from the candidates that a run keeps, and putting them in order."""

import click
import numpy as np
import pandas as pd

from dgm.errors import InputError, log
from dgm.model.estimate import SMALLEST_PROBABILITY, Estimate
from dgm.options import COUNT, FRACTION, choice, convert, flag

EDGE_COLUMNS = ["source", "target", "probability", "weight", "lower", "upper", "directed"]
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


def is_posterior(estimate: Estimate) -> bool:
    """Whether the edges have posterior probabilities, which a bootstrap's shares are not."""
    return estimate.has_probabilities and "bootstrap" not in estimate.info


def is_calibrated(estimate: Estimate) -> bool:
    """Whether 1 - probability is the chance that an edge is false. That takes a model that fits."""
    return is_posterior(estimate) and "misfits" not in estimate.info


def candidates(estimate: Estimate, rule: str | None) -> pd.DataFrame:
    if rule is None:
        return estimate.edges
    if not estimate.rules:
        raise InputError("--rule joins the neighbourhoods of a node-wise method, and this run has none.")
    return estimate.rules[convert("rule", choice(*estimate.rules), rule)]


def cut(
    estimate: Estimate,
    names: np.ndarray,
    threshold: float | None = None,
    fdr: float | None = None,
    top: int | None = None,
    rule: str | None = None,
) -> pd.DataFrame:
    """The chosen edges, between column numbers and in their final order."""
    limits = {"threshold": threshold, "fdr": fdr, "top": top}
    given = [flag(name) for name, value in limits.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"Give only one of {' and '.join(given)}.")
    edges = candidates(estimate, rule)
    if not given:
        return ranked(edges[edges["selected"]], names)
    if top is not None:
        if len(edges) and edges.filter(["probability", "weight", "p_value"]).isna().all(axis=None):
            log.warning("This run has no figure to rank its edges by, so --top takes them by name.")
        return ranked(ranked(edges, names, best_first=True).head(convert("top", COUNT, top)), names)
    if not estimate.has_probabilities:
        raise InputError(f"{given[0]} needs edge probabilities, and this run has none. Use --top.")
    if fdr is not None and not is_posterior(estimate):
        raise InputError(
            "--fdr needs posterior probabilities, and this run has bootstrap shares. Use --threshold."
        )
    edges = ranked(edges, names)
    probability = edges["probability"].to_numpy()
    if fdr is not None:
        if not is_calibrated(estimate):
            log.warning("The model does not fit this table, so more edges may be false than --fdr says.")
        # The expected share of false edges among the first k only rises with k (Newton et al., 2004).
        false_share = np.cumsum(1 - probability) / np.arange(1, len(edges) + 1)
        return edges[false_share <= convert("fdr", FRACTION, fdr) + 1e-12]
    threshold = convert("threshold", click.FloatRange(0, 1), threshold)
    if threshold < SMALLEST_PROBABILITY:
        log.info(f"A run keeps only the edges with probability {SMALLEST_PROBABILITY} or more.")
    return edges[probability > threshold]
