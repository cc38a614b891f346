"""Rows with the same variables missing, where elimination will not do.

The hidden categories are enumerated. Given them, the Gaussian nodes alone make the hidden scores normal,
which is exact unless those are parents of a category or act through a curve. Then each curve is replaced by
its tangent at the posterior's mode, and points drawn from the resulting normal are weighted by the true
density. With too many hidden categories, each row gets likelihood weighting.

Each way returns the target's probabilities, or its mean and variance, by rows; and the log evidence up to a
constant, by which independent repeats are pooled.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dgm.data.knots import along
from dgm.networks.inference.gaussian import value_moments
from dgm.networks.nodes import Gaussian, nonlinear_parents
from dgm.networks.nodes.states import Columns
from dgm.networks.prediction.group import RowGroup, mix, normalised, tally

POINTS = 64  # in each repeat
SAMPLES = 500
STEPS = 1, 1, 1, 1, 1, 0.5, 0.5, 0.5  # shares of Gauss and Newton's. The last are short, lest they cycle
Figures = tuple[np.ndarray, np.ndarray]


def is_exact(group: RowGroup) -> bool:
    """Whether `enumerate_and_condition` needs no points."""
    hidden = set(group.hidden)
    return all(hidden.isdisjoint(nonlinear_parents(node)) for node in group.factors)


def _normal_points(dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube: along each axis, one point in each of `POINTS` equally likely slices."""
    from scipy.special import ndtri

    slices = rng.permuted(np.tile(np.arange(POINTS), (dimensions, 1)), axis=1)
    return ndtri((slices + rng.random(slices.shape)) / POINTS).T


def _tangent(node: Gaussian, columns: Columns, guess: Columns) -> tuple[Any, dict[str, Any], Any]:
    """The node's `equation`, in which a hidden parent's curve is its tangent at the `guess`."""
    known, slopes, sd = node.equation(columns)
    for name in slopes.keys() & node.curves.keys():
        height, gradient = along(guess[name], *node.curves[name].T)
        known, slopes[name] = (
            known + slopes[name] * (height - gradient * guess[name]),
            slopes[name] * gradient,
        )
    return known, slopes, sd


def _condition(
    nodes: list[Gaussian], hidden: list[str], columns: Columns, guess: Columns
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the hidden scores, on a last axis, and a triangular root of their covariance."""
    equations = [_tangent(node, columns, guess) for node in nodes]
    shape = np.broadcast_shapes(*(np.shape(x) for _, slopes, sd in equations for x in (sd, *slopes.values())))
    # The matrix varies over rows only with an observed category or a curve, so it is mostly factorised once.
    system, sides = np.zeros((*shape, len(nodes), len(hidden))), []
    for i, (node, (known, slopes, sd)) in enumerate(zip(nodes, equations, strict=True)):
        for name, slope in slopes.items():
            system[..., i, hidden.index(name)] = -slope / sd
        if node.name in hidden:
            system[..., i, hidden.index(node.name)] = 1 / sd
        sides.append((known - columns.get(node.name, 0)) / sd)
    q, r = np.linalg.qr(system)
    root = np.linalg.inv(r)
    side = np.stack(np.broadcast_arrays(*sides), axis=-1)
    return np.einsum("...ij,...j->...i", root @ q.swapaxes(-1, -2), side), root


def _at_mode(nodes: list[Gaussian], hidden: list[str], columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """`_condition`, with the tangents moved to the mode from where the parents alone would put them."""
    if not any(node.curves.keys() & hidden for node in nodes):
        return _condition(nodes, hidden, columns, {})
    guess = dict(columns)
    for node in (node for node in nodes if node.name in hidden):
        guess[node.name] = node.equation(guess)[0]
    for step in STEPS:
        mean, root = _condition(nodes, hidden, columns, guess)
        guess = {name: guess[name] + step * (mean[..., j] - guess[name]) for j, name in enumerate(hidden)}
    return mean, root


def enumerate_and_condition(
    group: RowGroup, cells: Mapping[str, np.ndarray], rows: int, rng: np.random.Generator
) -> Figures:
    """Arrays have axes for the points, the configurations of the hidden categories, and the rows."""
    network, sizes, target = group.network, group.sizes, group.network.nodes[group.target]
    hidden = [name for name in group.hidden if name not in sizes]
    grid = np.indices([*sizes.values(), 1]).reshape(len(sizes) + 1, -1, 1)
    columns = network.scores(group.known(cells)) | dict(zip(sizes, grid, strict=False))
    normal = [node for node in group.factors if isinstance(node, Gaussian)]
    drawn, root = _at_mode(normal, hidden, columns)
    logs = np.log(abs(root.diagonal(0, -1, -2))).sum(axis=-1)
    if not (exact := is_exact(group)):
        points = _normal_points(len(hidden), rng)[:, None, None]
        widening = 1 + 1 / len(hidden)  # to reach the tails, where the posterior may be other than normal
        drawn = drawn + np.einsum("...ij,...j->...i", root, widening * points)
        logs = logs + (points**2).sum(axis=-1) / 2
    columns |= dict(zip(hidden, np.moveaxis(drawn, -1, 0), strict=True))
    logs = logs + sum(node.log_factor(columns) for node in group.factors)

    def flat(array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, (1 if exact else POINTS, grid.shape[1], rows)).reshape(-1, rows)

    weights, evidence = normalised(flat(logs))
    own = flat(columns[target.name])
    if not isinstance(target, Gaussian):
        return tally(weights, own, len(target.states)), evidence
    if not exact:
        return mix(weights, target.to_values(own), 0), evidence
    return mix(weights, *value_moments(target, own, flat((root[..., 0, :] ** 2).sum(axis=-1)))), evidence


def weigh(group: RowGroup, cells: Mapping[str, np.ndarray], rows: int, rng: np.random.Generator) -> Figures:
    from dgm.networks.sampling import forward

    evidence = {name: np.tile(column, SAMPLES) for name, column in group.known(cells).items()}
    columns, logs = forward(
        group.network, [node.name for node in group.factors], evidence, rows * SAMPLES, rng
    )
    (weights, total), own = (
        normalised(logs.reshape(SAMPLES, rows)),
        columns[group.target].reshape(SAMPLES, rows),
    )
    if isinstance(target := group.network.nodes[group.target], Gaussian):
        return mix(weights, target.to_values(own), 0), total
    return tally(weights, own, len(target.states)), total
