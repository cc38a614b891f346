"""Give the scores of counts back what each row's depth took from them.

A depth cannot be told from the part of the log rates that moves all columns alike, so that part is unknown.
Left out, it would make the scores sum to 0, and all pairs dependent. So it gets what the graph predicts of
it, plus a stand-in of the right variance that is uncorrelated with the rest: the depth's own score.
"""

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


def _restoring(pull: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The weights, on the scores and last on the stand-in, of what each row is moved by along the `slopes`.

    `pull` is the scores' precision matrix times the slopes.
    """
    precision = pull @ slopes
    return np.append(-pull / precision, precision**-0.5)


def _given_graph(
    scores: np.ndarray, slopes: np.ndarray, hermite: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Better `weights`, from a sparse graph and any factors. The last of the `scores` is the stand-in."""
    n, p = len(scores), len(slopes)
    found, shares = factors.loadings(scores[:, :p] + np.outer(scores @ weights, slopes))
    present, less = scores.T @ scores / n + 1e-6 * np.eye(p + 1), np.eye(p) - found * shares @ found.T
    for strictness in _STRICTNESS:
        change = np.eye(p + 1, p) + np.outer(weights, slopes)
        covariance = change.T @ present @ change
        rest = less @ covariance @ less
        edges = find_edges(rest, strictness * sure_deviate(p), n, _NEIGHBOURS)
        noise, correlation, sd = Noise(hermite), normalised(rest), np.sqrt(rest.diagonal())
        sparse = noise.bounded(correlation, edges).fit(correlation, edges, n)[1] * np.outer(sd, sd)
        common = found @ (found.T @ (covariance - rest) @ found) @ found.T
        weights = _restoring(np.linalg.solve(sparse + common, slopes), slopes)
    return weights


def restore_depth(job: Job, table: Table, covariates: Terms, counts: Coarse) -> Table:
    """The sum of the scores, weighted by their slopes, must be the stand-in, and the rows independent."""
    which, shape = np.array(list(counts)), table.cached(profile).shape
    slopes = np.array([view.slope for view in counts.values()]) * (shape.sd[which] > 0)

    def centred(cells: np.ndarray) -> np.ndarray:
        return np.nan_to_num(cells[:, which] - shape.mean[which])

    scores, known = centred(table.cached(sample)), covariates.basis(sampled_rows(table))
    scores -= known @ (np.linalg.pinv(known) @ scores)
    total = slopes / np.std(scores @ slopes)
    stand_in = scores @ total
    effects = stand_in @ scores / len(scores)
    scores -= np.outer(stand_in, effects)
    weights = _restoring(slopes / (scores.var(axis=0) + 1e-3), slopes)
    if graph_matters(*scores.shape):
        hermite = np.array([view.hermite for view in counts.values()])
        weights = _given_graph(np.column_stack([scores, stand_in]), slopes, hermite, weights)

    def change(block: np.ndarray, _: slice) -> np.ndarray:
        block, scores = block.copy(), centred(block)
        stand_in = scores @ total
        moved = scores @ weights[:-1] + stand_in * (weights[-1] - effects @ weights[:-1])
        block[:, which] += np.outer(moved, slopes) - np.outer(stand_in, effects)
        return block

    return rewrite(job, table, table.columns, change)
