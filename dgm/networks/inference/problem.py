"""A network cut down to one query. Gaussian nodes enter as factors on their discrete parents."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dgm.networks.inference.gaussian import Block, groups
from dgm.networks.inference.triangulation import Scope
from dgm.networks.network import Evidence

if TYPE_CHECKING:
    from dgm.networks.inference.exact import Exact
    from dgm.networks.inference.junction import JunctionTree

MAX_CELLS = 2**27  # in all cliques: 1 GB


class Problem:
    """The part of a network that bears on `names` and the evidence, as factors on what is unobserved."""

    def __init__(
        self,
        exact: "Exact",
        names: Sequence[str],
        evidence: Evidence,
        limit: int = MAX_CELLS,
        together: Sequence[str] = (),
    ) -> None:
        self.exact, self.evidence, self.limit = exact, exact.certain | evidence, limit
        network = exact.network
        relevant = network.ancestry([*names, *evidence])
        self.tables = [network.discrete[name] for name in relevant if name in network.discrete]
        gaussian = [network.gaussian[name] for name in relevant if name in network.gaussian]
        upstream = set(network.ancestry(evidence) if gaussian else ())
        self.blocks = [
            Block(network, g, self.evidence, upstream) for g in groups(gaussian, evidence, together)
        ]
        if sum(block.cells for block in self.blocks) > limit:
            raise max(self.blocks, key=lambda block: block.cells).refusal()

    def unobserved(self, names: Sequence[str]) -> Scope:
        return tuple(name for name in names if name not in self.evidence)

    def _slice(self, names: Sequence[str]) -> tuple[Any, ...]:
        return tuple(self.evidence.get(name, slice(None)) for name in names)

    def with_observed(self, names: Sequence[str], cells: np.ndarray) -> np.ndarray:
        """A flat table over `names`, from one over those of them that are unobserved."""
        table = np.zeros([self.exact.sizes[name] for name in names])
        table[self._slice(names)] = cells.reshape(table[self._slice(names)].shape)
        return table.ravel()

    def _assemble(
        self, extra: Sequence[Scope], peak: bool
    ) -> "tuple[float, JunctionTree | None, np.ndarray]":
        """The constant factors' log, and a tree and logs for the others, after `extra` factors of 1."""
        families = [(*node.parents, node.name) for node in self.tables]
        scopes = [*map(self.unobserved, families), *(block.switches for block in self.blocks)]
        varying = (*extra, *filter(None, scopes))
        tree = self.exact.tree(varying, self.limit) if varying else None
        with np.errstate(divide="ignore"):
            logs = [np.log(n.table[self._slice(f)]) for n, f in zip(self.tables, families, strict=True)]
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
