"""A column's map to scores, in a form that can be shared."""

from typing import Any

import numpy as np

KNOTS = 64
POOLED = 5  # values behind each knot


def along(x: Any, xs: np.ndarray, ys: np.ndarray) -> tuple[Any, Any]:
    """The height and the slope of the line through (xs, ys), which runs straight on past its ends."""
    piece = np.searchsorted(xs[1:-1], x)
    slope = (np.diff(ys) / np.diff(xs))[piece]
    return ys[piece] + slope * (x - xs[piece]), slope


def pooled_knots(
    values: np.ndarray, scores: np.ndarray, counts: np.ndarray | int = 1
) -> tuple[tuple[float, float], ...]:
    """Points on the line through rising `values` and `scores`, each at the mean of several adjacent rows.

    This is microaggregation: no knot gives away one row's measurement.
    """
    rows = np.repeat(values, counts)
    bounds = np.linspace(0, len(rows), max(2, len(rows) // POOLED) + 1).astype(int)
    means = np.add.reduceat(rows, bounds[:-1]) / np.diff(bounds)
    means = means.clip(rows[bounds[:-1]], rows[bounds[1:] - 1])  # so that a tied value stays exact
    heights = np.interp(means, values, scores)
    at = np.searchsorted(heights, np.linspace(heights[0], heights[-1], KNOTS))
    at = np.unique(at.clip(max=len(means) - 1))
    return tuple(zip(means[at].tolist(), heights[at].tolist(), strict=True))
