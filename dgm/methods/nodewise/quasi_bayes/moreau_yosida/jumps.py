"""Metropolis-Hastings moves of delta and theta together, which leave the same target invariant.

Given theta, delta_k changes only when z_k strays many times sqrt(gamma), which can take millions of
iterations. These moves carry theta_k across that gap in one step.
"""

import numpy as np

from dgm.kernels.cholesky import factorise, solve_lower, solve_upper
from dgm.kernels.jit import inner
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.envelope import (
    Cumulant,
    Node,
    Point,
    Scratch,
    Target,
    add,
    copy_point,
    evaluate,
    fill_gram,
)
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.moves import accepts


@inner
def _position(node: Node, k: int) -> int:
    position = 0
    while node.members[position] != k:
        position += 1
    return position


@inner
def _entering_line(target: Target, node: Node, k: int, direction: np.ndarray, rows: np.ndarray) -> float:
    """Place k after the members. The direction raises it by 1 and refits them; its curvature is returned."""
    size = node.size[0]
    node.members[size] = k
    fill_gram(target, node, size, rows)
    curvature = node.gram[size, size]
    for i in range(size):
        direction[i] = -node.gram[size, i]
    solve_lower(node.root, direction, node.size[0])
    for i in range(size):
        curvature -= direction[i] ** 2
    solve_upper(node.root, direction, node.size[0])
    direction[size] = 1
    return max(curvature, 1e-12 * node.gram[size, size])


@inner
def _leaving_line(node: Node, position: int, direction: np.ndarray) -> float:
    """The same line for a member, as if it were entering among the others."""
    for i in range(node.size[0]):
        direction[i] = i == position
    solve_lower(node.root, direction, node.size[0])
    solve_upper(node.root, direction, node.size[0])
    curvature = 1 / direction[position]
    for i in range(node.size[0]):
        direction[i] *= curvature
    return curvature


@inner
def _remove(node: Node, position: int, small: float) -> None:
    """Fill a member's place with the last one."""
    k, last, point = node.members[position], node.size[0] - 1, node.point
    node.members[position] = node.members[last]
    point.values[position], point.slopes[position] = point.values[last], point.slopes[last]
    for i in range(last):
        node.gram[max(i, position), min(i, position)] = node.gram[last, last if i == position else i]
    node.delta[k], node.theta[k], node.size[0] = False, small, last
    factorise(node.gram, node.root, node.size[0])


@inner
def _trace_line(target: Target, node: Node, direction: np.ndarray, size: int, image: np.ndarray) -> None:
    for i in range(len(image)):
        image[i] = 0
    for i in range(size):
        add(image, direction[i], target.columns[node.members[i]])


@inner
def _score(node: Node, point: Point, image: np.ndarray) -> float:
    """How fast the likelihood rises along a line, with the first-order effect of u taken out."""
    total = 0.0
    for i in range(len(image)):
        total += image[i] * (node.weights[i] * point.blur[i] - point.residual[i])
    return total


@inner
def _log_gain(target: Target, node: Node, k: int, value: float, score: float, curvature: float) -> float:
    """The prior odds of k, over the density N(score / curvature, 1 / curvature) that proposes its value."""
    proposal = np.log(curvature / (2 * np.pi)) / 2 - (value * curvature - score) ** 2 / (2 * curvature)
    return node.log_odds[k] + np.log(target.rho[k] / 2) - proposal


