"""The evidence for many sets of one non-Gaussian node's neighbours, without a pass over the rows for each.

Fits are remembered. Where a node has many doubtful neighbours, their combinations are too many for that, so
the log posterior is expanded to second order at the node's best set. The expansion is checked against the
full fit of every single change to that set. It serves only for combinations of the changes that it gets
right to within `_MILD`, and those errors are taken off.
"""

from typing import Any, NamedTuple

import numpy as np

from dgm.kernels.cholesky import sweep
from dgm.kernels.jit import inner
from dgm.methods.nodewise.quasi_bayes.collapsed import laplace
from dgm.methods.nodewise.quasi_bayes.collapsed.chains import uniform
from dgm.methods.nodewise.quasi_bayes.collapsed.laplace import Glm

_SLOTS = 2048
_MILD = 0.25  # in log evidence
_FEW = 5  # up to this many coefficients on binary columns, full fits are as quick


class Fits(NamedTuple):
    cumulant: Any
    model: Glm
    mode: np.ndarray  # the node's best set
    swept: np.ndarray  # the expansion's Hessian, swept on the mode as in `sweep`
    slope: np.ndarray  # its gradient, likewise: for a member of the mode, its coefficient
    errors: (
        np.ndarray
    )  # the mode's evidence, then the error for each single change, or NaN if that is not mild
    keys: np.ndarray  # from here on, a direct-mapped cache
    evidence: np.ndarray
    coefficients: np.ndarray
    variances: np.ndarray


def workspace(cumulant: Any, columns: laplace.Predictors, m: int) -> Fits:
    expansion = (np.empty(m, bool), np.empty((m, m)), np.empty(m), np.empty(m))
    cache = (np.empty(_SLOTS, np.int64), np.empty(_SLOTS), np.empty((_SLOTS, m)), np.empty((_SLOTS, m)))
    return Fits(cumulant, laplace.workspace(columns, m), *expansion, *cache)


@inner
def _expanded(
    fits: Fits, chosen: np.ndarray, m: int, coefficients: np.ndarray, variances: np.ndarray
) -> float:
    """How far the `chosen` set's log evidence is above the mode's, by one more sweep for each change."""
    rows, inverses, changes, gain = fits.model.hessian, fits.model.by_coefficient[2], 0, 0.0
    for a in range(m):
        coefficients[a], variances[a] = fits.slope[a], -fits.swept[a, a]
    for k in range(1, m):
        if chosen[k] == fits.mode[k]:
            continue
        for a in range(m):
            rows[changes, a] = fits.swept[k, a]
        for earlier in range(changes):
            share = rows[earlier, k] * inverses[earlier]
            for a in range(m):
                rows[changes, a] -= share * rows[earlier, a]
        sign, penalty = 1.0 if chosen[k] else -1.0, fits.model.penalties[k]
        size = max(sign * rows[changes, k], 1e-12)
        inverse, slope = sign / size, coefficients[k]
        gain += slope * slope * inverse - np.log(size / penalty if chosen[k] else size * penalty)
        rows[changes, k], inverses[changes] = sign * (size - 1), inverse  # so that entry k is no special case
        for a in range(m):
            coefficients[a] -= slope * inverse * rows[changes, a]
            variances[a] += inverse * rows[changes, a] ** 2
        variances[k], changes = inverse, changes + 1
    return gain / 2


@inner
def _sweep(matrix: np.ndarray, vector: np.ndarray, m: int, k: int) -> None:
    entry = vector[k]
    pivot = sweep(matrix, m, k)
    for a in range(m):
        vector[a] -= matrix[a, k] * entry
    vector[k] = entry / pivot


@inner
def _slab_constant(model: Glm, s: int) -> float:
    total = 0.0
    for a in range(1, s):
        total += np.log(model.penalties[model.used[a]]) / 2
    return total


@inner
def fitted(fits: Fits, chosen: np.ndarray, m: int) -> int:
    """Where the cache holds the fit of the `chosen` candidates, after computing it if need be."""
    model, key = fits.model, 0
    s = laplace.select(model, chosen, m)
    for a in range(s):
        key += int(uniform(np.uint64(model.used[a]))[1] * 2.0**48)
    slot = key % _SLOTS
    if fits.keys[slot] != key:
        changes, correction = 0, fits.errors[0]
        for k in range(1, m):
            if chosen[k] != fits.mode[k]:
                changes, correction = changes + 1, correction + fits.errors[k]
        fits.keys[slot], coefficients, variances = key, fits.coefficients[slot], fits.variances[slot]
        if changes > 1 and not np.isnan(correction):
            fits.evidence[slot] = _expanded(fits, chosen, m, coefficients, variances) + correction
        else:
            fits.evidence[slot] = laplace.maximise(fits.cumulant, model, s) + _slab_constant(model, s)
            for a in range(s):
                coefficients[model.used[a]] = model.by_coefficient[0, a]
                variances[model.used[a]] = model.hessian[a, a]
    return slot


@inner
def _expand(fits: Fits, scratch: np.ndarray, m: int) -> None:
    model, width = fits.model, m + fits.model.columns.covariates
    for k in range(width):
        model.used[k], model.by_coefficient[0, k] = k, model.origin[k]
    laplace.derivatives(fits.cumulant, model, width, laplace.lay_out_rows(model, width))
    for a in range(width):
        fits.slope[a] = model.by_coefficient[1, a]
        for b in range(width):
            fits.swept[a, b] = model.hessian[max(a, b), min(a, b)]
            fits.slope[a] += fits.swept[a, b] * model.origin[b]
    for k in range(width):
        if k == 0 or k >= m or fits.mode[k]:
            _sweep(fits.swept, fits.slope, width, k)
    for k in range(m):
        for a in range(m):
            scratch[a] = fits.mode[a] != (a == k)
        full = fits.evidence[fitted(fits, scratch, m)]
        gain = _expanded(fits, scratch, m, model.by_coefficient[0], model.by_coefficient[1])
        error = full - gain - (fits.errors[0] if k else 0)
        fits.errors[k] = error if k == 0 or abs(error) < _MILD else np.nan


@inner
def begin(fits: Fits, scratch: np.ndarray, m: int) -> None:
    """Turn to the node that `fits.model` and `fits.mode` now describe."""
    for slot in range(_SLOTS):
        fits.keys[slot] = -1
    fits.errors[0] = np.nan
    # Every fit starts from the mode's, so a set's evidence does not depend on the chain's path.
    slot, size, width = fitted(fits, fits.mode, m), 0, m + fits.model.columns.covariates
    for k in range(width):
        fits.model.used[k] = k
        if k == 0 or k >= m or fits.mode[k]:
            fits.model.origin[k], size = fits.coefficients[slot, k], size + 1
    fits.keys[slot] = -1
    if size > _FEW or not laplace.all_binary(fits.model, width):
        _expand(fits, scratch, m)
