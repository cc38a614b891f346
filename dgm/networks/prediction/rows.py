"""Split the rows by what they miss, only as far as it takes to answer each group with array operations."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from dgm.networks.factorisation import Factorisation
from dgm.networks.prediction import integration
from dgm.networks.prediction.elimination import eliminate, plan
from dgm.networks.prediction.group import BATCH_CELLS, RowGroup, mix, normalised

CHEAP_ROW, CHEAP_GROUP = 32, 200_000  # cells, below which splitting a group would cost more than it saves
MOST_CONFIGURATIONS = 128
REPEATS = 4  # of a sampled answer. Their spread gives its error
Cells = Mapping[str, np.ndarray]
Solver = Callable[[Cells, int], tuple[np.ndarray, np.ndarray | float]]  # figures by rows, and rows' errors


def _pooled(
    group: RowGroup,
    solve: Callable[..., integration.Figures],
    rng: np.random.Generator,
    cells: Cells,
    rows: int,
) -> tuple[np.ndarray, np.ndarray]:
    figures, evidence = map(
        np.array, zip(*(solve(group, cells, rows, rng) for _ in range(REPEATS)), strict=True)
    )
    weights, figures = normalised(evidence)[0], np.nan_to_num(figures)  # a repeat with no match weighs 0
    if group.target in group.network.gaussian:
        pooled = mix(weights, figures[:, 0], figures[:, 1])
        deviations = figures[:, :1] - pooled[0]
    else:
        pooled = (weights[:, None] * figures).sum(axis=0)
        deviations = figures - pooled
    variance = (weights[:, None] * deviations**2).sum(axis=0).max(axis=0)
    return pooled, np.sqrt(variance / (REPEATS - 1))


def _solver(group: RowGroup, rows: int, alike: bool, rng: np.random.Generator) -> tuple[Solver, float] | None:
    """A way to answer the group and its cells for each row, unless rows that are not `alike` should part."""
    sizes = group.sizes
    if len(sizes) == len(group.hidden):
        order, cost = plan(group)
        if order and (alike or cost <= CHEAP_ROW or cost * rows <= CHEAP_GROUP):
            return lambda cells, count: (eliminate(group, order, cells, count), 0.0), cost
    if not alike:
        return None
    configurations, width = math.prod(sizes.values()), len(group.members)
    if configurations > MOST_CONFIGURATIONS:
        return partial(_pooled, group, integration.weigh, rng), integration.SAMPLES * width
    solve, cost = integration.enumerate_and_condition, configurations * width
    if integration.is_exact(group):
        return lambda cells, count: (solve(group, cells, count, rng)[0], 0.0), cost * len(group.hidden)
    return partial(_pooled, group, solve, rng), cost * integration.POINTS


def _groups(
    network: Factorisation, target: str, cells: Cells, n: int, rng: np.random.Generator
) -> Iterator[tuple[RowGroup, np.ndarray, Solver, float]]:
    names = np.array(list(cells), object)
    missing = np.reshape([np.isnan(column) for column in cells.values()], (len(names), n))
    waiting = [(np.arange(n), missing)] if n else []
    while waiting:
        rows, missing = waiting.pop()
        seen = {names[j]: j for j in np.flatnonzero(~missing.all(axis=1))}
        group = RowGroup.of(network, target, seen, set(names[~missing.any(axis=1)]))
        partly = [name for name in group.hidden if name in seen]
        if chosen := _solver(group, len(rows), not partly, rng):
            yield group, rows, *chosen
        else:
            lacking = missing[seen[partly[0]]]
            waiting += [(rows[part], missing.compress(part, axis=1)) for part in (lacking, ~lacking)]


def predict_rows(
    network: Factorisation, target: str, cells: Cells, n: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The target's probabilities, or its mean and variance, by rows; and each row's Monte Carlo error.

    `cells` are codes or values, with NaN where missing. A row that is impossible gets NaN.
    """
    width = len(network.discrete[target].states) if target in network.discrete else 2
    figures, errors = np.empty((width, n)), np.empty(n)
    for group, rows, solve, cost in _groups(network, target, cells, n, np.random.default_rng(seed)):
        step, members = max(int(BATCH_CELLS / cost), 1), [name for name in group.members if name in cells]
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                figures[:, some], errors[some] = solve(
                    {name: cells[name][some] for name in members}, len(some)
                )
    return figures, errors
