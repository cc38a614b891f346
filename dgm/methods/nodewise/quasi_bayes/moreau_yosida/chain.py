"""One chain for each node of a block, and the arrays that it needs."""

import numpy as np

from dgm.methods.nodewise.quasi_bayes.moreau_yosida.envelope import Node, Point, Scratch, Target
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.kernel import MOVES, Buffers, Totals, Tuning, advance
from dgm.model.families.family import Family

RIVALS = 24
SPARE_MEMBERS = 250  # the room in a neighbourhood, beyond the members that must be there


def _point(capacity: int, observations: int, *nodes: int) -> Point:
    widths = (capacity, observations, observations, observations, capacity, 1)
    return Point(*(np.zeros((*nodes, width)) for width in widths))


def empty_tally(nodes: int, predictors: int) -> Totals:
    return Totals(*(np.zeros((nodes, width)) for width in (*[predictors] * 3, *[len(MOVES)] * 2)))


class EnvelopeChains:
    """`state` holds all that a checkpoint needs: each stretch derives the rest afresh."""

    def __init__(
        self,
        family: Family,
        target: Target,
        response: np.ndarray,
        log_odds: np.ndarray,
        theta: np.ndarray,
    ) -> None:
        """Start with the nonzero entries of `theta` as members."""
        self.family, self.target = family, target
        nodes, (predictors, observations) = len(theta), target.columns.shape
        required = np.isposinf(log_odds)
        capacity = min(predictors, required.sum(axis=1).max() + SPARE_MEMBERS)
        theta = np.where(np.isneginf(log_odds), 0.0, theta)
        optional = (theta != 0) & ~required
        theta[optional & (optional.cumsum(axis=1) > SPARE_MEMBERS)] = 0
        self.block = Node(
            response,
            np.zeros_like(response),
            log_odds,
            theta,
            required | (theta != 0),
            np.zeros((nodes, capacity), np.int64),
            np.zeros((nodes, 1), np.int64),
            np.zeros((nodes, capacity, capacity)),
            np.zeros((nodes, capacity, capacity)),
            _point(capacity, observations, nodes),
        )
        self.scratch = Scratch(
            _point(capacity, observations),
            np.zeros((3, observations)),
            np.zeros((4, capacity)),
            np.zeros(predictors, np.int64),
        )
        self.buffers = Buffers(np.zeros(theta.shape, np.float32), np.zeros(response.shape, np.float32))
        self.tuning = Tuning(
            np.full((nodes, 2), 0.7),
            np.zeros(theta.shape, np.float32),
            np.zeros(theta.shape, np.float32),
            np.zeros((nodes, RIVALS, 2), np.int64),
            np.zeros((nodes, RIVALS)),
        )
        self.state = {"theta": theta, "delta": self.block.delta, "weights": self.block.weights}
        self.state |= self.tuning._asdict()

    def predictor(self, theta: np.ndarray) -> np.ndarray:
        """X theta, with the members in double precision: their part may be far larger than the rest."""
        used = np.flatnonzero(self.block.delta.any(axis=0))
        others = theta.astype(np.float32)
        others[:, used] = 0
        return theta[:, used] @ self.target.columns[used].astype(float) + others @ self.target.columns

    def advance(self, rng: np.random.Generator, iterations: int) -> Totals:
        block, tally = self.block, empty_tally(*self.block.theta.shape)
        block.point.signal[:], block.point.blur[:] = 0, self.predictor(block.theta)
        model = (self.family.callback, self.target, block, self.scratch)
        advance(rng, *model, self.tuning, self.buffers, tally, iterations)
        return tally
