"""How much noise each column has, as the dependence among its neighbours shows.

Given a noisy view, a column's neighbours stay dependent, by an amount that the noise predicts. Given levels
that are themselves the cause, such as a dose, they do not. And counts can be steadier than Poisson draws.
"""

from collections.abc import Sequence

import numpy as np

from dgm.prepare.columns.latent.fit import Fit
from dgm.prepare.columns.latent.graph import normalised
from dgm.prepare.columns.latent.noise import Noise

_CLEARLY = 6  # in chi-squared


def _misfits(
    fit: Fit, edges: np.ndarray, noise: Noise, which: np.ndarray, sure: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each column, chi-squared among its neighbours if it is exact, and if it is a view.

    `fit` is of exact columns. A pair that fits neither account has an edge, and counts for neither.
    """
    # One Newton step from the sparse fit estimates the entries off the graph too.
    own, stepped = fit.precision.diagonal(), 2 * fit.precision - fit.precision @ fit.gram @ fit.precision
    partials, found = stepped / np.sqrt(np.outer(own, own)), np.zeros((2, len(edges)))
    shares = np.minimum(noise.variance * own, 0.95)
    for j in np.flatnonzero(which & (edges.sum(axis=1) > 1)):
        near = np.flatnonzero(edges[j])
        shown = partials[near][:, near]
        # Sherman and Morrison's formula for the precision matrix without this column's noise.
        leak = -shares[j] / (1 - shares[j]) * np.outer(partials[j, near], partials[j, near])
        errors = np.minimum(fit.n * np.array([shown, shown - leak]) ** 2, sure**2)
        found[:, j] = np.triu(errors, 1).sum(axis=(1, 2))
    return found[0], found[1]


def _best(fit: Fit, edges: np.ndarray, free: np.ndarray, noises: Sequence[Noise], sure: float) -> Noise:
    """The first of the `noises`, unless a lesser one fits clearly better on the edges that it needs.

    The `free` pairs are always joined. Else an edge there that happens to cancel the noise would hide both.
    """
    joined = np.flatnonzero(edges.any(axis=1))  # the others fit alike with any noise
    fit, edges, free = fit.take(joined), edges[joined][:, joined], free[joined][:, joined]

    def cost(noise: Noise) -> float:
        fit.maximise(edges | free, noise := noise.take(joined))
        kept = fit.prune(edges | free, noise, np.where(free, 0, sure))
        return fit.deviance() + sure**2 * kept.sum() / 2

    costs = [cost(noises[0])]
    for noise in noises[1:]:
        costs.append(cost(noise))
        if costs[-1] > min(costs) + sure**2:
            break
    costs[0] -= sure**2 * (2 + edges.sum() / 40)
    return noises[int(np.argmin(costs))]


def choose_noise(
    fit: Fit, edges: np.ndarray, bridged: np.ndarray, noise: Noise, doubted: np.ndarray, sure: float
) -> Noise:
    """`fit` is of exact columns on the `edges`. The `doubted` are items, and other noisy columns counts."""
    counts = (noise.variance > 0) & ~doubted
    if doubted.any():
        as_exact, as_view = _misfits(fit, edges, noise, doubted, sure)
        # Items that are joined to items are judged together, unless one's own evidence is overwhelming.
        together = doubted & (edges @ doubted.astype(float) > edges.sum(axis=1) / 2)
        noise = noise.exact(np.where(together, 4 * as_exact + 3 * sure**2, as_exact + _CLEARLY) < as_view)
        if together.any():
            noise = _best(fit, edges, bridged, [noise, noise.exact(together)], sure)
    if counts.any():
        noise = noise.bounded(fit.gram + fit.hidden, edges, counts)
        fit.maximise(edges, noise)
        # Noise that joins no pairs to speak of leaves nothing to judge it by.
        if fit.n * np.sum(np.triu(normalised(fit.precision) * ~edges, 1) ** 2) > edges.sum() / 4 + 1:
            noise = _best(fit, edges, bridged, [noise, *noise.ladder(counts)], sure)
    return noise
