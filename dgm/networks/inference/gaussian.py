"""Exact conditioning of Gaussian nodes, for every configuration of their unobserved discrete parents.

Each node's equation, divided by its sd, is a row of A x = b + standard normal noise in the hidden scores x.
With A = QR, the posterior has the mean R^-1 Q'b and the covariance R^-1 R^-T. Unlike a covariance matrix,
this form stays accurate when some nodes are nearly deterministic.

Only the evidence and its ancestors need that. Every other node is its parents' sum plus noise of its own, so
its mean and its row of R^-1 follow from theirs.
"""

import math
from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from operator import iadd
from typing import Any

import numpy as np

from dgm.errors import InputError
from dgm.networks.factorisation import Evidence, Factorisation
from dgm.networks.inference.answer import TooLarge
from dgm.networks.nodes import Gaussian

COPIES = 4  # of a block's matrix while it is factorised and inverted
WIDTH = 512  # columns of R^-1 that are held at once


def groups(nodes: Sequence[Gaussian], evidence: Evidence, together: Sequence[str]) -> list[list[Gaussian]]:
    """Split the nodes into sets that share no hidden continuous variable. `together` stay in one.

    Each set keeps the nodes' order.
    """
    group = {node.name: [node] for node in nodes}
    families = ([node.name, *(name for name in node.coefficients if name not in evidence)] for node in nodes)
    for family in [together, *families]:
        for name in family[1:]:
            smaller, larger = sorted((group[family[0]], group[name]), key=len)
            if smaller is not larger:
                larger += smaller
                group.update((node.name, larger) for node in smaller)
    ordered: dict[int, list[Gaussian]] = {}
    for node in nodes:
        ordered.setdefault(id(group[node.name]), []).append(node)
    return list(ordered.values())


