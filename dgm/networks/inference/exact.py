"""Exact answers. One junction tree serves every query of a discrete network that is not too large.

Otherwise a query gets a tree for the ancestors of its variables, with the observed ones cut out, and that
tree is kept for other values of the same evidence.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from dgm.errors import InputError, listing
from dgm.networks.factorisation import Evidence, Factorisation
from dgm.networks.inference.answer import Answer, TooLarge, described
from dgm.networks.inference.problem import MAX_CELLS, Query, Trees

if TYPE_CHECKING:
    from dgm.networks.inference.junction import JunctionTree

WHOLE_CELLS = 2**22  # above this, cutting the network down to the query repays a new tree
TOTAL_CELLS = 2**30  # in all the parts of one query, which bounds its time
MAX_JOINT_STATES = 2**20


class Exact:
    def __init__(self, network: Factorisation) -> None:
        self.network = network
        self.trees = Trees(network)
        self.sizes = self.trees.sizes

    @cached_property
    def _whole(self) -> "tuple[JunctionTree, np.ndarray] | None":
        """The tree, and its factors: first a row of ones per variable, for evidence, and then the tables."""
        nodes = self.network.tables
        if len(nodes) < len(self.network.nodes) or self.trees.certain:
            return None
        scopes = (*((node.name,) for node in nodes), *((*node.parents, node.name) for node in nodes))
        try:
            tree = self.trees.build(scopes, WHOLE_CELLS)
        except TooLarge:
            return None
        return tree, np.concatenate([np.ones(sum(self.sizes.values())), *(n.table.ravel() for n in nodes)])

    def _from_whole(self, names: Sequence[str], evidence: Evidence) -> Answer | None:
        if not self._whole:
            return None
        (tree, factors), number = self._whole, self.network.number
        starts, factors = tree.starts, factors.copy()
        for name, state in evidence.items():
            factors[starts[number[name]] : starts[number[name] + 1]] = 0
            factors[starts[number[name]] + state] = 1
        answer = Answer()
        answer.log_evidence, posteriors = tree.posteriors(factors, [number[n] for n in names], logs=False)
        cells = posteriors[: starts[len(number)]].tolist()
        for name in names:
            row = cells[starts[number[name]] : starts[number[name] + 1]]
            total = sum(row) or 1  # so that rounding leaves a certain state at exactly 1
            answer[name] = {
                state: p / total for state, p in zip(self.network.discrete[name].states, row, strict=True)
            }
        return answer

    def _require_possible(self, log_evidence: float, evidence: Evidence) -> None:
        if log_evidence == -math.inf:
            raise InputError(
                f"The evidence {described(self.network, evidence)} is impossible: the network gives it a "
                "probability of exactly 0."
            )

    def log_probability(self, evidence: Evidence) -> float:
        if len(evidence) < len(self.sizes) and (answer := self._from_whole([], evidence)) is not None:
            return answer.log_evidence
        return Query(self.trees, [], evidence).posteriors([])[0]

    def marginals(self, names: Sequence[str], evidence: Evidence) -> Answer:
        if (answer := self._from_whole(names, evidence)) is not None:
            self._require_possible(answer.log_evidence, evidence)
            return answer
        # Fewer variables have fewer ancestors. The last in order tend to be the hardest, so they go first.
        asked = set(names)
        waiting = [name for name in reversed(self.network.order) if name in asked]
        answer, step = Answer({name: {} for name in names}), len(names)
        while waiting:
            some, limit = waiting[:step], min(MAX_CELLS, TOTAL_CELLS * step // len(names))
            try:
                part = self._from_part(Query(self.trees, some, evidence, limit), some, evidence)
            except TooLarge:
                if step == 1:
                    raise
                step //= 2
            else:
                answer.update(part)
                answer.log_evidence, waiting = part.log_evidence, waiting[step:]
        return answer

    def _from_part(self, problem: Query, names: Sequence[str], evidence: Evidence) -> Answer:
        blocks = {name: block for block in problem.blocks for name in block.hidden}
        scopes = {
            name: blocks[name].switches if name in blocks else problem.unobserved([name]) for name in names
        }
        answer = Answer()
        answer.log_evidence, posteriors = problem.posteriors(list(scopes.values()))
        self._require_possible(answer.log_evidence, evidence)
        for name in names:
            weights = posteriors[scopes[name]]
            if name in blocks:
                answer[name] = blocks[name].marginal(name, weights)
            elif name in self.network.gaussian:
                answer[name] = {"mean": evidence[name], "sd": 0.0}
            else:
                cells = problem.with_observed([name], weights).tolist()
                answer[name] = dict(zip(self.network.discrete[name].states, cells, strict=True))
        return answer

    def joint(self, names: Sequence[str], evidence: Evidence) -> dict[Any, Any]:
        if all(name in self.network.gaussian for name in names):
            return self._gaussian_joint(names, evidence)
        if not all(name in self.sizes for name in names):
            raise InputError("The variables of a joint query must be all discrete or all continuous.")
        if math.prod(self.sizes[name] for name in names) > MAX_JOINT_STATES:
            raise InputError(
                f"A joint query takes up to {MAX_JOINT_STATES:,} combinations of states, and "
                f"{listing(names)} have more. Ask about fewer variables."
            )
        problem = Query(self.trees, names, evidence)
        log_evidence, posteriors = problem.posteriors([scope := problem.unobserved(names)])
        self._require_possible(log_evidence, evidence)
        cells = problem.with_observed(names, posteriors[scope]).tolist()
        return dict(zip(product(*(self.network.discrete[name].states for name in names)), cells, strict=True))

    def _gaussian_joint(self, names: Sequence[str], evidence: Evidence) -> dict[Any, Any]:
        hidden = [name for name in names if name not in evidence]
        if curved := [name for name in hidden if self.network.gaussian[name].knots is not None]:
            raise InputError(
                f"There is no exact covariance for {listing(curved)}, mapped to normal scores when "
                "fitted. Ask for marginals, or fit with --transform none."
            )
        problem = Query(self.trees, names, evidence, together=hidden)
        blocks = [block for block in problem.blocks if block.hidden.keys() & hidden]
        log_evidence, posteriors = problem.posteriors([block.switches for block in blocks])
        self._require_possible(log_evidence, evidence)
        means = {name: evidence.get(name) for name in names}
        covariances = {name: dict.fromkeys(names, 0.0) for name in names}
        for block in blocks:
            for name, mean, row in zip(hidden, *block.joint(hidden, posteriors[block.switches]), strict=True):
                means[name] = float(mean)
                covariances[name].update(zip(hidden, row.tolist(), strict=True))
        return {"mean": means, "covariance": covariances}

    def most_probable(self, evidence: Evidence) -> dict[str, Any]:
        problem = Query(self.trees, self.network.names, evidence)
        log_maximum, best = problem.maximum()
        self._require_possible(log_maximum, evidence)
        best |= problem.evidence
        for block in problem.blocks:
            best |= block.mode(best)
        labels = {name: node.states[best[name]] for name, node in self.network.discrete.items()}
        return {name: labels.get(name, best[name]) for name in self.network.names}
