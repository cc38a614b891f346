"""The exact lasso path of Gaussian nodes, from correlations alone (Osborne, Presnell and Turlach, 2000).

Node j minimises (1 - 2 r'b + b'Rb) / 2 + penalty |b|_1, where r holds its correlations. While the
members A and their signs s stay the same, b = R_AA^-1 (r_A - penalty s) is linear in the penalty, so
the solver steps from one change of A to the next.

With R_AA = LL', `basis` holds the rows of L^-1 R_A. and `direction` is L^-1 s. Each column's covariance
with the residual is `base + penalty * slope`, and `residual_variance` is its variance given A. So the
node's own is that of the least-squares refit, at no cost.
"""

import numpy as np

from dgm.kernels.cholesky import ROUNDING
from dgm.kernels.jit import fast_kernel
from dgm.methods.penalised.regressions import BARRED, REQUIRED, gaussian_deviance

_ZERO = 1e-9  # a knot below this is rounding error


@fast_kernel
def _project(row: np.ndarray, node: int, direction: float, sign: float, state: np.ndarray) -> None:
    """Take one row of the basis out of the residuals (sign 1), or put it back (sign -1)."""
    base, slope, residual_variance = state[0], state[1], state[2]
    along, direction = sign * row[node], sign * direction
    for i in range(len(row)):
        base[i] -= along * row[i]
        slope[i] += direction * row[i]
        residual_variance[i] -= sign * row[i] * row[i]


@fast_kernel
def _extend(
    correlations: np.ndarray,
    new: int,
    sign: float,
    size: int,
    basis: np.ndarray,
    direction: np.ndarray,
    pivot: float,
) -> None:
    row = basis[size]
    for i in range(len(row)):
        row[i] = correlations[i] / pivot
    direction[size] = sign / pivot
    for a in range(size):
        share, earlier = basis[a, new] / pivot, basis[a]
        direction[size] -= share * direction[a]
        for i in range(len(row)):
            row[i] -= share * earlier[i]


@fast_kernel
def _rotate_to_end(
    place: int, size: int, members: np.ndarray, signs: np.ndarray, basis: np.ndarray, direction: np.ndarray
) -> None:
    """Remove a member by Givens rotations, which leave its part of the basis in the last row."""
    for a in range(place, size - 1):
        members[a], signs[a] = members[a + 1], signs[a + 1]
        upper, lower = basis[a], basis[a + 1]
        x, y = upper[members[a]], lower[members[a]]
        length = np.sqrt(x * x + y * y)
        cos, sin = x / length, y / length
        direction[a], direction[a + 1] = (
            cos * direction[a] + sin * direction[a + 1],
            cos * direction[a + 1] - sin * direction[a],
        )
        for i in range(len(upper)):
            upper[i], lower[i] = cos * upper[i] + sin * lower[i], cos * lower[i] - sin * upper[i]


@fast_kernel
def _next_entry(state: np.ndarray) -> tuple[int, float]:
    """The column whose covariance with the residual first reaches the falling penalty, and where."""
    base, slope, residual_variance, free, knots = state[0], state[1], state[2], state[3], state[4]
    for i in range(len(base)):
        room = 1 - slope[i] if base[i] > 0 else 1 + slope[i]
        knots[i] = (
            free[i] * abs(base[i]) / room if (room > ROUNDING) & (residual_variance[i] > ROUNDING) else 0.0
        )
    # Floats that are not negative sort as their bits do, and a maximum of integers vectorises.
    bits, largest = knots.view(np.int64), 0
    for i in range(len(bits)):
        largest = max(largest, bits[i])
    first = 0
    while bits[first] != largest:
        first += 1
    return first, knots[first]


