"""The target of one node's chain, and the chain's state in the form that the moves need.

With l the negative log-likelihood, g its gradient and z = theta - gamma g, the forward-backward envelope
(Atchadé, arXiv 1505.07072) is

    h = l + <g, J - theta> + |J - theta|^2 / (2 gamma) + sum_k delta_k (rho |J_k| - log(rho / 2)),

where J = delta * soft(z, gamma rho), and the target is prior(delta) (2 pi gamma)^(|delta| / 2) exp(-h).
Call the coordinates with delta_k = 1 members, and the vector of the others u. Substituting J gives

    h = energy + |u|^2 / (2 gamma) - |delta| log(rho / 2),
    energy = l - <residual, X u> + sum_{members} (huber(z_k) - gamma g_k^2 / 2),

which needs the members' gradients only, and has no large terms that cancel.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dgm.kernels.cholesky import factorise
from dgm.kernels.glm import dot
from dgm.kernels.jit import inner

Cumulant = Callable[[np.ndarray, np.ndarray, np.ndarray], float]


class Target(NamedTuple):
    """What the nodes of one family share."""

    columns: np.ndarray  # float32; X, one predictor per row and the intercept last
    rho: np.ndarray  # per predictor; 0 for the intercept, whose prior is flat
    offset: np.ndarray  # log(sqrt(2 pi gamma) rho / 2)
    gamma: float


class Point(NamedTuple):
    """A value of theta, as the likelihood sees it."""

    values: np.ndarray  # theta at the members
    signal: np.ndarray  # their part of X theta
    blur: np.ndarray  # the rest, X u
    residual: np.ndarray  # the mean at X theta, less the response
    slopes: np.ndarray  # g at the members
    energy: np.ndarray  # one number


class Node(NamedTuple):
    response: np.ndarray
    weights: np.ndarray  # the observations' typical variances, which only shape proposals
    log_odds: np.ndarray  # of the prior; -inf drops a predictor and +inf keeps it in
    theta: np.ndarray  # the entries of members are out of date: see `point.values`
    delta: np.ndarray
    members: np.ndarray  # the first `size[0]` count
    size: np.ndarray
    gram: np.ndarray  # lower triangle of X' diag(weights) X + ridge, over the members
    root: np.ndarray  # its Cholesky factor
    point: Point


class Scratch(NamedTuple):
    trial: Point
    rows: np.ndarray  # 3 vectors with one entry per observation
    short: np.ndarray  # 4 vectors with one entry per member
    flips: np.ndarray


@inner
def add(vector: np.ndarray, factor: float, column: np.ndarray) -> None:
    for i in range(len(vector)):
        vector[i] += factor * column[i]


@inner
def copy_point(source: Point, destination: Point, size: int) -> None:
    for i in range(size):
        destination.values[i], destination.slopes[i] = source.values[i], source.slopes[i]
    for i in range(len(source.signal)):
        destination.signal[i] = source.signal[i]
    for i in range(len(source.signal)):
        destination.blur[i] = source.blur[i]
    for i in range(len(source.signal)):
        destination.residual[i] = source.residual[i]
    destination.energy[0] = source.energy[0]


@inner
def evaluate(
    cumulant: Cumulant, target: Target, node: Node, point: Point, size: int, skip: int, rows: np.ndarray
) -> None:
    """Fill in the residual, slopes and energy, for the first `size` members but the one at `skip`."""
    eta, residual, gamma = rows[0], point.residual, target.gamma
    for i in range(len(eta)):
        eta[i] = point.signal[i] + point.blur[i]
    energy = cumulant(eta, residual, rows[1])
    for i in range(len(eta)):
        residual[i] -= node.response[i]
        energy -= node.response[i] * eta[i] + residual[i] * point.blur[i]
    for i in range(size):
        if i != skip:
            rho = target.rho[node.members[i]]
            slope = point.slopes[i] = dot(target.columns[node.members[i]], residual)
            z = abs(point.values[i] - gamma * slope)
            huber = z * z / (2 * gamma) if z < gamma * rho else rho * (z - gamma * rho / 2)
            energy += huber - gamma * slope * slope / 2
    point.energy[0] = energy


@inner
def ridge(target: Target, k: int) -> float:
    """The precision of the slab, once the envelope has smoothed it."""
    return target.rho[k] ** 2 / (2 + target.gamma * target.rho[k] ** 2)


@inner
def fill_gram(target: Target, node: Node, row: int, rows: np.ndarray) -> None:
    weighted, column = rows[2], target.columns[node.members[row]]
    for i in range(len(weighted)):
        weighted[i] = node.weights[i] * column[i]
    for i in range(row + 1):
        node.gram[row, i] = dot(target.columns[node.members[i]], weighted)
    node.gram[row, row] += ridge(target, node.members[row])


@inner
def store_members(node: Node) -> None:
    for i in range(node.size[0]):
        node.theta[node.members[i]] = node.point.values[i]


@inner
def rebuild(cumulant: Cumulant, target: Target, node: Node, rows: np.ndarray) -> None:
    """Derive the rest of the state from theta, delta and the sum of `signal` and `blur`."""
    point, size = node.point, 0
    for i in range(len(point.blur)):
        point.blur[i] += point.signal[i]
        point.signal[i] = 0
    for k in range(len(node.delta)):
        if node.delta[k]:
            node.members[size], point.values[size] = k, node.theta[k]
            add(point.signal, node.theta[k], target.columns[k])
            add(point.blur, -node.theta[k], target.columns[k])
            fill_gram(target, node, size, rows)
            size += 1
    node.size[0] = size
    factorise(node.gram, node.root, node.size[0])
    evaluate(cumulant, target, node, point, size, size, rows)
