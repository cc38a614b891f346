"""Choose between a column's recorded values and its normal scores, by how well a linear model then fits.

Regress one variable on another, and compare the entropy of the residuals with that of the variable. The
difference is the gain in log-likelihood per row, with any shape of noise allowed. It is at most the two
variables' mutual information, which no transform alters, and reaches that on the scale where the one is the
other times a slope plus independent noise. So the scales can be compared directly.
"""

from functools import partial

import numpy as np

from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.prepare.columns.latent.graph import least_correlation, sure_deviate
from dgm.prepare.columns.units import cells_of, groups_of, share_out, strongest_partners

_PARTNERS = 3
_WEAKEST = 0.2  # below this correlation, a curve cannot make neighbours look joined
_CLEARLY = 0.8  # nats times sqrt(n); a few standard errors of the difference between two gains
_LEAST_GAIN = 0.01  # nats


def entropy(x: np.ndarray) -> np.ndarray:
    """Of each row's values, from the spacings of its quantiles (Vasicek 1976), up to a common constant."""
    n = x.shape[-1]
    at = np.unique(np.round((n - 1) * np.sin(np.linspace(0, np.pi / 2, 3 + int(np.sqrt(n)))) ** 2)).astype(
        int
    )
    quantiles, shares = np.sort(x, axis=-1)[..., at], (at[2:] - at[:-2]) / (2 * n)
    return np.log(np.maximum(quantiles[..., 2:] - quantiles[..., :-2], 1e-6)) @ shares


def _unit(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(axis=-1, keepdims=True)
    return x / (x.std(axis=-1, keepdims=True) + 1e-300)


def _gain(effect: np.ndarray, cause: np.ndarray) -> np.ndarray:
    """For variables of variance 1, with the rows last."""
    slope = np.mean(effect * cause, axis=-1, keepdims=True)
    return entropy(effect) - entropy(effect - slope * cause)


def _advantage(own: np.ndarray, other: np.ndarray, tied: tuple[bool, bool]) -> float:
    """Of the recorded values, own[0], over the scores, own[1]. The partner takes the scale that suits each.

    A tied column has no density, so it can only be the predictor.
    """
    seen = ~np.isnan(own[0] + other[0])
    if all(tied) or seen.sum() < 20:
        return 0.0
    own, other = (_unit(x[:, seen]).astype(np.float32) for x in (own, other))
    pairs = (own[:, None], other), (other, own[:, None])
    gains = np.max([_gain(*pair) for pair, no in zip(pairs, tied, strict=True) if not no], axis=(0, 2))
    return float(gains[0] - gains[1])


def _given(x: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Residuals, with the columns first, on orthonormal covariates."""
    centred = x - np.nanmean(x, axis=-1, keepdims=True)
    return centred - np.nan_to_num(centred) @ covariates @ covariates.T


def _untied(x: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Both scales of a column, with rounded values spread over their intervals so as to have a density."""
    seen = x[0] == x[0]
    _, first, position = np.unique(x[0, seen], return_index=True, return_inverse=True)
    if len(first) in (1, len(position)):
        return x
    x, repeated = x.copy(), np.bincount(position) > 1
    x[:, seen] += (np.gradient(x[:, seen][:, first], axis=1) * repeated)[:, position] * (uniform[seen] - 0.5)
    return x


def _advantages(covariates: np.ndarray, tied: np.ndarray, table: Table, task: np.ndarray) -> Arrays:
    """Each row of `task` is a column and its partners, padded with -1."""
    cells, found = table.cached(cells_of), np.zeros(len(task))
    p = table.p // 2
    content = np.nansum(cells[:, p : p + 64], axis=1)  # a source of digits that ignores the rows' order

    def scales(j: int) -> np.ndarray:
        both = cells.T[[j, p + j]]
        return both if tied[j] else _untied(both, (997 + j) * np.pi * content % 1)

    for k, (j, *partners) in enumerate(task.tolist()):
        both = scales(j)
        own = _given(both, covariates)
        if covariates.size and not tied[j]:
            seen = both[0] == both[0]
            scale = both[:, seen].std(axis=1, keepdims=True)
            found[k] = (entropy(both[:, seen] / scale) - entropy(own[:, seen] / scale)) @ [1, -1]
        others = [i for i in partners if i >= 0]
        for i in others:
            other = _given(scales(i), covariates)
            found[k] += _advantage(own, other, (tied[j], tied[i])) / np.sqrt(len(others))
    return {"advantage": found}


def linear_as_recorded(
    job: Job,
    cells: np.ndarray,
    scores: np.ndarray,
    doubted: np.ndarray,
    tied: np.ndarray,
    covariates: np.ndarray,
) -> np.ndarray:
    """The `doubted` columns whose neighbours and covariates fit `cells` clearly better than `scores`."""
    n, p = cells.shape
    covariates = np.linalg.qr(covariates - covariates.mean(axis=0))[0]
    partners, strengths = strongest_partners(
        job, "partners", np.nan_to_num(_given(scores.T, covariates).T), doubted, _PARTNERS
    )
    partners[strengths < max(_WEAKEST, least_correlation(sure_deviate(p), n))] = -1
    rows = np.column_stack([doubted, partners])[(partners[:, 0] >= 0) | bool(covariates.size)]
    if not len(rows):
        return doubted[:0]
    work = partial(_advantages, covariates, tied)
    parts = share_out(job, "linearity", np.hstack([cells, scores]), work, groups_of(rows))
    advantage = np.concatenate([part["advantage"] for part in parts])
    return rows[advantage > max(_CLEARLY / np.sqrt(n), _LEAST_GAIN), 0]