@inner
def birth(
    rng: np.random.Generator,
    cumulant: Cumulant,
    target: Target,
    node: Node,
    scratch: Scratch,
    k: int,
    log_choice: float,
) -> bool:
    """Give k a value around one Newton step from 0, and shift the other members to make room for it."""
    point, trial, size = node.point, scratch.trial, node.size[0]
    direction, image = scratch.short[0], scratch.rows[2]
    if size == len(node.members):
        return False
    curvature = _entering_line(target, node, k, direction, scratch.rows)
    _trace_line(target, node, direction, size + 1, image)
    score = _score(node, point, image)
    value = score / curvature + rng.standard_normal() / np.sqrt(curvature)

    copy_point(point, trial, size)
    trial.values[size] = 0
    add(trial.values[: size + 1], value, direction)
    add(trial.signal, value, image)
    add(trial.blur, -node.theta[k], target.columns[k])
    evaluate(cumulant, target, node, trial, size + 1, size + 1, scratch.rows)
    gain = _log_gain(target, node, k, value, score, curvature)
    if not accepts(rng, point.energy[0] - trial.energy[0] + gain + log_choice):
        return False
    copy_point(trial, point, size + 1)
    node.delta[k], node.size[0] = True, size + 1
    factorise(node.gram, node.root, node.size[0])
    return True


@inner
def death(
    rng: np.random.Generator,
    cumulant: Cumulant,
    target: Target,
    node: Node,
    scratch: Scratch,
    k: int,
    log_choice: float,
) -> bool:
    """The reverse of `birth`. The new theta_k comes from N(0, gamma), whose density cancels in the ratio."""
    point, trial, size, position = node.point, scratch.trial, node.size[0], _position(node, k)
    direction, image = scratch.short[0], scratch.rows[2]
    curvature, value = _leaving_line(node, position, direction), point.values[position]
    _trace_line(target, node, direction, size, image)
    small = np.sqrt(target.gamma) * rng.standard_normal()

    copy_point(point, trial, size)
    add(trial.values[:size], -value, direction)
    add(trial.signal, -value, image)
    add(trial.blur, small, target.columns[k])
    evaluate(cumulant, target, node, trial, size, position, scratch.rows)
    gain = _log_gain(target, node, k, value, _score(node, trial, image), curvature)
    if not accepts(rng, point.energy[0] - trial.energy[0] - gain + log_choice):
        return False
    copy_point(trial, point, size)
    _remove(node, position, small)
    return True


@inner
def exchange(
    rng: np.random.Generator,
    cumulant: Cumulant,
    target: Target,
    node: Node,
    scratch: Scratch,
    old: int,
    new: int,
) -> bool:
    """Replace a member by a rival, whose effect given the other members gets the same size.

    This crosses between modes that births and deaths join only through an unlikely state. The move is
    its own inverse, and stretches one coordinate, whence the Jacobian.
    """
    point, trial, size, position = node.point, scratch.trial, node.size[0], _position(node, old)
    leaving, direction, image = scratch.short[0], scratch.short[1], scratch.rows[2]
    if size == len(node.members):
        return False
    old_curvature = _leaving_line(node, position, leaving)
    new_curvature = _entering_line(target, node, new, direction, scratch.rows)
    overlap = -direction[position]
    stretch = np.sqrt(old_curvature / (new_curvature + overlap**2 * old_curvature))
    value = point.values[position] * (stretch if overlap > 0 else -stretch)
    for i in range(size):
        direction[i] = value * direction[i] + (value * overlap - point.values[position]) * leaving[i]
    direction[size] = value
    _trace_line(target, node, direction, size + 1, image)
    small = node.theta[new] if overlap > 0 else -node.theta[new]

    copy_point(point, trial, size)
    trial.values[size] = 0
    add(trial.values[: size + 1], 1.0, direction)
    add(trial.signal, 1.0, image)
    add(trial.blur, -node.theta[new], target.columns[new])
    add(trial.blur, small, target.columns[old])
    evaluate(cumulant, target, node, trial, size + 1, position, scratch.rows)
    prior_ratio = node.log_odds[new] + target.offset[new] - node.log_odds[old] - target.offset[old]
    if not accepts(rng, point.energy[0] - trial.energy[0] + prior_ratio + np.log(stretch)):
        return False
    copy_point(trial, point, size + 1)
    node.delta[new], node.size[0] = True, size + 1
    _remove(node, position, small)
    return True
