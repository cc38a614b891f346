"""The model of one block of columns, and the linear map that makes its rows complete and exact.

Filling a missing cell with its conditional mean leaves out variance, and a coarse score has too much. Either
way a column's neighbours stay dependent given it, which a method would take for edges. EM on the graph of
sure edges says what covariance the filled scores have, and what covariance the variables behind them have.
Recolouring the rows from the one to the other removes the bias, and adds no noise.

What the model leaves unexplained passes through the map with its variance kept. So any other pair's test is
the score test, and is standard normal where there is no edge.
"""

from typing import NamedTuple

import numpy as np

from dgm.prepare.columns.latent import kernels
from dgm.prepare.columns.latent.graph import (
    find_edges,
    fit_covariance,
    least_correlation,
    normalised,
    recolouring,
)
from dgm.prepare.columns.latent.noise import EXACT, Noise

_ROUNDS = 4
_STEPS = 12  # of EM in a round
_TOLERANCE = 0.1  # standard errors
_LINKED = 0.02  # a partial correlation below this leaves two missing cells all but independent
_STRONG = 0.35  # a partial correlation
_BRIDGED = 3.0  # the |z| that is sure enough among the few bridged pairs


class Columns(NamedTuple):
    """What is known beforehand of each column."""

    hermite: np.ndarray  # see `noise`
    doubted: np.ndarray  # whether its levels may be exact after all
    caution: np.ndarray  # the share of its conditional variance that is to count as unseen

    @classmethod
    def exact(cls, p: int) -> "Columns":
        return cls(np.tile(EXACT, (p, 1)), np.zeros(p, bool), np.zeros(p))

    def take(self, which: np.ndarray) -> "Columns":
        return Columns(*(figure[which] for figure in self))


