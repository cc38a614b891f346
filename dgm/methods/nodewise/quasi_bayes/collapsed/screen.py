"""Scans of a wide table, at the cost of about one and a half products of the table with itself.

An exact scan multiplies the table by a node and by each of its neighbours. Here it is multiplied only by the
node's residual, which tells each column's covariance with the node given those neighbours. A column that
scores well has a large covariance or is much like a neighbour, so only such columns are scored exactly.
Which columns are alike is found once, for all nodes, from half a product.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from dgm.data.correlations import is_held
from dgm.data.moments import unit_columns
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job, blocks
from dgm.engine.unit import Unit
from dgm.kernels.jit import lean_kernel
from dgm.kernels.lanes import LANES, copies, count, load, minimum, padded, total
from dgm.kernels.pairs import pair_ends, pair_keys
from dgm.kernels.products import add_products
from dgm.methods.nodewise.quasi_bayes.collapsed.scan import rank
from dgm.methods.nodewise.quasi_bayes.inflation import CAP
from dgm.methods.nodewise.quasi_bayes.prior import Prior

BLOCK = 512  # nodes at a time, for which the table is read once
_TILE = 1_024  # columns at a time, so that the products are searched while they are in the cache
_PARTNERS = 16  # the most that are kept from each half of the table
_SHORTLIST = 128
_UNEXPLAINED = 0.85  # of a column's variance, if it is like no neighbour, and but for chance


@lean_kernel
def _rank_squares(
    tile: np.ndarray, first: int, squares: np.ndarray, places: np.ndarray, cap: float, totals: np.ndarray
) -> None:
    """Merge each row's squares into its largest so far, and add them, capped, to its total.

    The tile's columns are numbered from `first`.
    """
    width = tile.shape[1]
    for row in range(len(tile)):
        best, capped = squares[row], copies(0)
        for a in range(0, width, LANES):
            if a + LANES <= width:
                some = load(tile, row, a) * load(tile, row, a)
                if not count(some > best[-1]):
                    capped += minimum(some, cap)
                    continue
            for k in range(a, min(a + LANES, width)):
                square = np.float64(tile[row, k]) ** 2
                totals[row] += minimum(square, cap)
                if square > best[-1]:
                    rank(best, places[row], square, first + k)
        totals[row] += total(capped)


def _strongest(
    vectors: np.ndarray, columns: np.ndarray, spans: list[range], floor: np.ndarray, most: int, cap: float = 0
) -> tuple[np.ndarray, ...]:
    """The largest squared products above `floor` with the `columns` in the spans: vector, column, square.

    Last comes each vector's total of all its squares, each at most `cap`.
    """
    squares, places = np.tile(floor, (1, most)), np.zeros((len(vectors), most), np.int64)
    totals = np.zeros(len(vectors))
    for span in spans:
        for first in span[::_TILE]:
            tile = vectors @ columns[first : min(first + _TILE, span.stop)].T
            _rank_squares(tile, first, squares, places, cap, totals)
    found = squares > floor
    return np.nonzero(found)[0], places[found], squares[found], totals


def _half_product(floor: float, unit: Unit, nodes: range) -> Arrays:
    """The columns stand in a ring. Each node looks at the half that follows it, so every pair is seen."""
    columns, p = unit.table.cached(unit_columns), unit.table.p
    stop = min(nodes.stop + p // 2, nodes.start + p)
    spans, floors = [range(nodes.start, min(stop, p)), range(stop - p)], np.full((len(nodes), 1), floor)
    node, partner, square, _ = _strongest(
        columns[nodes.start : nodes.stop], columns, spans, floors, _PARTNERS + 1
    )
    return {"pair": pair_keys(nodes.start + node, partner), "square": square.astype(np.float32)}


def _rows(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each row's entries, in order and padded, and their numbers."""
    matrix.sort_indices()
    counts = np.diff(matrix.indptr).astype(np.int64)
    columns = np.zeros((len(counts), padded(counts.max())), np.int64)
    columns[np.arange(columns.shape[1]) < counts[:, None]] = matrix.indices
    return columns, counts


def _pattern(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


@dataclass(frozen=True)
class Screen:
    alike: sparse.csr_array  # p x p: each column's most correlated others, and those that the user favours

    def partners(self, sets: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns that are like each node, and not yet in its set; and their numbers."""
        node, k = np.nonzero(np.arange(sets.shape[1]) < sizes[:, None])
        alike = self.alike[sets[:, 0]]
        return _rows(alike > _pattern(node, sets[node, k], alike.shape))

    def shortlists(
        self, table: Table, sets: np.ndarray, sizes: np.ndarray, residuals: np.ndarray, floor: float
    ) -> tuple[np.ndarray, ...]:
        """The correlations of each set with the columns whose z^2 may be above `floor`, and with itself.

        `residuals` are weights on the sets, scaled to length 1. Returns the correlations; each member's row
        among them, and its place among its node's columns; those columns, with their numbers; and
        each node's total of capped z^2 over all the other columns.
        """
        unit, shape = table.cached(unit_columns), (len(sets), table.p)
        listed = np.arange(sets.shape[1]) < sizes[:, None]
        node, member = np.nonzero(listed)[0], sets[listed]
        vectors = sparse.csr_array((residuals[listed].astype(np.float32), (node, member)), shape) @ unit
        unexplained = _UNEXPLAINED * np.maximum(1 - 2 * sizes[:, None] / table.n, 0.1)
        bar, cap = floor * unexplained / table.n, CAP / table.n
        *passed, _, totals = _strongest(vectors, unit, [range(table.p)], bar, _SHORTLIST, cap)
        own = _pattern(node, member, shape)
        columns, widths = _rows(own + own @ self.alike + _pattern(passed[0], passed[1], shape))

        starts, places = np.cumsum(sizes) - sizes, np.zeros_like(sets)
        shortlisted = np.arange(columns.shape[1]) < widths[:, None]
        keys = pair_keys(np.nonzero(shortlisted)[0], columns[shortlisted])
        places[listed] = np.searchsorted(keys, pair_keys(node, member)) - (np.cumsum(widths) - widths)[node]
        correlations = np.zeros((len(node), columns.shape[1]))
        add_products(unit, sets, sizes, columns, widths, starts, False, correlations)
        slots = starts[:, None] + np.arange(sets.shape[1])
        return correlations, slots, places, columns, widths, table.n * totals - CAP


def find_screen(job: Job, prior: Prior) -> Screen | None:
    """None where exact scans cost less: if all correlations are at hand, or only some pairs are in play."""
    table = job.table
    if not is_held(table) or job.knowledge.is_partial:
        return None
    floor = prior.floor**2 / table.n
    parts = job.map("alike", partial(_half_product, floor), blocks(table.p, BLOCK))
    pairs, squares = (np.concatenate([part[name] for part in parts]) for name in ("pair", "square"))
    pairs, first = np.unique(np.r_[pairs, pair_keys(*pair_ends(pairs)[::-1])], return_index=True)
    node, partner = pair_ends(pairs[np.lexsort((-np.tile(squares, 2)[first], pair_ends(pairs)[0]))])
    kept = (np.arange(len(node)) - np.searchsorted(node, node) <= 2 * _PARTNERS) & (node != partner)
    favoured = prior.known[prior.known_odds > prior.q / (1 - prior.q)]
    return Screen(_pattern(*pair_ends(np.r_[pair_keys(node, partner)[kept], favoured]), (table.p, table.p)))
