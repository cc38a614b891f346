"""The study's two figures."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

SLOPE, PENALTY, GAMMAS = 0.8, 0.5, (5, 1, 0.1)
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#999999"


def _loss(x: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, SLOPE * x) - SLOPE * x


def objective(x: np.ndarray) -> np.ndarray:
    return _loss(x) + PENALTY * abs(x)


def moreau_envelope(x: np.ndarray, gamma: float) -> np.ndarray:
    """The least of objective(u) + (u - x)^2 / (2 gamma), over a fine grid of u."""
    u = np.arange(-12_000, 12_001)[:, None] / 1000
    return (objective(u) + (u - x) ** 2 / (2 * gamma)).min(axis=0)


def forward_backward_envelope(x: np.ndarray, gamma: float) -> np.ndarray:
    """The same with the loss replaced by its tangent at x, which gives the best u in closed form."""
    gradient = SLOPE * (expit(SLOPE * x) - 1)
    z = x - gamma * gradient
    u = np.sign(z) * np.maximum(abs(z) - gamma * PENALTY, 0)
    return _loss(x) + gradient * (u - x) + PENALTY * abs(u) + (u - x) ** 2 / (2 * gamma)


def envelopes() -> Figure:
    figure, x = Figure(figsize=(10, 3.2), layout="constrained"), np.linspace(-4, 4, 401)
    panels = figure.subplots(1, len(GAMMAS), sharey=True)
    for panel, gamma in zip(panels, GAMMAS, strict=True):
        panel.plot(x, objective(x), color="black", label="The function")
        panel.plot(x, moreau_envelope(x, gamma), "--", color=BLUE, label="Moreau-Yosida envelope")
        panel.plot(
            x, forward_backward_envelope(x, gamma), ":", color=ORANGE, label="Forward-backward envelope"
        )
        panel.set(title=rf"$\gamma$ = {gamma}", xlabel="x")
    panels[-1].legend(frameon=False)
    return figure


def intervals(by_size: Mapping[int, pd.DataFrame]) -> Figure:
    """Each table has the columns true, lower and upper, with no interval for an edge that was missed."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, len(by_size), squeeze=False)[0]
    for panel, (p, edges) in zip(panels, by_size.items(), strict=True):
        edges = edges.sort_values(["true", "lower"], ignore_index=True)
        covered = edges.true.between(edges.lower, edges.upper)
        for part, colour, label in (
            (edges[covered], BLUE, "Interval that covers"),
            (edges[~covered].dropna(), ORANGE, "Interval that misses"),
        ):
            panel.vlines(
                part.index, part.lower, part.upper, colour, lw=min(1.2, 200 / len(edges)), label=label
            )
        panel.plot(edges.true, ".", color="black", markersize=2, label="True value")
        panel.axhline(0, color=GREY, linewidth=0.5)
        panel.set(title=f"p = {p:,}", xlabel="Edges, by true value")
    panels[0].set_ylabel("Partial correlation")
    panels[0].legend(frameon=False, loc="upper left", fontsize="small")
    return figure
