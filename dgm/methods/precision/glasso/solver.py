"""Minimise -log det Theta + tr(R Theta) + sum_ij penalty_ij (a |Theta_ij| + (1 - a) Theta_ij^2 / 2)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dgm.engine.files import Arrays
from dgm.kernels.jit import fast_kernel
from dgm.kernels.pairs import edge_keys, pair_ends
from dgm.methods.precision.glasso.inversion import invert
from dgm.methods.precision.glasso.sweep import sweep

INNER = 0.02  # each regression is solved to this share of the last sweep's change
# A large W is held in float32 at first, since reading it is most of a sweep.
SINGLE_FROM, SINGLE_SWEEPS, SINGLE_CHANGE = 300, 20, 1e-5  # columns; and for how long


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


class Solution(NamedTuple):
    """A positive definite precision matrix, as its diagonal and its entries above that."""

    diagonal: np.ndarray
    source: np.ndarray
    target: np.ndarray
    value: np.ndarray
    residual: float  # the largest violation of the optimality conditions
    sweeps: int


def start(correlation: np.ndarray, penalty: Penalty) -> Arrays:
    """A state to sweep from: R moved towards the identity as far as the penalty lets it."""
    p = len(correlation)
    share = min(penalty.level * penalty.factors.min(initial=1), 1)
    is_single = p >= SINGLE_FROM and share > 100 * SINGLE_CHANGE
    covariance = np.multiply(correlation, 1 - share, dtype=np.float32 if is_single else float)
    np.fill_diagonal(covariance, 1 + penalty.own[0])
    return {
        "w": covariance,
        "thetas": np.ones(p),
        "sizes": np.zeros(p, int),
        "neighbours": np.empty(0, np.int32),
        "coefficients": np.empty(0),
        "progress": np.array([0, np.inf, 1]),  # sweeps done, the last one's change, and the relaxation
    }


def advance(
    state: Arrays,
    correlation: np.ndarray,
    penalty: Penalty,
    tolerance: float,
    most_sweeps: int,
    checkpoint: Callable[[Arrays], None] = lambda state: None,
) -> None:
    """Sweep until W changes by less than `tolerance`."""
    problem = correlation, *penalty.weights(len(correlation)), penalty.own
    sweeps, change, relaxation = state["progress"]
    while sweeps < most_sweeps and change > tolerance:
        if change < SINGLE_CHANGE or sweeps >= SINGLE_SWEEPS:
            state["w"] = state["w"].astype(float, copy=False)
        # Early columns need not be exact, but an error near the penalty could cost W its definiteness.
        inner, before = max(INNER * min(change, penalty.level), 1e-15), change
        arrays = state["w"], state["thetas"], state["sizes"], state["neighbours"], state["coefficients"]
        change, state["neighbours"], state["coefficients"] = sweep(*problem, *arrays, inner, relaxation)
        sweeps, change = sweeps + 1, max(change, inner)
        # Over-relaxing by x lets the change shrink by x^2 at best, so stay short of the rate's root.
        relaxation = (relaxation + 1 + 0.75 * min(change / before, 1) ** 0.5) / 2
        state["progress"][:] = sweeps, change, relaxation
        checkpoint(state)


def regressions(state: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The node, the neighbour and the value of each coefficient."""
    nodes = np.repeat(np.arange(len(state["sizes"])), state["sizes"])
    return nodes, state["neighbours"], state["coefficients"]


@fast_kernel
def _largest_excess(inverse: np.ndarray, order: np.ndarray, correlation: np.ndarray, l1: np.ndarray) -> float:
    """How far an entry below the diagonal strays from its correlation, beyond what the penalty allows."""
    largest = 0.0
    for a in range(len(order)):
        row, bound = correlation[order[a]], l1[order[a] % len(l1)]
        for b in range(a):
            other = np.uint64(order[b])
            largest = max(largest, abs(inverse[a, b] - row[other]) - bound[other])
    return largest


def _certify(state: Arrays, correlation: np.ndarray, penalty: Penalty) -> Solution:
    """Check the symmetrised estimate against its own inverse, which owes nothing to the sweeps' W."""
    p, diagonal, (node, other, beta) = len(correlation), state["thetas"], regressions(state)
    keys, edge = np.unique(edge_keys(node, other), return_inverse=True)
    (source, target), value = pair_ends(keys), np.bincount(edge, -diagonal[node] * beta / 2)

    def dense() -> np.ndarray:
        matrix = np.diag(diagonal)
        matrix[source, target] = matrix[target, source] = value
        return matrix

    while (found := invert(dense(), np.bincount(np.r_[source, target], minlength=p))) is None:
        diagonal = 1.001 * (diagonal - min(np.linalg.eigvalsh(dense())[0], 0))  # only far from convergence
    inverse, order = found
    place, (l1, l2), own = np.argsort(order), penalty.weights(p), penalty.own
    rows, columns, at = place[source], place[target], (source % len(l1), target)
    of_edges = inverse[rows, columns] - correlation[source, target] - l1[at] * np.sign(value) - l2[at] * value
    gaps = np.r_[of_edges, inverse[place, place] - 1 - own[0] - own[1] * diagonal]
    inverse[rows, columns] = inverse[columns, rows] = correlation[source, target]  # edges count only once
    residual = max(np.abs(gaps).max(), _largest_excess(inverse, order, correlation, l1))
    return Solution(diagonal, source, target, value, float(residual), int(state["progress"][0]))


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
    goal = state.setdefault("goal", np.array([tolerance / 2]))
    while True:
        advance(state, correlation, penalty, goal[0], most_sweeps, checkpoint)
        solution = _certify(state, correlation, penalty)
        if solution.residual <= tolerance or solution.sweeps >= most_sweeps or goal[0] <= 1e-14:
            return solution
        goal[0] = max(
            min(goal[0], state["progress"][1]) * max(tolerance / solution.residual / 2, 1e-3), 1e-14
        )
