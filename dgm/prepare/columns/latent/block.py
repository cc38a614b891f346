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

from dgm.prepare.columns.latent.choice import choose_noise
from dgm.prepare.columns.latent.fit import Em, Fit, Missing
from dgm.prepare.columns.latent.graph import (
    find_edges,
    normalised,
    recolouring,
)
from dgm.prepare.columns.latent.noise import EXACT, Noise

_ROUNDS = 4
_STRONG = 0.35  # a partial correlation
_SURER = 6  # in z^2: an edge that is restored looks certain, so chance must seldom give even one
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

    def parts(self, cells: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The design's part, the rest, and the mean conditional covariance of the missing cells."""
        missing, fitted = np.isnan(cells), design @ self.effects
        residuals = np.ascontiguousarray(np.where(missing, 0, cells - fitted))
        if not missing.any():
            return fitted, residuals, np.zeros_like(self.precision)
        groups = Missing.of(missing)
        groups.expect(residuals, self.precision)  # the second sweep starts from this
        return fitted, residuals, groups.expect(residuals, self.precision)


def _bridged(precision: np.ndarray) -> np.ndarray:
    """The pairs two strong edges apart. Bias can hide an edge there, and its absence would bias others."""
    strong = (np.abs(normalised(precision)) > _STRONG) - np.eye(len(precision))
    return (strong @ strong > 0) & ~np.eye(len(precision), dtype=bool)


def _doubt(covariance: np.ndarray, edges: np.ndarray, noise: Noise, errors: np.ndarray) -> np.ndarray:
    """By how much each pair's correlation may be off, if a closer neighbour of both has such `errors`."""
    sizes, closeness = np.abs(normalised(covariance)), noise.closeness(covariance)
    doubt = np.zeros_like(covariance)
    for j in np.flatnonzero((errors > 0) & (edges.sum(axis=1) > 1)):
        near, own, close = np.ix_(edges[j], edges[j]), sizes[j, edges[j]], closeness[j, edges[j]]
        leak = errors[j] * np.outer(own, own) * (closeness[near] < np.minimum.outer(close, close))
        doubt[near] = np.maximum(doubt[near], leak)
    return doubt


def _learn(fit: Fit, effects: np.ndarray, columns: Columns, sure: float, sampled: int) -> Block:
    n, trust, sure = fit.n, 1 - columns.caution, np.sqrt(sure**2 + _SURER)
    edges = find_edges(fit.gram + np.diag(fit.gram.diagonal() * columns.caution / trust), sure, n)
    fit.maximise(edges, Noise(Columns.exact(len(edges)).hermite))
    bridged = _bridged(fit.precision)
    noise = choose_noise(fit, edges, bridged, Noise(columns.hermite), columns.doubted, sure)
    doubt = _doubt(fit.gram, edges, noise, noise.errors(n, sampled) * ~columns.doubted)
    blurred = n * doubt**2 > 0.5
    for _ in range(_ROUNDS):
        tried = edges | bridged
        fit.converge(tried, noise)
        least = np.where(bridged, _BRIDGED, sure) / np.sqrt(np.outer(trust, trust))
        kept = fit.prune(tried, noise, least, doubt)
        if (kept != tried).any():
            fit.converge(kept, noise)
        precision = np.linalg.inv(fit.latent)
        unseen = np.diag(columns.caution / precision.diagonal())
        # Where the doubt exceeds the sampling error, what a pair shows is put down to it, and removed too.
        present = noise.fit(fit.gram + fit.hidden, kept | blurred, n)[1] if blurred.any() else fit.covariance
        colouring = recolouring(present - fit.hidden, fit.latent - unseen)
        seen = colouring.T @ fit.gram @ colouring + unseen
        edges, bridged = find_edges(seen, sure, n) | kept, _bridged(precision)
        if np.count_nonzero((edges | bridged) & ~tried) <= kept.sum() / 100:
            break
    information, left_out = fit.information(precision) * trust, unseen.diagonal() / seen.diagonal()
    # Each column keeps its residual variance, and so the design keeps its share.
    colouring *= np.sqrt(fit.covariance.diagonal() / fit.latent.diagonal())
    return Block(effects, fit.precision, colouring, kept, 1 - noise.variance, information, left_out)


def learn(cells: np.ndarray, design: np.ndarray, shares: np.ndarray, columns: Columns, sure: float) -> Block:
    """Fit standardised cells. `design` holds the intercept, covariates and factors; `sure` is a |z|."""
    fit = Em(cells, design, shares)
    return _learn(fit, fit.effects, columns, sure, len(cells))  # EM updates the effects in place


def relearn(block: Block, moments: np.ndarray, n: int, sampled: int, columns: Columns, sure: float) -> Block:
    """From the second moments of n rows as `block`, learned from `sampled` of them, goes on filling them."""
    found = _learn(Fit(moments[0], moments[1], n), block.effects, columns, sure, sampled)
    return found._replace(precision=block.precision)
