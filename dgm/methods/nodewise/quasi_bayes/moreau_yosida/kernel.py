"""Advance the chains of a block of nodes together, so that their dense products are matrix products."""

from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import fast_kernel, inner
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.envelope import (
    Cumulant,
    Node,
    Point,
    Scratch,
    Target,
    rebuild,
)
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.jumps import birth, death, exchange
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.moves import draw_delta, move_members, move_others

MOVES = ("active", "inactive", "jump")
ACTIVE, INACTIVE, JUMP = range(3)


class Tuning(NamedTuple):
    """Per node. It is learned in the burn-in and fixed afterwards."""

    steps: np.ndarray  # of the ACTIVE and INACTIVE moves
    births: np.ndarray  # per predictor, the chance in an iteration of proposing its birth
    deaths: np.ndarray
    rivals: np.ndarray  # pairs of predictors that can stand in for each other
    exchanges: np.ndarray  # per pair, the chance of proposing that


class Totals(NamedTuple):
    """Per node, over the iterations."""

    visits: np.ndarray  # sums of delta
    sums: np.ndarray  # of delta theta
    squares: np.ndarray  # of delta theta^2
    tried: np.ndarray  # for each of MOVES
    accepted: np.ndarray


class Buffers(NamedTuple):
    """float32 operands of the matrix products, with one row per node."""

    wide: np.ndarray  # one entry per predictor: noise, then the gradient
    tall: np.ndarray  # one entry per observation: the noise's image, then the residual


@inner
def _node(block: Node, b: int) -> Node:
    at = block.point
    point = Point(at.values[b], at.signal[b], at.blur[b], at.residual[b], at.slopes[b], at.energy[b])
    return Node(
        block.response[b],
        block.weights[b],
        block.log_odds[b],
        block.theta[b],
        block.delta[b],
        block.members[b],
        block.size[b],
        block.gram[b],
        block.root[b],
        point,
    )


@inner
def _jump(
    rng: np.random.Generator,
    cumulant: Cumulant,
    target: Target,
    node: Node,
    scratch: Scratch,
    tuning: Tuning,
    tally: Totals,
    b: int,
) -> None:
    """Scan the predictors and the rivals, proposing each with its own chance (Griffin et al., 2021)."""
    births, deaths, tried, accepted = tuning.births[b], tuning.deaths[b], tally.tried[b], tally.accepted[b]
    passed, draw = 1.0, rng.random()  # one draw serves until the chance of no proposal falls below it
    for k in range(len(births)):
        passed *= 1 - (deaths[k] if node.delta[k] else births[k])
        if passed < draw:
            log_choice = np.log(deaths[k] / births[k])
            if node.delta[k]:
                accepted[JUMP] += death(rng, cumulant, target, node, scratch, k, -log_choice)
            else:
                accepted[JUMP] += birth(rng, cumulant, target, node, scratch, k, log_choice)
            tried[JUMP] += 1
            passed, draw = 1.0, rng.random()
    for pair in range(tuning.rivals.shape[1]):
        first, second = tuning.rivals[b, pair, 0], tuning.rivals[b, pair, 1]
        if node.delta[first] != node.delta[second] and rng.random() < tuning.exchanges[b, pair]:
            old, new = (first, second) if node.delta[first] else (second, first)
            accepted[JUMP] += exchange(rng, cumulant, target, node, scratch, old, new)
            tried[JUMP] += 1


@inner
def _move(
    rng: np.random.Generator,
    cumulant: Cumulant,
    target: Target,
    block: Node,
    scratch: Scratch,
    tuning: Tuning,
    buffers: Buffers,
    tally: Totals,
) -> None:
    for b in range(len(block.size)):
        node, noise, image = _node(block, b), buffers.wide[b], buffers.tall[b]
        tried, accepted, steps = tally.tried[b], tally.accepted[b], tuning.steps[b]
        tried[INACTIVE] += 1
        accepted[INACTIVE] += move_others(rng, cumulant, target, node, scratch, steps[INACTIVE], noise, image)
        if node.size[0]:
            tried[ACTIVE] += 1
            accepted[ACTIVE] += move_members(rng, cumulant, target, node, scratch, steps[ACTIVE])
        _jump(rng, cumulant, target, node, scratch, tuning, tally, b)
        for i in range(len(image)):
            image[i] = node.point.residual[i]


@inner
def _draw_noise(rng: np.random.Generator, block: Node, noise: np.ndarray) -> None:
    for b in range(len(noise)):
        for k in range(noise.shape[1]):
            is_free = not block.delta[b, k] and block.log_odds[b, k] > -np.inf
            noise[b, k] = rng.standard_normal() if is_free else 0


@inner
def _record(
    rng: np.random.Generator,
    cumulant: Cumulant,
    target: Target,
    block: Node,
    scratch: Scratch,
    gradients: np.ndarray,
    tally: Totals,
) -> None:
    for b in range(len(gradients)):
        node = _node(block, b)
        draw_delta(rng, cumulant, target, node, scratch, gradients[b])
        for i in range(node.size[0]):
            k, value = node.members[i], node.point.values[i]
            tally.visits[b, k] += 1
            tally.sums[b, k] += value
            tally.squares[b, k] += value * value


@inner
def _rebuild_all(cumulant: Cumulant, target: Target, block: Node, scratch: Scratch) -> None:
    for b in range(len(block.size)):
        rebuild(cumulant, target, _node(block, b), scratch.rows)


@fast_kernel
def advance(
    rng: np.random.Generator,
    cumulant: Cumulant,
    target: Target,
    block: Node,
    scratch: Scratch,
    tuning: Tuning,
    buffers: Buffers,
    tally: Totals,
    iterations: int,
) -> None:
    """Each array of `block` has one row per node. On entry `signal` and `blur` add up to X theta."""
    _rebuild_all(cumulant, target, block, scratch)
    for _ in range(iterations):
        _draw_noise(rng, block, buffers.wide)
        np.dot(buffers.wide, target.columns, buffers.tall)
        _move(rng, cumulant, target, block, scratch, tuning, buffers, tally)
        np.dot(buffers.tall, target.columns.T, buffers.wide)
        _record(rng, cumulant, target, block, scratch, buffers.wide, tally)