@fast_kernel
def trace(
    grams: np.ndarray,
    labels: np.ndarray,
    nodes: np.ndarray,
    roles: np.ndarray,
    penalties: np.ndarray,
    scaled: bool,
    n: int,
    costs: np.ndarray,
    patience: float,
    basis: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit each node at the falling `penalties`, for `NodeFits.unpack`.

    `grams` holds a correlation matrix for each node, or one for all, and `labels` its columns' numbers.

    If `scaled`, a penalty counts in units of the fit's own residual standard deviation.

    With no `penalties`, scan the path and keep the fit with the least criterion: `costs[0, size]` plus the
    mean of its own deviance and its refit's. The earlier leaders stay too, from the one that is best by the
    stricter `costs[1]`. The scan ends `patience` above the least. The third array cycles through its
    (node, penalty, size, deviance).

    `basis` is a workspace: a path with as many members as it has rows goes no further.
    """
    limit, m = basis.shape
    state, members = np.empty((5, m)), np.empty(limit, np.int64)
    signs, direction, refit, drift = np.empty(limit), np.empty(limit), np.empty(limit), np.empty(limit)
    base, slope, residual_variance, free = state[0], state[1], state[2], state[3]
    own = np.empty(len(penalties) + 1)  # the penalties in this node's own units
    scanning, most_steps = len(penalties) == 0, 100 + 20 * limit
    fits, terms, path = [0.0], [0.0], [0.0]
    for b, node in enumerate(nodes):
        gram, label = grams[b % len(grams)], labels[b % len(labels)]
        for i in range(m):
            base[i], slope[i], residual_variance[i], free[i] = gram[node, i], 0.0, 1.0, roles[b, i] != BARRED
        size = 0
        for i in range(m):
            if roles[b, i] == REQUIRED and residual_variance[i] > ROUNDING and size < limit:
                _extend(gram[i], i, 0.0, size, basis, direction, np.sqrt(residual_variance[i]))
                _project(basis[size], node, direction[size], 1.0, state)
                members[size], signs[size], free[i] = i, 0.0, 0.0
                size += 1

        upper, best, strict_best, done, steps = np.inf, np.inf, np.inf, 0, 0
        fits_mark, terms_mark = len(fits), len(terms)
        while True:
            # The coefficients are refit - penalty * drift. The variance is the refit's + penalty^2 * stretch.
            stretch, leaving = 0.0, -1
            new, lower = _next_entry(state)
            for a in range(size - 1, -1, -1):
                refit[a], drift[a] = basis[a, node], direction[a]
                for c in range(a + 1, size):
                    refit[a] -= basis[a, members[c]] * refit[c]
                    drift[a] -= basis[a, members[c]] * drift[c]
                refit[a] /= basis[a, members[a]]
                drift[a] /= basis[a, members[a]]
                stretch += direction[a] ** 2
                if signs[a] * refit[a] < 0 and signs[a] * drift[a] < 0 and refit[a] / drift[a] > lower:
                    leaving, lower = a, refit[a] / drift[a]
            lower = min(lower, upper) if lower > _ZERO else 0.0
            steps += 1
            last = lower == 0 or (leaving < 0 and size == limit) or steps > most_steps
            least = max(residual_variance[node], ROUNDING)
            deviance = gaussian_deviance(least, size, n)

            due = done
            if scanning and (lower < upper * (1 - _ZERO) or last):
                own[0] = lower if leaving < 0 else (lower + upper) / 2
                fitted = gaussian_deviance(least + own[0] ** 2 * stretch, size, n)
                deviance = (deviance + fitted) / 2
                criterion = deviance + costs[0, size]
                for value in (float(label[node]), own[0], float(size), deviance):
                    path.append(value)
                if criterion < best:
                    best, done, due = criterion, 0, 1
                    if deviance + costs[1, size] < strict_best:
                        strict_best = deviance + costs[1, size]
                        del fits[fits_mark:], terms[terms_mark:]
                last = last or criterion > best + patience
            while due < len(penalties):
                own[due] = penalties[due]
                if scaled:
                    room = 1 - own[due] ** 2 * stretch
                    own[due] = min(own[due] * np.sqrt(least / room), upper) if room > 0 else upper
                if own[due] < lower and not last:
                    break
                due += 1
            for k in range(done, due):
                penalty = max(own[k], lower)
                variance = least + penalty**2 * stretch
                for a in range(size):
                    coefficient = refit[a] - penalty * drift[a]
                    variance += 0.0 if scaled else penalty * signs[a] * coefficient
                    for value in (float(label[members[a]]), coefficient, refit[a]):
                        terms.append(value)
                asked, settled = penalty if scanning else penalties[k], 1.0 * (steps <= most_steps)
                for value in (float(label[node]), float(size), asked, deviance, variance, 0.0, 0.0, settled):
                    fits.append(value)
            done = due
            if last or 0 < len(penalties) == done:
                break

            upper = lower
            if leaving >= 0:
                free[members[leaving]] = 1.0
                _rotate_to_end(leaving, size, members, signs, basis, direction)
                size -= 1
                _project(basis[size], node, direction[size], -1.0, state)
            else:
                members[size], signs[size], free[new] = new, np.sign(base[new]), 0.0
                _extend(gram[new], new, signs[size], size, basis, direction, np.sqrt(residual_variance[new]))
                _project(basis[size], node, direction[size], 1.0, state)
                size += 1
    return np.array(fits)[1:], np.array(terms)[1:], np.array(path)[1:]
