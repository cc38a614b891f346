"""What a method returns. It is plain data, so a stored run opens without the method's code."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

Z_95 = 1.959964  # a 95% interval reaches this many standard errors each way
SMALLEST_PROBABILITY = 0.01  # a run keeps the edges at or above this
WEIGHT_IN = "weight_"  # before a group's name, in the headings of `Estimate.differences`


def edge_table(
    source: np.ndarray,
    target: np.ndarray,
    *,
    probability: Any = np.nan,
    weight: Any = np.nan,
    lower: Any = np.nan,
    upper: Any = np.nan,
    directed: Any = False,
    selected: Any = True,
    **details: np.ndarray,
) -> pd.DataFrame:
    """Candidate edges between column numbers, with source < target unless `directed`.

    `selected` marks the method's own cut. NaN means that the method gives no such figure.
    `details` are further columns, such as a p-value.
    """
    pairs = {"source": np.asarray(source, np.int64), "target": np.asarray(target, np.int64)}
    figures = {"probability": probability, "weight": weight, "lower": lower, "upper": upper}
    columns = {name: np.full(len(source), value, float) for name, value in figures.items()}
    columns |= {
        "directed": np.full(len(source), directed, bool),
        "selected": np.full(len(source), selected, bool),
    }
    return pd.DataFrame(pairs | columns | details)


def sparse_precision(edges: pd.DataFrame, diagonal: np.ndarray) -> Any:
    """The precision matrix with this diagonal whose partial correlations are the selected edges' weights."""
    from scipy.sparse import csr_array

    source, target, weight = (
        edges[name].to_numpy()[edges.selected] for name in ("source", "target", "weight")
    )
    values, own = -weight * np.sqrt(diagonal[source] * diagonal[target]), np.arange(len(diagonal))
    return csr_array(
        (np.r_[values, values, diagonal], (np.r_[source, target, own], np.r_[target, source, own]))
    )


@dataclass
class Estimate:
    edges: pd.DataFrame  # from `edge_table`
    has_probabilities: bool = False
    resamples: int = 0  # if the probabilities are shares of so many bootstrap resamples, and not posterior
    misfit: bool = False  # whether the model is known not to fit, so that probabilities only rank the edges
    rules: dict[str, pd.DataFrame] = field(default_factory=dict)  # `edges` under each symmetrising rule
    precision: Any = None  # p x p, dense or scipy.sparse, for columns of variance 1
    partial_correlations: Any = None  # p x p, only where they do not follow from `precision`
    scale: np.ndarray | None = None  # the columns' standard deviations, if not the sample ones
    dag: np.ndarray | None = None  # (source, target) rows of the DAG behind `Result.network`
    tiers: np.ndarray | None = None  # each variable's, from prior knowledge; -1 if it has none
    groups: dict[str, pd.DataFrame] = field(default_factory=dict)  # each group of rows' own `edge_table`
    # Pairs that may differ between the groups: source, target, probability, selected and each weight_<group>.
    differences: pd.DataFrame | None = None
    # Variables appear by name. "nodes" has one row per column; cells are numbers, booleans or text.
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)  # JSON: the learned prior, the penalty chosen...
    notes: list[str] = field(default_factory=list)  # sentences for the summary
    warnings: list[str] = field(default_factory=list)  # likewise, for what may make the graph wrong

    @property
    def is_posterior(self) -> bool:
        """Whether the edges have posterior probabilities, which a bootstrap's shares are not."""
        return self.has_probabilities and not self.resamples

    @property
    def is_calibrated(self) -> bool:
        """Whether 1 - probability is the chance that an edge is false."""
        return self.is_posterior and not self.misfit
