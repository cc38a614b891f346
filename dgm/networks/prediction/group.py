"""Rows that are answered together, and the part of the network that bears on them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Node

BATCH_CELLS = 2**20  # in a temporary array


@dataclass(frozen=True)
class RowGroup:
    """Observed variables shield the target from the rest, so only the hidden ones that it touches count."""

    network: Factorisation
    hidden: list[str]  # missing in some of the rows: the target, and then by distance from it
    factors: list[Node]  # whose families hold any of those, parents first

    @classmethod
    def of(
        cls, network: Factorisation, target: str, seen: Collection[str], complete: Collection[str]
    ) -> "RowGroup":
        """`seen` are the variables that some row has, and `complete` those that all have."""
        relevant = network.ancestry([target, *seen])
        places = {name: place for place, name in enumerate(relevant)}
        hidden, factors = [target], set()
        for name in hidden:  # which grows
            for member in (name, *network.children[name]):
                if member in places and member not in factors:
                    factors.add(member)
                    family = (member, *network.nodes[member].parents)
                    hidden += [other for other in family if other not in complete and other not in hidden]
        return cls(network, hidden, [network.nodes[name] for name in sorted(factors, key=places.__getitem__)])

    @property
    def target(self) -> str:
        return self.hidden[0]

    @property
    def members(self) -> list[str]:
        return list(dict.fromkeys(name for node in self.factors for name in (node.name, *node.parents)))

    @property
    def sizes(self) -> dict[str, int]:
        """The number of states of each hidden category."""
        discrete = self.network.discrete
        return {name: len(discrete[name].states) for name in self.hidden if name in discrete}

    def known(self, cells: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The codes and values of the members that are not hidden."""
        return {
            name: cells[name].astype(np.intp) if name in self.network.discrete else cells[name]
            for name in self.members
            if name not in self.hidden
        }


def normalised(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights that sum to 1 along the first axis, and the log of their sum. NaN if they are all 0."""
    largest = np.maximum(log_weights.max(axis=0), -1e300)
    weights = np.exp(log_weights - largest)
    total = weights.sum(axis=0)
    return weights / total, largest + np.log(total)


def mix(weights: np.ndarray, means: np.ndarray, variances: np.ndarray | float) -> np.ndarray:
    """The mean and variance of a mixture whose parts lie along the first axis."""
    mean = (weights * means).sum(axis=0)
    return np.array([mean, (weights * (variances + (means - mean) ** 2)).sum(axis=0)])


def tally(weights: np.ndarray, codes: np.ndarray, states: int) -> np.ndarray:
    return np.array([(weights * (codes == state)).sum(axis=0) for state in range(states)])
