"""Stepwise regression of a continuous node on its candidates, by the sweep operator (Goodnight, 1979).

Sweeping the gram matrix S on the parents P leaves -S_PP^-1 among them, the coefficients S_PP^-1 S_Pv of
every other variable v, and the residual sums of products among those. A tableau keeps the diagonal, the
node's row and the parents' rows of that. It shows at once what adding or dropping any candidate would
gain, and doing either takes time in proportion to the parents times the candidates.

The functions are those of `stepwise`, and mean the same.
"""

import math
from dataclasses import dataclass

import numpy as np

from dgm.kernels import lanes
from dgm.kernels.jit import inlined, subroutine
from dgm.kernels.lanes import LANES
from dgm.kernels.structs import Struct
from dgm.methods.scored.candidates import CandidateParents
from dgm.methods.scored.dag import TOLERANCE, position
from dgm.scores.formula import EVIDENCE, Formula, gaussian_penalty, gaussian_term
from dgm.scores.gaussian import SMALLEST_RESIDUAL, Regressions, product
from dgm.scores.scorer import FamilyScorer

# A tableau's rows. ADMISSION is a candidate's log prior if it may be added now, and otherwise -inf.
ADMISSION, DIAGONAL, NODE, PARENTS = range(4)
RESIDUAL, LOG_DET, PRIOR = range(3)  # a tableau's totals
unsigned = np.uint64  # such an index needs no check for a negative value


@dataclass(frozen=True)
class Tableaux(Struct):
    """One slot for each node, and two more for trials."""

    candidates: CandidateParents
    parents: np.ndarray
    sizes: np.ndarray
    scores: np.ndarray
    offsets: np.ndarray  # of each slot in `cells`, and then of a scratch row
    cells: np.ndarray
    places: np.ndarray  # of the parents
    totals: np.ndarray
    formula: Formula
    data: Regressions
    log_largest: float  # no pivot is larger

    @classmethod
    def of(cls, scorer: FamilyScorer, candidates: CandidateParents) -> "Tableaux":
        counts = np.diff(candidates.starts)
        counts = np.append(counts, [counts.max()] * 2)
        slots, widths = len(counts), counts + LANES - 1 & -LANES  # rows are whole vectors
        offsets = np.append(0, np.cumsum((PARENTS + np.minimum(counts, scorer.max_parents)) * widths))
        return cls(
            candidates,
            np.empty((slots, scorer.max_parents), np.int64),
            np.empty(slots, np.int64),
            np.empty(slots),
            offsets,
            lanes.aligned_zeros(1, offsets[-1] + widths[-1])[0],
            np.empty((slots, scorer.max_parents), np.int64),
            np.empty((slots, 3)),
            scorer.formula,
            scorer.regressions,
            math.log(scorer.regressions.gram.diagonal().max(initial=scorer.formula.n) + scorer.formula.ridge),
        )


@inlined
def _width(tableaux: Tableaux, node: int) -> int:
    starts = tableaux.candidates.starts
    return starts[node + 1] - starts[node] + LANES - 1 & -LANES


@inlined
def _least(formula: Formula) -> float:
    """The smallest residual sum of squares that is no rounding error."""
    return max(formula.ridge, SMALLEST_RESIDUAL * formula.n)


@inlined
def _score(tableaux: Tableaux, k: int, residual: float, log_det: float, prior: float) -> float:
    formula = tableaux.formula
    fit = gaussian_term(formula, formula.n, k, log_det, max(residual, _least(formula)))
    return tableaux.data.constants[k] + fit - gaussian_penalty(formula, k) + prior


@inlined
def _score_after(tableaux: Tableaux, slot: int, step: int, pivot: float, entry: float, prior: float) -> float:
    """The score with one parent more or fewer, from that candidate's diagonal and node entries."""
    totals = tableaux.totals
    residual = totals[slot, RESIDUAL] - entry * entry / pivot
    log_det = totals[slot, LOG_DET] + math.log(abs(pivot))
    return _score(tableaux, tableaux.sizes[slot] + step, residual, log_det, totals[slot, PRIOR] + prior)


@inlined
def _subtract(cells: np.ndarray, target: int, factor: float, source: int, width: int) -> None:
    for i in range(0, width, LANES):
        lanes.store(lanes.load(cells, target + i) - factor * lanes.load(cells, source + i), cells, target + i)


