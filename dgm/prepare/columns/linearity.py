"""Choose between a column's recorded values and its normal scores, by how well a linear model then fits.

Regress one variable on another, and compare the entropy of the residuals with that of the variable. The
difference is the gain in log-likelihood per row, with any shape of noise allowed. It is at most the two
variables' mutual information, which no transform alters, and reaches that on the scale where the one is the
other times a slope plus independent noise. So the scales can be compared directly.
"""

from functools import partial
from itertools import product

import numpy as np

from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.prepare.columns.latent.graph import least_correlation, sure_deviate
from dgm.prepare.columns.units import cells_of, groups_of, share_out, strongest_partners
from dgm.prepare.profile import shape_of

_PARTNERS = 3
_FEWEST_ROWS = 20
_WEAKEST = 0.2  # below this correlation, a curve cannot make neighbours look joined
_CLEARLY = 0.8  # nats times sqrt(n); a few standard errors of the difference between two gains
_LEAST_GAIN = 0.01  # nats


def entropy(x: np.ndarray) -> np.ndarray:
    """Along the last axis, from the spacings of the quantiles (Vasicek 1976), up to a common constant."""
    seen = np.count_nonzero(x == x, axis=-1, keepdims=True)
    grid = np.sin(np.linspace(0, np.pi / 2, 3 + int(np.sqrt(x.shape[-1])))) ** 2  # finer in the tails
    at = np.round((seen - 1) * grid).astype(np.intp)
    quantiles = np.take_along_axis(np.sort(x, axis=-1), at, axis=-1)
    widths, shares = (a[..., 2:] - a[..., :-2] for a in (quantiles, at / (2 * np.maximum(seen, 1))))
    return np.sum(shares * np.log(np.fmax(widths, 1e-6)), axis=-1)