class GaussianBlock:
    """One of `groups`. Arrays have one row for each configuration of `switches`, in C order."""

    def __init__(
        self,
        network: Factorisation,
        nodes: Sequence[Gaussian],
        evidence: Evidence,
        scores: Evidence,
        upstream: Container[str],
    ) -> None:
        """`nodes` come parents first. `upstream` holds the evidence and its ancestors."""
        self.network, self.nodes, self.evidence, self.scores = network, nodes, evidence, scores
        self.core = [node for node in nodes if node.name in upstream]
        self.tail = [node for node in nodes if node.name not in upstream]
        hidden = (node.name for node in self.core + self.tail if node.name not in evidence)
        self.hidden = {name: j for j, name in enumerate(hidden)}
        self.solved = len(self.hidden) - len(self.tail)  # the hidden scores in the core
        discrete = (name for node in nodes for name in (*node.by, *node.offsets))
        self.switches = tuple(dict.fromkeys(name for name in discrete if name not in evidence))
        self.shape = tuple(len(network.discrete[name].states) for name in self.switches)
        self.count = math.prod(self.shape)
        tail_cells = len(self.tail) * (min(len(self.hidden), WIDTH) + COPIES)
        self.cells = self.count * (COPIES * (len(self.core) + 1) * (self.solved + 1) + tail_cells)

    def refusal(self) -> TooLarge:
        return TooLarge(self.nodes[-1].name, len(self.nodes) + len(self.switches) - 1)

    @cached_property
    def _states(self) -> dict[str, Any]:
        return dict(zip(self.switches, np.indices(self.shape).reshape(-1, self.count), strict=True))

    def _equation(self, node: Gaussian) -> tuple[Any, dict[int, Any], Any]:
        """The part of the node's mean that is known, the slopes by hidden score, and the sd."""
        known, slopes, sd = node.equation(ChainMap(self._states, self.scores))
        return known, {self.hidden[name]: slope for name, slope in slopes.items()}, sd

    @cached_property
    def _tail_equations(self) -> list[tuple[Any, dict[int, Any], Any]]:
        return list(map(self._equation, self.tail))

    @cached_property
    def _factorised(self) -> tuple[Any, np.ndarray]:
        """The triangle of the core's [A | b], and the log of its density's constant."""
        # A spare row of zeros keeps the triangle square when nothing is observed.
        system, constant = np.zeros((self.count, len(self.core) + 1, self.solved + 1)), np.zeros(self.count)
        for i, node in enumerate(self.core):
            system[:, i, -1], slopes, sd = self._equation(node)
            for j, slope in slopes.items():
                system[:, i, j] = -slope
            if node.name in self.hidden:
                system[:, i, self.hidden[node.name]] = 1
            else:
                system[:, i, -1] -= self.scores[node.name]
                constant += node.log_jacobian(self.evidence[node.name])
            system[:, i] /= sd[..., None]
            constant -= np.log(sd) + math.log(math.tau) / 2
        # Householder's method is stable for rows of very unequal size if the largest come first.
        order = np.argsort(-abs(system[:, :, :-1]).max(axis=(0, 2), initial=0), kind="stable")
        return np.linalg.qr(system[:, order], "r"), constant

    def log_likelihood(self, *, peak: bool) -> np.ndarray:
        """Of the block's evidence, with the hidden scores integrated out, or at their `peak`."""
        with np.errstate(all="ignore"):
            triangle, constant = self._factorised
            logs = constant - triangle[:, -1, -1] ** 2 / 2
            if peak:
                logs -= sum(np.log(sd) + math.log(math.tau) / 2 for *_, sd in self._tail_equations)
            else:
                logs += (math.log(math.tau) / 2 - np.log(abs(triangle.diagonal(0, 1, 2)[:, :-1]))).sum(axis=1)
        if not np.isfinite(logs).all():
            raise InputError(f"The evidence around {self.nodes[-1].name!r} is too extreme to compute with.")
        return logs.reshape(self.shape)

    @cached_property
    def _core_root(self) -> np.ndarray:
        return np.linalg.inv(self._factorised[0][:, :-1, :-1])

    def _root(self) -> Iterator[dict[int, np.ndarray]]:
        """R^-1, whose product with its transpose is the covariance: a few columns' rows that are not 0."""
        for start in range(0, len(self.hidden), WIDTH):
            stop, rows = min(start + WIDTH, len(self.hidden)), {}
            if start < self.solved:
                part = self._core_root[:, :stop, start:stop].swapaxes(0, 1)
                rows = dict(enumerate(np.pad(part, [(0, 0), (0, 0), (0, stop - start - part.shape[2])])))
            for j in range(max(start, self.solved), len(self.hidden)):
                _, slopes, sd = self._tail_equations[j - self.solved]
                terms = [slope[..., None] * rows[i] for i, slope in slopes.items() if i in rows]
                if j < stop:
                    terms.append(np.zeros((self.count, stop - start)))
                    terms[-1][:, j - start] = sd
                if terms:
                    rows[j] = reduce(iadd, terms)
            yield rows

    @cached_property
    def means(self) -> np.ndarray:
        means = np.empty((self.count, len(self.hidden)))
        means[:, : self.solved] = np.einsum("cij,cj->ci", self._core_root, self._factorised[0][:, :-1, -1])
        for j, (known, slopes, _) in enumerate(self._tail_equations, self.solved):
            means[:, j] = sum((slope * means[:, parent] for parent, slope in slopes.items()), known)
        return means

    @cached_property
    def variances(self) -> np.ndarray:
        variances = np.zeros((self.count, len(self.hidden)))
        for rows in self._root():
            for j, row in rows.items():
                variances[:, j] += np.einsum("ck,ck->c", row, row)
        return variances

    def marginal(self, name: str, weights: np.ndarray) -> dict[Any, float]:
        """The mean and sd of a variable's values, given the switches' posterior."""
        node, j = self.network.gaussian[name], self.hidden[name]
        means, variances = value_moments(node, self.means[:, j], self.variances[:, j])
        mean = float(weights @ means)
        return {"mean": mean, "sd": math.sqrt(weights @ (variances + (means - mean) ** 2))}

    def joint(self, names: Sequence[str], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of some hidden scores."""
        columns = [self.hidden[name] for name in names]
        means = self.means[:, columns]
        centred = means - weights @ means
        covariance = centred.T * weights @ centred
        for rows in self._root():
            if some := [i for i, j in enumerate(columns) if j in rows]:
                root = np.array([(rows[columns[i]] * np.sqrt(weights)[:, None]).ravel() for i in some])
                covariance[np.ix_(some, some)] += root @ root.T
        return weights @ means, covariance

    def mode(self, states: Mapping[str, int]) -> dict[str, float]:
        scores = self.means.reshape(*self.shape, len(self.hidden))[tuple(map(states.get, self.switches))]
        return {
            name: float(self.network.gaussian[name].to_values(scores[j])) for name, j in self.hidden.items()
        }


def value_moments(node: Gaussian, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and variances of values whose scores are normal.

    The value is linear between knots, where the moments of a truncated normal variable are known.
    """
    if node.knots is None:
        return means, variances
    from scipy.special import ndtr

    bounds, centre, sd = node.corners, node.to_values(means), np.maximum(np.sqrt(variances), 1e-150)
    moments, mass, density, product = np.zeros((2, *np.shape(means))), 0.0, 0.0, 0.0
    for low, high in pairwise([bounds[0] - 1, *bounds, bounds[-1] + 1]):
        start, end = node.to_values(np.array([low, high]))
        slope = (end - start) / (high - low)
        z = np.clip((high - means) / sd, -40, 40) if high <= bounds[-1] else 40.0
        before, height = (mass, density, product), np.exp(-z * z / 2) / math.sqrt(math.tau)
        mass, density, product = ndtr(z), height, z * height
        share, first = mass - before[0], before[1] - density
        a, b = start + slope * (means - low) - centre, slope * sd  # the value is centre + a + b z
        moments += (
            a * share + b * first,
            a * a * share + 2 * a * b * first + b * b * (share + before[2] - product),
        )
    return centre + moments[0], np.maximum(moments[1] - moments[0] ** 2, 0)
