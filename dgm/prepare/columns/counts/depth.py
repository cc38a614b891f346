"""Give the scores of counts back what each row's depth took from them.

A depth cannot be told from the part of the log rates that moves all columns alike, so that part is unknown.
Left out, it would make the scores sum to 0, and all pairs dependent. So it gets what the graph predicts of
it, plus a stand-in of the right variance that is uncorrelated with the rest: the depth's own score.
"""

from collections.abc import Iterable

import numpy as np

from dgm.data.subsets import sample, sampled_rows
from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.model.terms import Terms
from dgm.prepare.columns.latent import factors
from dgm.prepare.columns.latent.graph import find_edges, normalised, sure_deviate
from dgm.prepare.columns.latent.noise import Noise
from dgm.prepare.columns.scales import Coarse
from dgm.prepare.columns.units import GROUP
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite

# The strongest edges come first: at the start, the weaker ones may be the depth's own doing.
_STRICTNESS = 4, 3, 2.5, 2, 1.5, 1.25, 1, 1, 1
_NEIGHBOURS = 3


def graph_matters(n: int, p: int) -> bool:
    """Among more columns, the depth takes too little from a correlation for n rows to show how much."""
    return p <= min(GROUP, 8 * np.sqrt(n))


def _given_graph(
    rest: np.ndarray,
    n: int,
    slopes: np.ndarray,
    pull: np.ndarray,
    hidden: tuple[np.ndarray, np.ndarray],
    noise: Noise,
) -> np.ndarray:
    """A better `pull`, from a sparse graph and the `hidden` factors. `rest` is given the stand-in."""
    (found, shares), p = hidden, len(slopes)
    less = np.eye(p) - found * shares @ found.T
    for strictness in _STRICTNESS:
        change = np.eye(p) - np.outer(pull, slopes) / (pull @ slopes)
        restored = change.T @ rest @ change + np.outer(slopes, slopes) / (pull @ slopes) + 1e-6 * np.eye(p)
        own = less @ restored @ less
        edges = find_edges(own, strictness * sure_deviate(p), n, _NEIGHBOURS)
        correlation, sd = normalised(own), np.sqrt(own.diagonal())
        sparse = noise.bounded(correlation, edges).fit(correlation, edges, n)[1] * np.outer(sd, sd)
        pull = np.linalg.solve(sparse + found @ (found.T @ (restored - own) @ found) @ found.T, slopes)
    return pull


def _moments(
    parts: Iterable[tuple[np.ndarray, np.ndarray]], slopes: np.ndarray, whole: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The scores' products with their weighted sum, and their squares or, if `whole`, all their products.

    Each part is some rows' scores and orthonormal covariates, and the figures are given those.
    """
    with_sum = products = effects = np.zeros(())
    for scores, known in parts:
        with_sum, effects = with_sum + scores @ slopes @ scores, effects + known.T @ scores
        products = products + (scores.T @ scores if whole else np.einsum("ij,ij->j", scores, scores))
    explained = effects.T @ effects if whole else np.sum(effects**2, axis=0)
    return with_sum - effects @ slopes @ effects, products - explained


def restore_depth(job: Job, table: Table, covariates: Terms, counts: Coarse) -> Table:
    """The sum of the scores, weighted by their slopes, must be the stand-in, and the rows independent.

    All the rows are used, since the method would find the errors of a sample.
    """
    which, shape, n = np.array(list(counts)), table.cached(profile).shape, table.n
    slopes = np.array([view.slope for view in counts.values()]) * (shape.sd[which] > 0)

    def centred(cells: np.ndarray) -> np.ndarray:
        return np.nan_to_num(cells[:, which] - shape.mean[which])

    parts = ((centred(block), covariates.basis(rows)) for rows, block in table.batches())
    whole = graph_matters(n, len(which))
    with_sum, products = (moment / n for moment in _moments(parts, slopes, whole))
    sd = np.sqrt(with_sum @ slopes)
    effects = with_sum / sd  # of the stand-in

    def shift(scores: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """`pull` is the precision matrix of the restored scores, times the slopes."""
        stand_in, precision = scores @ slopes / sd, pull @ slopes
        unknown = stand_in / np.sqrt(precision) - (scores @ pull - stand_in * (effects @ pull)) / precision
        return np.outer(unknown, slopes) - np.outer(stand_in, effects)

    pull = slopes / ((products.diagonal() if whole else products) - effects**2 + 1e-3)
    if whole:
        scores, known = centred(table.cached(sample)), covariates.basis(sampled_rows(table))
        scores -= known @ (np.linalg.pinv(known) @ scores)
        hidden = factors.loadings(scores + shift(scores, pull))
        noise = Noise(np.array([view.hermite for view in counts.values()]))
        pull = _given_graph(products - np.outer(effects, effects), n, slopes, pull, hidden, noise)

    def change(block: np.ndarray, _: slice) -> np.ndarray:
        block = block.copy()
        block[:, which] += shift(centred(block), pull)
        return block

    return rewrite(job, table, table.columns, change)
