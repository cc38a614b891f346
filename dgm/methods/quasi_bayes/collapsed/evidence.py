"""The evidence for many sets of one non-Gaussian node's neighbours, without a pass over the rows for each.

Fits are remembered. Where a node has many doubtful neighbours, their combinations are too many for that, so
the log posterior is expanded to second order at the node's best set. The expansion is checked against the
full fit of every single change to that set. It serves only for combinations of the changes that it gets
right to within `_MILD`, and those errors are taken off.
"""

from typing import Any, NamedTuple

import numpy as np

from dgm.jit import inner
from dgm.methods.quasi_bayes.collapsed import laplace
from dgm.methods.quasi_bayes.collapsed.chains import uniform
from dgm.methods.quasi_bayes.collapsed.laplace import Model

_SLOTS = 2048
_MILD = 0.25  # in log evidence
_FEW = 5  # up to this many coefficients on binary columns, full fits are as quick


class Fits(NamedTuple):
    cumulant: Any
    model: Model
    mode: np.ndarray  # the node's best set
    curvature: np.ndarray  # the expansion is slope'b - b'curvature b / 2, plus a constant
    slope: np.ndarray
    errors: np.ndarray  # its constant, then its error for each single change, or NaN if that is not mild
    keys: np.ndarray  # from here on, a direct-mapped cache
    evidence: np.ndarray
    coefficients: np.ndarray
    variances: np.ndarray


def workspace(cumulant: Any, columns: laplace.Columns, m: int) -> Fits:
    expansion = (np.empty(m, bool), np.empty((m, m)), np.empty(m), np.empty(m))
    cache = (np.empty(_SLOTS, np.int64), np.empty(_SLOTS), np.empty((_SLOTS, m)), np.empty((_SLOTS, m)))
    return Fits(cumulant, laplace.workspace(columns, m), *expansion, *cache)


@inner
def _maximise_expansion(fits: Fits, s: int) -> float:
    """As `laplace.maximise`, up to a constant."""
    used, matrix, point = fits.model.used, fits.model.hessian, fits.model.by_coefficient[0]
    for a in range(s):
        for b in range(a + 1):
            matrix[a, b] = fits.curvature[used[a], used[b]]
    value = -laplace.invert(matrix, s)
    for a in range(s):
        point[a] = 0
        for b in range(s):
            point[a] += matrix[a, b] * fits.slope[used[b]]
        value += point[a] * fits.slope[used[a]]
    return value / 2


@inner
def _slab_constant(model: Model, s: int) -> float:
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
        key = int(uniform(np.uint64(key + model.used[a]))[1] * 2.0**53)
    slot = key % _SLOTS
    if fits.keys[slot] != key:
        changes, correction = 0, fits.errors[0]
        for k in range(1, m):
            if chosen[k] != fits.mode[k]:
                changes, correction = changes + 1, correction + fits.errors[k]
        if changes > 1 and not np.isnan(correction):
            value = _maximise_expansion(fits, s) + correction
        else:
            value = laplace.maximise(fits.cumulant, model, s)
        fits.keys[slot], fits.evidence[slot] = key, value + _slab_constant(model, s)
        for a in range(s):
            fits.coefficients[slot, model.used[a]] = model.by_coefficient[0, a]
            fits.variances[slot, model.used[a]] = model.hessian[a, a]
    return slot


@inner
def _expand(fits: Fits, scratch: np.ndarray, m: int) -> None:
    model = fits.model
    for k in range(m):
        model.used[k], model.by_coefficient[0, k] = k, model.origin[k]
    laplace.derivatives(fits.cumulant, model, m, laplace.lay_out_rows(model, m))
    for a in range(m):
        fits.slope[a] = model.by_coefficient[1, a]
        for b in range(m):
            fits.curvature[a, b] = model.hessian[max(a, b), min(a, b)]
            fits.slope[a] += fits.curvature[a, b] * model.origin[b]
    for k in range(m):
        for a in range(m):
            scratch[a] = fits.mode[a] != (a == k)
        full = fits.evidence[fitted(fits, scratch, m)]
        s = laplace.select(model, scratch, m)
        error = full - _maximise_expansion(fits, s) - _slab_constant(model, s) - (fits.errors[0] if k else 0)
        fits.errors[k] = error if k == 0 or abs(error) < _MILD else np.nan


@inner
def begin(fits: Fits, scratch: np.ndarray, m: int) -> None:
    """Turn to the node that `fits.model` and `fits.mode` now describe."""
    for slot in range(_SLOTS):
        fits.keys[slot] = -1
    fits.errors[0] = np.nan
    # Every fit starts from the mode's, so a set's evidence does not depend on the chain's path.
    slot, size = fitted(fits, fits.mode, m), 0
    for k in range(m):
        fits.model.used[k] = k
        if k == 0 or fits.mode[k]:
            fits.model.origin[k], size = fits.coefficients[slot, k], size + 1
    fits.keys[slot] = -1
    if size > _FEW or not laplace.all_binary(fits.model, m):
        _expand(fits, scratch, m)
