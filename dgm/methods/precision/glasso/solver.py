"""Minimise -log det Theta + tr(R Theta) + sum_ij penalty_ij (a |Theta_ij| + (1 - a) Theta_ij^2 / 2)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from dgm.engine.files import Arrays
from dgm.kernels.jit import fast_kernel
from dgm.methods.precision.glasso.sweep import sweep

RELAXATION = 1.3  # successive over-relaxation, which saves a slow problem about a third of its sweeps
PLAIN_SWEEPS = 8  # it would only delay a problem that is solved in so few


@dataclass(frozen=True)
class Penalty:
    """`level` times a factor, which is 1 except for the listed pairs. 0 frees an edge; infinity bars it."""

    level: float
    l1_ratio: float = 1.0
    diagonal: bool = False
    pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    factors: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def own(self) -> tuple[float, float]:
        """The diagonal's lasso and ridge weights."""
        return self.level * self.diagonal * self.l1_ratio, self.level * self.diagonal * (1 - self.l1_ratio)

    def weights(self, p: int) -> tuple[np.ndarray, np.ndarray]:
        """The lasso and ridge weights: p x p, or a single row if all are alike."""
        l1, l2 = (
            np.full((p if len(self.pairs) else 1, p), self.level * share)
            for share in (self.l1_ratio, 1 - self.l1_ratio)
        )
        barred = np.isinf(self.factors)
        for where in (tuple(self.pairs.T), tuple(self.pairs.T[::-1])):
            l1[where] = np.where(barred, np.inf, l1[where] * np.where(barred, 0, self.factors))
            l2[where] *= np.where(barred, 0, self.factors)
        return l1, l2

    def among(self, block: np.ndarray) -> "Penalty":
        """For the sub-problem on these columns, which are in rising order."""
        inside = np.isin(self.pairs, block).all(axis=1)
        return replace(self, pairs=np.searchsorted(block, self.pairs[inside]), factors=self.factors[inside])


class Solution(NamedTuple):
    precision: np.ndarray  # symmetric and positive definite
    residual: float  # the largest violation of the optimality conditions
    sweeps: int


@fast_kernel
def _labels(correlation: np.ndarray, l1: np.ndarray) -> np.ndarray:
    p = len(correlation)
    labels, stack = np.full(p, -1), np.empty(p, np.int64)
    for root in range(p):
        if labels[root] < 0:
            labels[root], stack[0], height = root, root, 1
            while height:
                height -= 1
                row, bound = correlation[stack[height]], l1[stack[height] % len(l1)]
                for i in range(p):
                    if abs(row[i]) > bound[i] and labels[i] < 0:
                        labels[i], stack[height] = root, i
                        height += 1
    return labels


def independent_blocks(correlation: np.ndarray, penalty: Penalty) -> list[np.ndarray]:
    """The solution's connected components, which thresholding gives (Mazumder and Hastie, 2012)."""
    labels = _labels(correlation, penalty.weights(len(correlation))[0])
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def start(correlation: np.ndarray, penalty: Penalty) -> Arrays:
    """A state to sweep from: R moved towards the identity as far as the penalty lets it."""
    p = len(correlation)
    share = min(penalty.level * penalty.factors.min(initial=1), 1)
    covariance = (1 - share) * correlation
    np.fill_diagonal(covariance, 1 + penalty.own[0])
    progress = np.array([0, 0.1 * penalty.level])  # sweeps done, and the last one's change
    return {"w": covariance, "coefficients": np.zeros((p, p)), "thetas": np.ones(p), "progress": progress}


def carry_over(state: Arrays, correlation: np.ndarray, ratio: float) -> None:
    """Make a solution the start for `ratio` times its penalty. Moving towards R keeps W definite."""
    state["w"] *= ratio
    state["w"] += (1 - ratio) * correlation
    state["progress"][:] = 0, 0.01


def advance(
    state: Arrays,
    correlation: np.ndarray,
    penalty: Penalty,
    tolerance: float,
    most_sweeps: int,
    checkpoint: Callable[[Arrays], None] = lambda state: None,
) -> None:
    """Sweep until W changes by less than `tolerance`."""
    l1, l2 = penalty.weights(len(correlation))
    progress = state["progress"]
    while progress[0] < most_sweeps and (progress[1] > tolerance or progress[0] == 0):
        # Early columns need not be exact, but an error near the penalty could cost W its definiteness.
        inner = max(0.003 * min(progress[1], 0.1 * penalty.level), 1e-15)
        relaxation = 1.0 if progress[0] < PLAIN_SWEEPS else RELAXATION
        change = sweep(
            correlation,
            l1,
            l2,
            penalty.own,
            state["w"],
            state["coefficients"],
            state["thetas"],
            inner,
            relaxation,
        )
        progress[:] = progress[0] + 1, max(change, inner)
        checkpoint(state)


@fast_kernel
def _assemble(coefficients: np.ndarray, thetas: np.ndarray) -> np.ndarray:
    precision = np.zeros(coefficients.shape)
    for j in range(len(thetas)):
        precision[j, j] = thetas[j]
        for i in range(len(thetas)):
            if coefficients[j, i] != 0:
                precision[j, i] = precision[i, j] = precision[i, j] - thetas[j] * coefficients[j, i] / 2
    return precision


@fast_kernel
def _residual(
    covariance: np.ndarray,
    correlation: np.ndarray,
    precision: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    own: tuple[float, float],
) -> float:
    """The distance of 0 from the objective's subdifferential, by the lower triangle."""
    largest = 0.0
    for j in range(len(precision)):
        largest = max(largest, abs(covariance[j, j] - 1 - own[0] - own[1] * precision[j, j]))
        lasso, ridge = l1[j % len(l1)], l2[j % len(l2)]
        for i in range(j):
            gap, value = covariance[j, i] - correlation[j, i], precision[j, i]
            if value == 0:
                largest = max(largest, abs(gap) - lasso[i])
            else:
                largest = max(largest, abs(gap - lasso[i] * np.sign(value) - ridge[i] * value))
    return largest


def _certify(state: Arrays, correlation: np.ndarray, penalty: Penalty) -> Solution:
    """Check the symmetrised estimate against its own inverse, which owes nothing to the sweeps' W."""
    precision = _assemble(state["coefficients"], state["thetas"])
    factor, failed = lapack.dpotrf(precision.T, clean=False)
    if failed:  # only far from convergence
        precision += (1e-3 - 1.001 * np.linalg.eigvalsh(precision)[0]) * np.eye(len(precision))
        factor, _ = lapack.dpotrf(precision.T, clean=False)
    covariance = lapack.dpotri(factor, overwrite_c=True)[0].T
    residual = _residual(covariance, correlation, precision, *penalty.weights(len(precision)), penalty.own)
    return Solution(precision, residual, int(state["progress"][0]))


def solve(
    correlation: np.ndarray,
    penalty: Penalty,
    tolerance: float,
    most_sweeps: int,
    state: Arrays | None = None,
    checkpoint: Callable[[Arrays], None] = lambda state: None,
) -> Solution:
    """Sweep until the optimality residual is within `tolerance`, or the sweeps or the digits run out."""
    state = state or start(correlation, penalty)
    goal = state.setdefault("goal", np.array([tolerance / 16]))
    while True:
        advance(state, correlation, penalty, goal[0], most_sweeps, checkpoint)
        solution = _certify(state, correlation, penalty)
        if solution.residual <= tolerance or solution.sweeps >= most_sweeps or goal[0] <= 1e-14:
            return solution
        goal[0] = max(
            min(goal[0], state["progress"][1]) * max(tolerance / solution.residual / 2, 1e-3), 1e-14
        )