@inlined
def _append_row(tableaux: Tableaux, node: int, slot: int, place: int) -> None:
    """A new parent's row is its sums of products, less what the other parents explain."""
    cells, places, nodes, k = tableaux.cells, tableaux.places, tableaux.candidates.nodes, tableaux.sizes[slot]
    first, width = tableaux.candidates.starts[node], _width(tableaux, node)
    count, other = tableaux.candidates.starts[node + 1] - first, nodes[first + place]
    rows, scratch = tableaux.offsets[slot] + PARENTS * width, tableaux.offsets[-1]
    row = rows + k * width
    lanes.store(lanes.copies(0), cells, row + width - LANES)
    for i in range(unsigned(count)):
        cells[unsigned(row) + i] = product(tableaux.data, other, nodes[unsigned(first) + i])
    for j in range(k):
        cells[scratch + j] = cells[row + places[slot, j]]
    for j in range(k):
        _subtract(cells, row, cells[scratch + j], rows + j * width, width)
    for j in range(k):
        cells[row + places[slot, j]] = cells[rows + j * width + place]
    places[slot, k], tableaux.parents[slot, k] = place, other


@subroutine
def toggle(tableaux: Tableaux, node: int, slot: int, place: int) -> None:
    cells, places, totals, k = tableaux.cells, tableaux.places, tableaux.totals, tableaux.sizes[slot]
    at, width = tableaux.offsets[slot], _width(tableaux, node)
    diagonal, own, rows = at + DIAGONAL * width, at + NODE * width, at + PARENTS * width
    pivot, weight = (
        cells[diagonal + place],
        tableaux.candidates.weights[tableaux.candidates.starts[node] + place],
    )
    held = position(places[slot], k, place)
    if held < 0:
        _append_row(tableaux, node, slot, place)
        pivot, row, k = max(pivot, _least(tableaux.formula)), rows + k * width, k + 1
    else:  # its row changes places with the last
        weight, row, k = -weight, rows + (k - 1) * width, k - 1
        for i in range(0, width, LANES):
            entries = lanes.load(cells, row + i)
            lanes.store(lanes.load(cells, rows + held * width + i), cells, row + i)
            lanes.store(entries, cells, rows + held * width + i)
        places[slot, held], tableaux.parents[slot, held] = places[slot, k], tableaux.parents[slot, k]

    inverse = 1 / pivot
    totals[slot, RESIDUAL] -= cells[own + place] ** 2 * inverse
    totals[slot, LOG_DET] += math.log(abs(pivot))
    totals[slot, PRIOR] += weight
    for target in range(own, row, width):
        entry = cells[target + place]
        _subtract(cells, target, entry * inverse, row, width)
        cells[target + place] = entry * abs(inverse)
    for i in range(0, width, LANES):
        entries = lanes.load(cells, row + i)
        lanes.store(lanes.load(cells, diagonal + i) - entries * entries * inverse, cells, diagonal + i)
        lanes.store(entries * inverse, cells, row + i)
    cells[diagonal + place] = cells[row + place] = -inverse
    cells[at + place], tableaux.sizes[slot] = -math.inf, k
    tableaux.scores[slot] = _score(
        tableaux, k, totals[slot, RESIDUAL], totals[slot, LOG_DET], totals[slot, PRIOR]
    )


@inlined
def admit(tableaux: Tableaux, node: int, slot: int, place: int, admitted: bool) -> None:
    weight = tableaux.candidates.weights[tableaux.candidates.starts[node] + place]
    tableaux.cells[tableaux.offsets[slot] + place] = weight if admitted else -math.inf


@subroutine
def load(tableaux: Tableaux, node: int, parents: np.ndarray, rank: np.ndarray) -> None:
    cells, data, at, width = tableaux.cells, tableaux.data, tableaux.offsets[node], _width(tableaux, node)
    nodes = tableaux.candidates.nodes[tableaux.candidates.starts[node] : tableaux.candidates.starts[node + 1]]
    for i in range(0, width, LANES):  # for the padding
        lanes.store(lanes.copies(-math.inf), cells, at + i)
        lanes.store(lanes.copies(0), cells, at + DIAGONAL * width + i)
        lanes.store(lanes.copies(0), cells, at + NODE * width + i)
    for place, other in enumerate(nodes):
        admit(tableaux, node, node, place, rank[other] < rank[node])
        cells[at + DIAGONAL * width + place] = product(data, other, other)
        cells[at + NODE * width + place] = product(data, node, other)
    totals, residual = tableaux.totals, product(data, node, node)
    totals[node, RESIDUAL], totals[node, LOG_DET], totals[node, PRIOR] = residual, 0, 0
    tableaux.sizes[node], tableaux.scores[node] = 0, _score(tableaux, 0, residual, 0.0, 0.0)
    for parent in parents:
        toggle(tableaux, node, node, position(nodes, len(nodes), parent))


