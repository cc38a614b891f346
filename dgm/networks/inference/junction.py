"""A junction tree: built once for the scopes of some factors, then used for any values of them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain

import numpy as np

from dgm.networks.inference.propagation import LOG_MAXIMA, LOG_SUMS, SUMS, TreeLayout, collect, distribute
from dgm.networks.inference.triangulation import Scope, clique_tree


def _starts(lengths: Iterable[int]) -> np.ndarray:
    return np.array([0, *accumulate(lengths)], np.int64)


def _ragged(rows: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    return _starts(map(len, rows)), np.array(list(chain.from_iterable(rows)), np.int64)


class JunctionTree:
    """Its methods take the factors' cells, in C order, end to end. Factor i starts at `starts[i]`."""

    def __init__(self, sizes: Mapping[str, int], scopes: Sequence[Scope], limit: int) -> None:
        self.sizes = sizes
        self.cliques = members, parents, separators, homes, _ = clique_tree(sizes, scopes, limit)
        items = [*scopes, *separators]
        links = [[len(scopes) + clique] for clique in range(len(members))]
        for item, clique in enumerate([*homes, *parents]):
            if item != len(scopes):  # the root has no parent
                links[clique].append(item)
        shapes = [[sizes[name] for name in clique] for clique in members]
        self.layout = TreeLayout(
            _starts(map(math.prod, shapes)),
            *_ragged(shapes),
            *_ragged(links),
            *_ragged(
                [self._strides(items[i], c) for c, linked in zip(members, links, strict=True) for i in linked]
            ),
            _starts(math.prod(sizes[name] for name in item) for item in items),
        )
        self.starts: list[int] = self.layout.items_at[: len(scopes) + 1].tolist()

    def _strides(self, item: Scope, clique: Sequence[str]) -> list[int]:
        strides, stride = {}, 1
        for name in reversed(item):
            strides[name] = stride
            stride *= self.sizes[name]
        return [strides.get(name, 0) for name in clique]

    def _collect(self, mode: int, factors: np.ndarray) -> tuple[float, tuple[np.ndarray, ...]]:
        items = np.empty(self.layout.items_at[-1])
        items[: len(factors)] = factors
        arrays = np.empty(self.cliques.cells), items, np.zeros(len(items))
        return collect(mode, self.layout, *arrays), arrays

    def posteriors(
        self, factors: np.ndarray, wanted: Sequence[int], *, logs: bool
    ) -> tuple[float, np.ndarray]:
        """The log of the product's sum, and cells in which each wanted factor has its scope's posterior."""
        log_sum, arrays = self._collect(LOG_SUMS if logs else SUMS, factors)
        if math.isnan(log_sum):
            with np.errstate(divide="ignore"):
                log_sum, arrays = self._collect(LOG_SUMS, np.log(factors))
        if wanted and log_sum > -math.inf:
            flags = np.arange(len(self.layout.items_at)) >= len(self.starts) - 1
            flags[wanted] = True
            distribute(self.layout, flags, *arrays)
        return log_sum, arrays[1]

    def maximum(self, log_factors: np.ndarray) -> tuple[float, dict[str, int]]:
        """The log of the product's maximum, and states that reach it (Dawid 1992)."""
        log_maximum, (beliefs, *_) = self._collect(LOG_MAXIMA, log_factors)
        states: dict[str, int] = {}
        tables = np.split(beliefs, self.layout.beliefs_at[1:-1])
        for clique, separator, cells in zip(
            self.cliques.members, self.cliques.separators, tables, strict=True
        ):
            # A clique's first axes are its separator's, whose states are settled by now.
            choices = cells.reshape([self.sizes[name] for name in clique])[tuple(map(states.get, separator))]
            best = np.unravel_index(choices.argmax(), choices.shape)
            states.update(zip(clique[len(separator) :], map(int, best), strict=True))
        return log_maximum, states