def _unit(x: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Mean 0 and length 1 over the rows that are `seen`, and 0 in the others."""
    x = np.where(seen, x, 0)
    x -= seen * (x.sum(axis=-1, keepdims=True) / np.maximum(seen.sum(axis=-1, keepdims=True), 1))
    return (x / (np.linalg.norm(x, axis=-1, keepdims=True) + 1e-300)).astype(np.float32)


def _gain(effect: np.ndarray, cause: np.ndarray, blank: np.ndarray) -> np.ndarray:
    slope = np.einsum("...i,...i->...", effect, cause)[..., None]
    return entropy(effect + blank) - entropy(effect - slope * cause + blank)


def _advantage(own: np.ndarray, other: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """For pairs of columns, that of the recorded values, own[0], over the scores, own[1].

    The partner takes the scale that suits each. An end that is `tied` has no density, so it can only predict.
    """
    seen = ~np.isnan(own[0] + other[0])
    own, other, blank = _unit(own, seen)[:, None], _unit(other, seen), np.where(seen, 0, np.float32(np.nan))
    gains = np.array([_gain(own, other, blank), _gain(other, own, blank)])
    best = np.max(np.where(tied[:, None, None], -np.inf, gains), axis=(0, 2))
    return np.where(seen.sum(axis=1) >= _FEWEST_ROWS, best[0] - best[1], 0)


def _joint_advantage(families: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """As `_advantage`, with each member of a family regressed on all the others. Its first is the column.

    A sum of several causes can look nearly normal beside any one of them.
    `families` is scales x families x members x rows.
    """
    seen = ~np.isnan(families[0]).any(axis=1, keepdims=True)
    families, blank = _unit(families, seen), np.where(seen, 0, np.float32(np.nan))
    ridge, gains = 1e-6 * np.eye(tied.shape[1], dtype=np.float32), []
    for own, others in product(families, repeat=2):
        members = np.concatenate([own[:, :1], others[:, 1:]], axis=1)
        precision = np.linalg.inv(members @ members.mT + ridge)
        residuals = precision @ members / np.diagonal(precision, axis1=1, axis2=2)[..., None]
        gains.append(np.where(tied, 0, entropy(members + blank) - entropy(residuals + blank)))
    best = np.reshape(gains, (2, 2, *tied.shape)).sum(axis=3).max(axis=1)
    return np.where(seen.sum(axis=(1, 2)) >= _FEWEST_ROWS * tied.shape[1], best[0] - best[1], 0)


def _given(x: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Residuals along the last axis, on orthonormal covariates."""
    if not covariates.size:
        return x
    centred = np.where(x == x, x - np.nanmean(x, axis=-1, keepdims=True), 0)
    return x - centred @ covariates @ covariates.T


def _spread_ties(x: np.ndarray, uniform: np.ndarray) -> None:
    """Give a rounded column a density, on both its scales, by spreading each value over its interval."""
    seen = x[0] == x[0]
    _, first, position = np.unique(x[0, seen], return_index=True, return_inverse=True)
    if len(first) > 1:
        widths = np.gradient(x[:, seen][:, first], axis=1) * (np.bincount(position) > 1)
        x[:, seen] += widths[:, position] * (uniform[seen] - 0.5)


def _advantages(
    covariates: np.ndarray, tied: np.ndarray, jointly: bool, table: Table, task: np.ndarray
) -> Arrays:
    """Each row of `task` is a column and its partners, padded with -1."""
    cells, p = table.cached(cells_of), table.p // 2
    needed = np.unique(task[task >= 0])
    both, at = cells.T[np.array([needed, p + needed])], np.searchsorted(needed, task)
    content = np.nansum(cells[:, p : p + 64], axis=1)  # a source of digits that ignores the rows' order
    repeats = np.mean(np.diff(np.sort(both[0])) == 0, axis=1)
    for k in np.flatnonzero((repeats > 0.05) & ~tied[needed]).tolist():
        _spread_ties(both[:, k], (997 + needed[k]) * np.pi * content % 1)
    residuals, found = _given(both, covariates), np.zeros(len(task))
    if covariates.size:
        own, scale = at[:, 0], np.nanstd(both[:, at[:, 0]], axis=-1, keepdims=True)
        gains = entropy(both[:, own] / scale) - entropy(residuals[:, own] / scale)
        found += np.where(tied[task[:, 0]], 0, gains[0] - gains[1])
    usable = (task[:, 1:] >= 0) & ~(tied[task[:, :1]] & tied[task[:, 1:]])
    for k, rows in enumerate(map(np.flatnonzero, usable.T), 1):
        own, other = (residuals[:, at[rows, end]] for end in (0, k))
        ends_tied = np.array([tied[task[rows, 0]], tied[task[rows, k]]])
        found[rows] += _advantage(own, other, ends_tied) / np.sqrt(usable[rows].sum(axis=1))
    for size in range(3, task.shape[1] + 1 if jointly else 0):
        members = task[:, :size]
        whole = (np.count_nonzero(task >= 0, axis=1) == size) & (members >= 0).all(axis=1)
        if len(rows := np.flatnonzero(whole & ~tied[members].all(axis=1))):
            found[rows] += _joint_advantage(residuals[:, at[rows, :size]], tied[members[rows]])
    return {"advantage": found}


def linear_as_recorded(
    job: Job,
    cells: np.ndarray,
    scores: np.ndarray,
    doubted: np.ndarray,
    tied: np.ndarray,
    covariates: np.ndarray,
    jointly: bool,
) -> np.ndarray:
    """The `doubted` columns whose neighbours and covariates fit `cells` clearly better than `scores`."""
    n, p = cells.shape
    covariates = np.linalg.qr(covariates - covariates.mean(axis=0))[0]
    residuals = _given(scores.T, covariates).T
    if (missing := np.isnan(residuals)).any():
        residuals = np.where(missing, shape_of(residuals).mean, residuals)
    partners, strengths = strongest_partners(job, "partners", residuals, doubted, _PARTNERS)
    partners[strengths < max(_WEAKEST, least_correlation(sure_deviate(p), n))] = -1
    rows = np.column_stack([doubted, partners])[(partners[:, 0] >= 0) | bool(covariates.size)]
    if not len(rows):
        return doubted[:0]
    needed = np.unique(rows[rows >= 0])
    tasks = groups_of(np.where(rows >= 0, np.searchsorted(needed, rows), -1))
    both = np.hstack([cells[:, needed], scores[:, needed]])
    parts = share_out(job, "linearity", both, partial(_advantages, covariates, tied[needed], jointly), tasks)
    advantage = np.concatenate([part["advantage"] for part in parts])
    return rows[advantage > max(_CLEARLY / np.sqrt(n), _LEAST_GAIN), 0]
