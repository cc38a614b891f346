"""Exact conditioning of Gaussian nodes, for every configuration of their unobserved discrete parents.

Each node's equation, divided by its sd, is a row of A x = b + standard normal noise in the hidden scores x.
With A = QR, the posterior has the mean R^-1 Q'b and the covariance R^-1 R^-T. Unlike a covariance matrix,
this form stays accurate when some nodes are nearly deterministic.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dgm.errors import InputError
from dgm.networks.inference.answer import TooLarge
from dgm.networks.network import Evidence, Network
from dgm.networks.nodes import Gaussian

COPIES = 4  # of a block's matrix while it is factorised and inverted
GRID = np.linspace(-8, 8, 1601)  # standard scores, for the moments of a transformed variable
GRID_WEIGHTS = np.exp(-(GRID**2) / 2) / np.exp(-(GRID**2) / 2).sum()


def groups(nodes: Sequence[Gaussian], evidence: Evidence, together: Sequence[str]) -> list[list[Gaussian]]:
    """Split the nodes into sets that share no hidden continuous variable. `together` stay in one."""
    group = {node.name: [node] for node in nodes}
    families = ([node.name, *(name for name in node.coefficients if name not in evidence)] for node in nodes)
    for family in [together, *families]:
        for name in family[1:]:
            smaller, larger = sorted((group[family[0]], group[name]), key=len)
            if smaller is not larger:
                larger += smaller
                group.update((node.name, larger) for node in smaller)
    return list({id(members): members for members in group.values()}.values())


class Block:
    """One of `groups`. Arrays have one row for each configuration of `switches`, in C order."""

    def __init__(self, network: Network, nodes: Sequence[Gaussian], evidence: Evidence) -> None:
        self.network, self.nodes, self.evidence = network, nodes, evidence
        self.hidden = {name: j for j, name in enumerate(n.name for n in nodes if n.name not in evidence)}
        self.switches = tuple(dict.fromkeys(name for n in nodes for name in n.by if name not in evidence))
        self.shape = tuple(len(network.discrete[name].states) for name in self.switches)
        self.cells = COPIES * math.prod(self.shape) * (len(nodes) + 1) * (len(self.hidden) + 1)

    def refusal(self) -> TooLarge:
        return TooLarge(self.nodes[-1].name, len(self.nodes) + len(self.switches) - 1)

    @cached_property
    def _factorised(self) -> tuple[Any, np.ndarray]:
        """The triangle of [A | b], and the log of the density's constant."""
        count = math.prod(self.shape)
        states = dict(zip(self.switches, np.indices(self.shape).reshape(-1, count), strict=True))
        # A spare row of zeros keeps the triangle square when nothing is observed.
        system, constant = np.zeros((count, len(self.nodes) + 1, len(self.hidden) + 1)), np.zeros(count)
        for i, node in enumerate(self.nodes):
            row = tuple(states[name] if name in states else self.evidence[name] for name in node.by)
            system[:, i, -1] = node.intercept[row]
            terms = {name: -slope[row] for name, slope in node.coefficients.items()} | {node.name: 1}
            for name, weight in terms.items():
                if name in self.hidden:
                    system[:, i, self.hidden[name]] = weight
                else:
                    system[:, i, -1] -= weight * self.network.gaussian[name].to_scores(self.evidence[name])
            system[:, i] /= node.sd[row][..., None]
            constant -= np.log(node.sd[row]) + math.log(math.tau) / 2
            if node.name in self.evidence:
                constant += node.log_jacobian(self.evidence[node.name])
        # Householder's method is stable for rows of very unequal size if the largest come first.
        order = np.argsort(-abs(system[:, :, :-1]).max(axis=(0, 2), initial=0), kind="stable")
        return np.linalg.qr(system[:, order], "r"), constant

    def log_likelihood(self, *, peak: bool) -> np.ndarray:
        """Of the block's evidence, with the hidden scores integrated out, or at their `peak`."""
        with np.errstate(all="ignore"):
            triangle, constant = self._factorised
            logs = constant - triangle[:, -1, -1] ** 2 / 2
            if not peak:
                logs += (math.log(math.tau) / 2 - np.log(abs(triangle.diagonal(0, 1, 2)[:, :-1]))).sum(axis=1)
        if not np.isfinite(logs).all():
            raise InputError(f"The evidence around {self.nodes[-1].name!r} is too extreme to compute with.")
        return logs.reshape(self.shape)

    @cached_property
    def root(self) -> np.ndarray:
        """R^-1, whose product with its transpose is the covariance."""
        return np.linalg.inv(self._factorised[0][:, :-1, :-1])

    @cached_property
    def means(self) -> np.ndarray:
        return np.einsum("cij,cj->ci", self.root, self._factorised[0][:, :-1, -1])

    def marginal(self, name: str, weights: np.ndarray) -> dict[Any, float]:
        """The mean and sd of a variable's values, given the switches' posterior."""
        node, j = self.network.gaussian[name], self.hidden[name]
        means, variances = self.means[:, j], np.square(self.root[:, j]).sum(axis=1)
        if node.knots is not None:
            parts = np.array_split(np.arange(len(means)), len(means) // 1000 + 1)
            means, variances = np.hstack([_moments(node, means[part], variances[part]) for part in parts])
        mean = float(weights @ means)
        return {"mean": mean, "sd": math.sqrt(weights @ (variances + (means - mean) ** 2))}

    def joint(self, names: Sequence[str], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of some hidden scores."""
        columns = [self.hidden[name] for name in names]
        means, root = self.means[:, columns], self.root[:, columns]
        spread = np.dstack([root, means - weights @ means])
        return weights @ means, np.einsum("c,cik,cjk->ij", weights, spread, spread, optimize=True)

    def mode(self, states: Mapping[str, int]) -> dict[str, float]:
        scores = self.means.reshape(*self.shape, len(self.hidden))[tuple(map(states.get, self.switches))]
        return {
            name: float(self.network.gaussian[name].to_values(scores[j])) for name, j in self.hidden.items()
        }


def _moments(node: Gaussian, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The means and variances of values whose scores are normal."""
    values = node.to_values(means[:, None] + np.sqrt(variances)[:, None] * GRID)
    centres = values @ GRID_WEIGHTS
    return np.array([centres, (values - centres[:, None]) ** 2 @ GRID_WEIGHTS])
