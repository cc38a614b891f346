"""The lasso path of a binary node (Ravikumar, Wainwright and Lafferty, 2010), by proximal Newton steps.

The node minimises -loglik / n + penalty * sum(weight |b|). Row 0 of `design` is the intercept.
"""

import numpy as np

from dgm.kernels.glm import dot
from dgm.kernels.jit import fast_kernel
from dgm.kernels.vectormath import exp, log1p
from dgm.methods.penalised.quadratic import minimise
from dgm.methods.penalised.rows import combine_rows, dot_rows

RIDGE = 0.01  # the precision of a refit's normal prior, which keeps separated data finite
STEP = 0.85  # from one penalty of a path to the next
_MOST_STEPS = 500


@fast_kernel
def _residuals(y: np.ndarray, eta: np.ndarray, residual: np.ndarray) -> None:
    for i in range(len(y)):
        residual[i] = y[i] - 1 / (1 + exp(-eta[i]))


@fast_kernel
def _deviance(residual: np.ndarray) -> float:
    total = 0.0
    for i in range(len(residual)):
        total -= 2 * log1p(max(-abs(residual[i]), 1e-15 - 1))
    return total


@fast_kernel
def _mean_product(x: np.ndarray, y: np.ndarray) -> float:
    return dot(x, y) / len(x)


@fast_kernel
def _largest_magnitude(x: np.ndarray) -> float:
    """Floats without their sign sort as their bits do, and a maximum of integers vectorises."""
    bits, largest = x.view(np.int64), 0
    for i in range(len(bits)):
        largest = max(largest, bits[i] & 0x7FFF_FFFF_FFFF_FFFF)
    return float(np.int64(largest).view(np.float64))


@fast_kernel
def _descend(
    design: np.ndarray,
    y: np.ndarray,
    members: np.ndarray,
    l1: np.ndarray,
    ridge: float,
    beta: np.ndarray,
    rows: np.ndarray,
    tolerance: float,
) -> bool:
    """Update `beta[members]`, and the linear predictor and residual in `rows`. True if they settle."""
    size, n = len(members), len(y)
    eta, residual, work = rows[0], rows[1], rows[2]
    gram, gradient, own_l1, target = np.empty((size, size)), np.empty(size), np.empty(size), np.empty(size)
    step = np.empty(size)
    for _ in range(_MOST_STEPS):
        for a in range(size):
            column = design[members[a]]
            for i in range(n):
                work[i] = column[i] * abs(residual[i]) * (1 - abs(residual[i])) / n
            dot_rows(design, members, work, a + 1, gram[a])
            for b in range(a):
                gram[b, a] = gram[a, b]
            target[a], own_l1[a] = beta[members[a]], l1[members[a]]
            gradient[a] = _mean_product(column, residual) - (ridge * target[a] if a else 0.0)
            gram[a, a] += ridge
        minimise(gram, gradient, own_l1, target, size, 1e-3 * tolerance**2)
        for a in range(size):
            step[a] = target[a] - beta[members[a]]
        combine_rows(design, members, step, size, work)
        reach = _largest_magnitude(work)
        # The loss is generalised self-concordant, so this length descends with no line search.
        length = 1.0 if reach < 1 else np.log1p(reach) / reach
        for a in range(size):
            beta[members[a]] = (1 - length) * beta[members[a]] + length * target[a]
        for i in range(n):
            eta[i] += length * work[i]
        _residuals(y, eta, residual)
        if reach < tolerance:
            return True
    return False


@fast_kernel
def _support(beta: np.ndarray, l1: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The rows of the design that are in use, unpenalised, or whose gradient passes their penalty."""
    return np.array([k for k in range(len(beta)) if beta[k] != 0 or l1[k] == 0 or abs(gradient[k]) > l1[k]])


@fast_kernel
def trace(
    design: np.ndarray,
    labels: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    costs: np.ndarray,
    patience: float,
    tolerance: float,
    limit: int,
    most_gain: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Like `homotopy.trace` for one node, `labels[0]`, with penalties a factor `STEP` apart for knots.

    In a scan, a gain in deviance is damped so that a perfect fit gains `most_gain`.
    """
    m, n = design.shape
    beta, refit, l1, gradient, none = np.zeros(m), np.zeros(m), weights.copy(), np.zeros(m), np.zeros(m)
    share, ridge = max(_mean_product(y, y), 1e-12), RIDGE / n  # a subsample may have no 1s
    beta[0] = np.log(share / (1 - share))
    rows = np.full((3, n), beta[0])
    _residuals(y, rows[0], rows[1])
    null = _deviance(rows[1])
    members = _support(beta, l1, gradient)
    _descend(design, y, members, l1, 1e-6 * ridge, beta, rows, tolerance)
    top = 1e-9  # the penalty at which the first column enters
    for k in range(m):
        gradient[k] = _mean_product(design[k], rows[1])
        if weights[k] > 0:
            top = max(top, abs(gradient[k]) / weights[k] * (1 + 1e-9))

    fits, terms, path, node, strict_best = [0.0], [0.0], [0.0], float(labels[0]), np.inf
    deviance, best, changed, settled, scanning = 0.0, np.inf, True, True, len(penalties) == 0
    for step in range(50 if scanning else len(penalties)):
        penalty = top * STEP**step if scanning else float(penalties[step])
        for k in range(m):
            l1[k] = penalty * weights[k]
        entering = len(members) <= limit + 1
        while entering:
            tried = _support(beta, l1, gradient)
            settled = _descend(design, y, tried, l1, 1e-6 * ridge, beta, rows, tolerance)
            entering = False
            for k in range(m):
                gradient[k] = _mean_product(design[k], rows[1])
            for k in tried:
                gradient[k] = 0.0
            for k in range(m):
                entering = entering or abs(gradient[k]) > l1[k]
            if entering:  # keep what was tried, so that the set only grows
                for k in tried:
                    gradient[k] = np.inf
        found = _support(beta, l1, none)
        changed = changed or len(found) != len(members)
        for a in range(min(len(found), len(members))):
            changed = changed or found[a] != members[a]
        members, size = found, len(found) - 1
        if changed:
            refit, refit_rows = beta.copy(), rows.copy()
            _descend(design, y, members, none, ridge, refit, refit_rows, 0.1)
            deviance, changed = _deviance(refit_rows[1]) - null, False
        counted = deviance
        if scanning:
            gain = (null - deviance - _deviance(rows[1])) / 2
            counted = -gain / (1 + gain * max(1 / most_gain - 1 / null, 0))
            criterion = counted + costs[0, size]
            for value in (node, penalty, float(size), counted):
                path.append(value)
            if criterion > best + patience or size > limit:
                break
            if criterion >= best:
                continue
            best = criterion
            if counted + costs[1, size] < strict_best:
                strict_best = counted + costs[1, size]
                del fits[1:], terms[1:]
        variance = 0.0
        for i in range(n):
            variance += abs(rows[1, i]) * (1 - abs(rows[1, i])) / (n * share * (1 - share))
        for k in members[1:]:
            for value in (float(labels[k]), float(beta[k]), float(refit[k])):
                terms.append(value)
        for value in (node, float(size), penalty, counted, variance, beta[0], refit[0], 1.0 * settled):
            fits.append(value)
    return np.array(fits)[1:], np.array(terms)[1:], np.array(path)[1:]
