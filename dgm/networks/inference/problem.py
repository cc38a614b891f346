"""A network cut down to one query. Gaussian nodes enter as factors on their discrete parents."""

import math
from collections import ChainMap
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from dgm.networks.factorisation import Evidence, Factorisation
from dgm.networks.inference.answer import NoClosedForm
from dgm.networks.inference.gaussian import GaussianBlock, groups
from dgm.networks.inference.triangulation import Scope
from dgm.networks.nodes import Categorical, nonlinear_parents

if TYPE_CHECKING:
    from dgm.networks.inference.junction import JunctionTree

MAX_CELLS = 2**27  # in all cliques: 1 GB


class Trees:
    """Builds junction trees over a network's discrete variables, and keeps the latest."""

    def __init__(self, network: Factorisation) -> None:
        self.network = network
        self.sizes = {name: len(node.states) for name, node in network.discrete.items()}
        self.certain = {name: 0 for name, size in self.sizes.items() if size == 1}  # as good as observed
        self.get = lru_cache(maxsize=32)(self.build)

    def build(self, scopes: tuple[Scope, ...], limit: int) -> "JunctionTree":
        from dgm.networks.inference.junction import JunctionTree  # a Gaussian network never loads Numba

        return JunctionTree(self.sizes, scopes, limit)


class Query:
    """The part of a network that bears on `names` and the evidence, as factors on what is unobserved."""

    def __init__(
        self,
        trees: Trees,
        names: Sequence[str],
        evidence: Evidence,
        limit: int = MAX_CELLS,
        together: Sequence[str] = (),
    ) -> None:
        self.trees, self.evidence, self.limit = trees, trees.certain | evidence, limit
        network = trees.network
        self.scores = network.scores(self.evidence)
        relevant = network.ancestry([*names, *evidence])
        self.tables = [network.discrete[name] for name in relevant if name in network.discrete]
        for name in relevant:
            if hidden := self.unobserved(nonlinear_parents(network.nodes[name])):
                raise NoClosedForm(name, hidden[0])
        gaussian = [network.gaussian[name] for name in relevant if name in network.gaussian]
        upstream = set(network.ancestry(evidence) if gaussian else ())
        self.blocks = [
            GaussianBlock(network, g, self.evidence, self.scores, upstream)
            for g in groups(gaussian, evidence, together)
        ]
        if sum(block.cells for block in self.blocks) > limit:
            raise max(self.blocks, key=lambda block: block.cells).refusal()

    def unobserved(self, names: Sequence[str]) -> Scope:
        return tuple(name for name in names if name not in self.evidence)

    def _slice(self, names: Sequence[str]) -> tuple[Any, ...]:
        return tuple(self.evidence.get(name, slice(None)) for name in names)

    def with_observed(self, names: Sequence[str], cells: np.ndarray) -> np.ndarray:
        """A flat table over `names`, from one over those of them that are unobserved."""
        table = np.zeros([self.trees.sizes[name] for name in names])
        table[self._slice(names)] = cells.reshape(table[self._slice(names)].shape)
        return table.ravel()

    def _log_table(self, node: Categorical, scope: Scope) -> np.ndarray:
        grid = np.indices([self.trees.sizes[name] for name in scope], sparse=True)
        return node.log_factor(ChainMap(dict(zip(scope, grid, strict=True)), self.scores))

    def _assemble(
        self, extra: Sequence[Scope], peak: bool
    ) -> "tuple[float, JunctionTree | None, np.ndarray]":
        """The constant factors' log, and a tree and logs for the others, after `extra` factors of 1."""
        families = [(*node.parents, node.name) for node in self.tables]
        scopes = [*map(self.unobserved, families), *(block.switches for block in self.blocks)]
        varying = (*extra, *filter(None, scopes))
        tree = self.trees.get(varying, self.limit) if varying else None
        logs = [self._log_table(node, scope) for node, scope in zip(self.tables, scopes, strict=False)]
        logs += [block.log_likelihood(peak=peak) for block in self.blocks]
        ones = np.zeros(tree.starts[len(extra)] if tree else 0)
        constant = math.fsum(factor for factor in logs if not factor.ndim)
        return constant, tree, np.concatenate([ones, *(factor.ravel() for factor in logs if factor.ndim)])

    def posteriors(self, scopes: Sequence[Scope]) -> tuple[float, dict[Scope, np.ndarray]]:
        """The log probability of the evidence and, if it is possible, the flat posterior of each scope."""
        scopes = list(dict.fromkeys(filter(None, scopes)))
        log_evidence, tree, logs = self._assemble(scopes, peak=False)
        found = {Scope(): np.ones(1)}
        if tree:
            log_sum, cells = tree.posteriors(logs, list(range(len(scopes))), logs=True)
            log_evidence += log_sum
            for i, scope in enumerate(scopes if log_sum > -math.inf else ()):
                posterior = cells[tree.starts[i] : tree.starts[i + 1]]
                found[scope] = posterior / posterior.sum()
        return log_evidence, found

    def maximum(self) -> tuple[float, dict[str, Any]]:
        constant, tree, logs = self._assemble([], peak=True)
        log_maximum, states = tree.maximum(logs) if tree else (0, {})
        return constant + log_maximum, states