class Block(NamedTuple):
    """All in units of the standardised cells."""

    effects: np.ndarray  # of the design
    precision: np.ndarray  # of the scores' residuals
    colouring: np.ndarray
    edges: np.ndarray
    signal: np.ndarray  # per column: the share of its variance that is not noise
    information: np.ndarray  # likewise: what it tells of a new edge, relative to a complete, exact column
    unseen: np.ndarray  # likewise: see `Column.unseen`

    def parts(self, cells: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The design's part of the cells and the rest, with conditional means where they are missing."""
        missing, fitted = np.isnan(cells), design @ self.effects
        residuals = np.ascontiguousarray(np.where(missing, 0, cells - fitted))
        if missing.any():
            for _ in range(2):
                _expect(residuals, np.ascontiguousarray(missing), self.precision)
        return fitted, residuals


def _expect(residuals: np.ndarray, missing: np.ndarray, precision: np.ndarray) -> np.ndarray:
    hidden = np.zeros_like(precision)
    kernels.expect(residuals, missing, precision, np.abs(normalised(precision)) > _LINKED, hidden)
    return hidden / len(residuals)


class _Fit:
    """The state of EM. `covariance` is the model's for the scores, and `latent` for their signals."""

    def __init__(self, cells: np.ndarray, design: np.ndarray, shares: np.ndarray) -> None:
        self.missing, self.design = np.isnan(cells), design
        self.solve = shares[:, None] * np.linalg.pinv(design)
        self.n = max(len(cells) - design.shape[1] + 1, 2)
        self.effects, self.residuals = np.zeros((design.shape[1], cells.shape[1])), np.nan_to_num(cells)
        self._regress()
        share = self.missing.mean(axis=0)
        self.hidden = np.diag(self.gram.diagonal() * share / (1 - share))

    def _regress(self) -> None:
        change = self.solve @ self.residuals + self.solve @ self.design @ self.effects - self.effects
        self.effects += change
        self.residuals -= self.design @ change
        self.gram = self.residuals.T @ self.residuals / (self.n - 1)
        self.gram[np.diag_indices_from(self.gram)] += 1e-6  # keeps copies of a column apart

    def maximise(self, edges: np.ndarray, noise: Noise) -> None:
        self.latent, self.covariance = noise.fit(self.gram + self.hidden, edges)
        self.precision = np.linalg.inv(self.covariance)

    def converge(self, edges: np.ndarray, noise: Noise) -> None:
        self.maximise(edges, noise)
        if not self.missing.any():
            return
        for _ in range(_STEPS):
            before = self.precision
            self.hidden = _expect(self.residuals, self.missing, before)
            self._regress()
            self.maximise(edges, noise)
            scale = 1 / np.sqrt(before.diagonal())
            change = np.abs(self.precision - before) * np.outer(scale, scale)
            if change.max(axis=0).mean() * np.sqrt(self.n) < _TOLERANCE and change.max() < 0.03:
                break

    def information(self, latent_precision: np.ndarray) -> np.ndarray:
        lost = np.einsum("ij,ij->j", self.precision, self.hidden @ self.precision)
        return np.clip((self.precision.diagonal() - lost) / latent_precision.diagonal(), 1e-3, 1)


def _bridged(precision: np.ndarray) -> np.ndarray:
    """The pairs two strong edges apart. Bias can hide an edge there, and its absence would bias others."""
    strong = (np.abs(normalised(precision)) > _STRONG) - np.eye(len(precision))
    return (strong @ strong > 0) & ~np.eye(len(precision), dtype=bool)


def _evidence(
    latent: np.ndarray, precision: np.ndarray, edges: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """Each edge's squared partial correlation as the cells show it, in the better of its two regressions."""
    spread, own = np.zeros_like(latent), precision.diagonal()
    kernels.spreads(latent, edges, spread)
    gain = precision**2 / own[:, None] * spread
    shown = gain / (1 + gain) * information[:, None] * spread / (spread + (1 / information - 1) / own + 1e-12)
    return np.maximum(shown, shown.T)


def _pruned(fit: _Fit, edges: np.ndarray, least: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """An edge of the model is restored to full strength, so its evidence has to be judged apart."""
    precision = np.linalg.inv(fit.latent)
    return (
        _evidence(fit.latent, precision, edges, fit.information(precision)) * np.outer(trust, trust)
        > least**2
    )


def _noise_of_counts(fit: _Fit, edges: np.ndarray, noise: Noise, columns: Columns, sure: float) -> Noise:
    """Counts can be steadier than Poisson draws. Keep the share of their noise that fits best."""
    counts, least = (noise.variance > 0) & ~columns.doubted, np.array(least_correlation(sure, fit.n))
    noise = noise.bounded(fit.gram + fit.hidden, edges, counts)
    fit.maximise(edges, noise)
    if fit.n * np.sum(np.triu(normalised(fit.precision) * ~edges, 1) ** 2) < edges.sum() / 4 + 1:
        return noise  # it joins no pairs to speak of

    def cost(share: float) -> tuple[float, float]:
        fit.maximise(edges, noise.scaled(counts, share))
        kept = _pruned(fit, edges, least, np.ones(len(edges)))
        fit.maximise(kept, noise.scaled(counts, share))
        deviance = np.vdot(fit.precision, fit.gram + fit.hidden) - np.linalg.slogdet(fit.precision)[1]
        # The Poisson model is only given up for a gain that is worth a tenth of the edges.
        return fit.n * deviance + sure**2 * (kept.sum() + (4 + edges.sum() / 10) * (share < 1)) / 2, share

    best = min(map(cost, (1, 0.67, 0.33, 0)))
    for step in (0.16, 0.08) if best[1] < 1 else ():
        best = min(best, cost(best[1] + step), cost(max(best[1] - step, 0)))
    return noise.scaled(counts, best[1])


def _noise_shown(fit: _Fit, edges: np.ndarray, columns: Columns, sure: float) -> Noise:
    noise = Noise(columns.hermite)
    if columns.doubted.any():
        plain = np.linalg.inv(fit_covariance(fit.gram, edges))
        # One Newton step from the sparse fit estimates the entries off the graph too.
        stepped = 2 * plain - plain @ fit.gram @ plain
        np.fill_diagonal(stepped, plain.diagonal())
        noise = noise.where_seen(columns.doubted, stepped, edges, fit.n, sure)
    if noise.variance[~columns.doubted].any():
        noise = _noise_of_counts(fit, edges, noise, columns, sure)
    return noise


def learn(cells: np.ndarray, design: np.ndarray, shares: np.ndarray, columns: Columns, sure: float) -> Block:
    """Fit standardised cells. `design` holds the intercept, covariates and factors; `sure` is a |z|."""
    fit = _Fit(cells, design, shares)
    n, trust = fit.n, 1 - columns.caution
    edges = find_edges(fit.gram + np.diag(fit.gram.diagonal() * columns.caution / trust), sure, n)
    noise, bridged = (
        _noise_shown(fit, edges, columns, sure),
        _bridged(np.linalg.inv(fit_covariance(fit.gram, edges))),
    )
    for _ in range(_ROUNDS):
        tried = edges | bridged
        fit.converge(tried, noise)
        least = np.where(bridged, least_correlation(_BRIDGED, n), least_correlation(sure, n))
        kept = _pruned(fit, tried, least, trust)
        if (kept != tried).any():
            fit.converge(kept, noise)
        precision = np.linalg.inv(fit.latent)
        unseen = np.diag(columns.caution / precision.diagonal())
        colouring = recolouring(fit.covariance - fit.hidden, fit.latent - unseen)
        seen = colouring.T @ fit.gram @ colouring + unseen
        edges, bridged = find_edges(seen, sure, n) | kept, _bridged(precision)
        if np.count_nonzero((edges | bridged) & ~tried) <= kept.sum() / 100:
            break
    information, left_out = fit.information(precision) * trust, unseen.diagonal() / seen.diagonal()
    colouring *= np.sqrt(
        fit.covariance.diagonal() / fit.latent.diagonal()
    )  # the design's share stays as it was
    return Block(fit.effects, fit.precision, colouring, kept, 1 - noise.variance, information, left_out)