@subroutine
def copy(tableaux: Tableaux, node: int, slot: int) -> None:
    cells, k = tableaux.cells, tableaux.sizes[node]
    source, target = tableaux.offsets[node], tableaux.offsets[slot]
    for i in range(0, (PARENTS + k) * _width(tableaux, node), LANES):
        lanes.store(lanes.load(cells, source + i), cells, target + i)
    for i in range(3):
        tableaux.totals[slot, i] = tableaux.totals[node, i]
    for i in range(k):
        tableaux.parents[slot, i], tableaux.places[slot, i] = (
            tableaux.parents[node, i],
            tableaux.places[node, i],
        )
    tableaux.sizes[slot], tableaux.scores[slot] = k, tableaux.scores[node]


@inlined
def score_with(tableaux: Tableaux, node: int, slot: int, place: int) -> float:
    at, width = tableaux.offsets[slot] + place, _width(tableaux, node)
    pivot, entry = tableaux.cells[at + DIAGONAL * width], tableaux.cells[at + NODE * width]
    if pivot < _least(tableaux.formula) / 2:  # the parents determine it
        return -math.inf
    weight = tableaux.candidates.weights[tableaux.candidates.starts[node] + place]
    return _score_after(tableaux, slot, 1, pivot, entry, weight)


@inlined
def _best_step(tableaux: Tableaux, node: int, slot: int) -> int:
    """The place of the best parent to drop, or else of the best to add, or -1 if neither helps.

    With the pivot d, the node's entry c and its residual r, a step gains -m/2 log(1 - c^2 / (d r)) by its
    fit, for about m = n. Logarithms would take most of the time, so m c^2 / (2 d r - c^2) stands in for
    that, and BGe's -1/2 log |d| is bounded, until a candidate may be the best.
    """
    cells, formula, constants, k = (
        tableaux.cells,
        tableaux.formula,
        tableaux.data.constants,
        tableaux.sizes[slot],
    )
    at, width, first = tableaux.offsets[slot], _width(tableaux, node), tableaux.candidates.starts[node]
    diagonal, own, merits = at + DIAGONAL * width, at + NODE * width, tableaux.offsets[-1]
    least, score = _least(formula), tableaux.scores[slot]
    residual = max(tableaux.totals[slot, RESIDUAL], least)
    half, m = (0.5, formula.n + formula.prior_df + k + 1) if formula.kind == EVIDENCE else (0.0, formula.n)
    # What any further parent costs, besides its prior, its pivot and the score's constants.
    cost = gaussian_penalty(formula, 1) - gaussian_penalty(formula, 0) + half * math.log(residual)

    best, chosen = TOLERANCE, -1
    if k:
        refund = constants[k - 1] - constants[k] + cost + half * tableaux.log_largest
        for j in range(k):
            place = tableaux.places[slot, j]
            pivot, entry = cells[diagonal + place], cells[own + place]
            weight = tableaux.candidates.weights[first + place]
            if refund - weight + (m - 1) * entry**2 / (2 * pivot * residual - entry**2) > best:
                gain = _score_after(tableaux, slot, -1, pivot, entry, -weight) - score
                if gain > best:
                    best, chosen = gain, place
    if chosen >= 0 or k == min(tableaux.parents.shape[1], len(constants) - 1):
        return chosen

    # With few rows the stand-in falls short of the gain, so the bar is lowered a little.
    best = cost + half * math.log(least) + constants[k] - constants[k + 1] - 100 / m
    for i in range(0, width, LANES):
        entries, pivots = lanes.load(cells, own + i), lanes.load(cells, diagonal + i)
        squares = entries * entries
        fits = (m + 1) * squares / (2 * residual * pivots - squares)
        hopes = lanes.where(pivots > least / 2, lanes.load(cells, at + i) + fits, -math.inf)
        if lanes.count(hopes > best):
            lanes.store(hopes, cells, merits)
            for place in range(i, i + LANES):
                merit = cells[unsigned(merits + place - i)]
                if merit > best:
                    merit -= half * math.log(cells[diagonal + place] / least)
                    if merit > best:
                        best, chosen = merit, place
    return chosen if chosen >= 0 and score_with(tableaux, node, slot, chosen) > score + TOLERANCE else -1


@subroutine
def improve(tableaux: Tableaux, node: int, slot: int) -> int:
    effort = 0
    for _ in range(4 * tableaux.parents.shape[1]):  # among collinear columns, rounding could go on for ever
        k, place = tableaux.sizes[slot], _best_step(tableaux, node, slot)
        effort += 12 + (k + 4) * _width(tableaux, node) // 32
        if place < 0:
            break
        toggle(tableaux, node, slot, place)
        admit(tableaux, node, slot, place, tableaux.sizes[slot] < k)
    return effort
