"""Choose one penalty for many nodes: by the extended BIC, cross-validation or StARS.

A penalty that is large enough to keep false edges out shrinks the true ones, so a penalised fit's own
likelihood favours the wrong graph. The first two criteria score its unpenalised refit instead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.table import BATCH_CELLS, Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job, blocks
from dgm.engine.unit import Unit
from dgm.errors import InputError
from dgm.kernels.cholesky import ROUNDING
from dgm.methods.penalised.options import PenaltyOptions
from dgm.methods.penalised.regressions import NodeFits, binary_gain_limit

NAMES = {"ebic": "the extended BIC", "cv": "cross-validation", "stars": "StARS"}
STAGE = 6  # most penalties in a round; the dense end of a path costs the most, so look before going on
BY_CHANCE = 0.1  # a graph is clearly no noise if noise would have at most this share of its edges
STARS_BY_CHANCE = 0.5  # and StARS takes none where noise would have more than this share
ZOOMS = 6  # most rounds between two penalties of the path
DEPTH = 1e-4  # the smallest penalty tried, as a share of the largest


@dataclass(frozen=True)
class GraphPath:
    """The graphs to choose from."""

    fit: Callable[[Table, np.ndarray], NodeFits]  # every node at each of some falling penalties
    top: float  # a penalty that leaves no optional edge
    nodes: int  # how many `fit` fits
    ebic: tuple[float, float]  # the default gamma, and how far below `noise_gain` a cost may be
    chance: Callable[[np.ndarray], np.ndarray]  # the parameters that noise alone has at some penalties
    joint: bool = False  # an edge is one parameter, which its two nodes share
    logistic: bool = False


def model_cost(size: np.ndarray, possible: float, n: int, gamma: float, least: Any = 0) -> np.ndarray:
    """The extended BIC's cost, size log n + 2 gamma log C(possible, size) (Chen and Chen, 2008).

    The second term does not fall beyond half of the possible, or a graph could gain by being nearly
    complete. Each parameter costs at `least` this: one figure, or one for each in turn.
    """
    costs = np.log(n) + gamma * noise_gain(np.arange(1, size.max() + 1), possible)
    return np.r_[0, np.cumsum(np.maximum(costs, least))][size]


def noise_gain(k: Any, possible: float) -> np.ndarray:
    """About 3 more than the deviance that the k-th best of `possible` useless parameters gains."""
    return 2 * np.log(np.maximum((possible - k + 1) / k, 1))


def _costs(job: Job, options: PenaltyOptions, graphs: GraphPath, penalties: Any, sizes: Any) -> np.ndarray:
    """For each graph of a path. By default, what might be noise must gain more than noise would."""
    sizes, (gamma, slack) = sizes.astype(int), graphs.ebic
    possible = graphs.nodes * max(job.table.p - 1, 1) / (1 + graphs.joint)
    if options.ebic_gamma is not None:
        return model_cost(sizes, possible, job.table.n, options.ebic_gamma)
    least = noise_gain(np.arange(1, sizes.max() + 1), possible) - slack
    if graphs.joint:
        least[: sizes[graphs.chance(penalties) <= BY_CHANCE * sizes].max(initial=0)] = 0
    return model_cost(sizes, possible, job.table.n, gamma, least)


def _rows_of(table: Table, keep: np.ndarray) -> Table:
    return Table(np.concatenate([block[keep[rows]] for rows, block in table.batches()]), table.columns)


def _by_penalty(fits: NodeFits, values: np.ndarray, graphs: GraphPath) -> np.ndarray:
    """One value per fit, as penalties x nodes."""
    return values[np.lexsort((fits.node, -fits.penalty))].reshape(-1, graphs.nodes)


def _score_whole(graphs: GraphPath, penalties: np.ndarray, unit: Unit, _: int) -> Arrays:
    table = unit.table
    fits, limits = graphs.fit(table, penalties), np.full(table.p, np.inf)
    for j in np.flatnonzero(table.kinds == "binary"):
        limits[j] = binary_gain_limit(table.n, table.cached(moments).mean[j] * table.n)
    fits.deviance = np.maximum(fits.deviance, -limits[fits.node])
    return {name: _by_penalty(fits, getattr(fits, name), graphs).sum(1) for name in ("size", "deviance")}


def _score_fold(graphs: GraphPath, penalties: np.ndarray, folds: int, unit: Unit, fold: int) -> Arrays:
    held = unit.rng("folds").permutation(unit.table.n) % folds == fold
    training, test = _rows_of(unit.table, ~held), _rows_of(unit.table, held)
    fits = graphs.fit(training, penalties)
    weights, loss = fits.matrix(fits.refitted, test.p), np.zeros(len(fits.node))
    for block in blocks(test.n, max(1, BATCH_CELLS // max(len(loss), test.p))):
        cells = test.read(slice(block.start, block.stop))
        z = training.cached(moments).standardise(cells, training.n).T * np.sqrt(training.n)
        predicted = weights @ z + fits.refitted_intercept[:, None]
        if graphs.logistic:
            loss += 2 * (np.logaddexp(0, predicted) - cells.T[fits.node] * predicted).sum(1)
        else:
            loss += ((z[fits.node] - predicted) ** 2).sum(1)
    return {"size": _by_penalty(fits, fits.size, graphs).sum(1), "loss": _by_penalty(fits, loss, graphs)}


def _score_subsample(graphs: GraphPath, penalties: np.ndarray, unit: Unit, number: int) -> Arrays:
    n, p = unit.table.n, unit.table.p
    keep = unit.rng("subsample", number).permutation(n) < int(min(10 * np.sqrt(n), 0.8 * n))
    fits = graphs.fit(_rows_of(unit.table, keep), penalties)
    step = np.repeat(np.searchsorted(-penalties, -fits.penalty), fits.size)
    chosen = (step * p + fits.owner) * p + fits.neighbour
    return {"size": _by_penalty(fits, fits.size, graphs).sum(1), "chosen": chosen}


def _stage(job: Job, options: PenaltyOptions, graphs: GraphPath, penalties: np.ndarray) -> tuple[Any, Any]:
    """The number of parameters, and the criterion but for the extended BIC's costs, at each penalty."""
    n, p, uses = job.table.n, job.table.p, 1 + graphs.joint
    possible = graphs.nodes * max(p - 1, 1)
    if options.selection == "cv":
        folds = min(options.folds or 5, n)
        parts = job.map("folds", partial(_score_fold, graphs, penalties, folds), range(folds))
        loss = np.sum([part["loss"] for part in parts], axis=0)
        criterion = (loss if graphs.logistic else n * np.log(loss / n + ROUNDING)).sum(1) / uses
    elif options.selection == "stars":
        parts = job.map(
            "subsamples", partial(_score_subsample, graphs, penalties), range(options.subsamples or 20)
        )
        keys, counts = np.unique(np.concatenate([part["chosen"] for part in parts]), return_counts=True)
        share = counts / len(parts)
        criterion = np.bincount(keys // p**2, 2 * share * (1 - share), len(penalties)) / possible
    else:
        parts = job.map("ebic", partial(_score_whole, graphs, penalties), [0])
        criterion = parts[0]["deviance"] / uses
    return np.mean([part["size"] for part in parts], axis=0) / uses, criterion


def _check_resampling(job: Job, selection: str) -> None:
    table = job.table
    if table.covariance_of:
        raise InputError(
            f"--selection {selection} resamples rows, and a covariance matrix has none. "
            "Use --selection ebic or --penalty, or give the observations."
        )
    if table.n < 10:
        raise InputError(f"--selection {selection} needs 10 rows or more. Use --selection ebic or --penalty.")
    rows = table.n if selection == "cv" else min(table.n, 10 * np.sqrt(table.n))
    job.require_memory(f"--selection {selection}", 0, 24 * rows * table.p, "Use --selection ebic.")


def _best(criterion: np.ndarray, options: PenaltyOptions, p: int) -> int:
    if options.selection == "stars":
        # A fixed share of the pairs would allow ever more false edges per node as p grows.
        stable = np.maximum.accumulate(criterion) <= (options.instability or min(0.025, 8 / p))
        return max(int(stable.sum()) - 1, 0)
    return int(np.flatnonzero(criterion <= criterion.min() + 1e-6)[-1])  # of equal graphs, the least shrunk


def _beyond_chance(job: Job, graphs: GraphPath, penalties: np.ndarray) -> int:
    """The last of the penalties whose graph is not mostly what noise would give, or else the first.

    StARS allows a fixed instability, and in a table with few edges it spends that on false ones.
    """
    (whole,) = job.map("chance", partial(_score_whole, graphs, penalties), [0])
    sizes = whole["size"] / (1 + graphs.joint)
    return int(np.flatnonzero(graphs.chance(penalties) <= STARS_BY_CHANCE * sizes).max(initial=0))


def _next_count(sizes: np.ndarray) -> int:
    """How many more penalties would treble the graph, at its last rate of growth."""
    growth = np.log(max(sizes[-1] / max(sizes[-2], 1), 1.01))
    return int(np.clip(np.ceil(np.log(3) / growth), 2, STAGE))


def choose_penalty(job: Job, options: PenaltyOptions, graphs: GraphPath) -> tuple[float, pd.DataFrame]:
    """The penalty, and the path that was tried: penalty, edges, criterion, chosen."""
    selection = options.selection or "ebic"
    if selection != "ebic":
        _check_resampling(job, selection)
    ratio, upper = 0.95 if selection == "ebic" else 0.92, graphs.top
    stages: list[np.ndarray] = []

    def extend(more: np.ndarray) -> np.ndarray:
        stages.append(np.array([more, *_stage(job.within(f"path-{len(stages)}"), options, graphs, more)]))
        tried = np.hstack(stages)
        if selection == "ebic":
            tried[2] += _costs(job, options, graphs, *tried[:2])
        return tried[:, np.argsort(-tried[0])]

    step, count = ratio, 2 if graphs.joint else STAGE  # near-copies make the second joint graph a clique
    while True:
        penalties, sizes, criterion = extend(upper * step ** np.arange(count))
        best = _best(criterion, options, job.table.p)
        # A plateau is no reason to stop: only many more edges, to no gain, are.
        past = sizes[-1] - sizes[0] > 1.5 * (sizes[best] - sizes[0]) + 10
        degree = sizes[-1] * (1 + graphs.joint) / graphs.nodes
        step = ratio ** np.clip(degree / 5, 1, 20)  # dense graphs are dear to fit, and differ little
        upper, count = penalties[-1] * step, _next_count(sizes) if degree > 1 else STAGE
        if past or degree >= 0.98 * (job.table.p - 1) or upper < DEPTH * graphs.top:
            break
    # Among strong correlations one step can add hundreds of edges. Look into such a jump.
    for _ in range(ZOOMS):
        if best + 1 == len(sizes) or sizes[best + 1] <= 1.5 * sizes[best] + 2:
            break
        penalties, sizes, criterion = extend(
            np.geomspace(penalties[best], penalties[best + 1], STAGE + 2)[1:-1]
        )
        best = _best(criterion, options, job.table.p)
    if selection == "stars" and options.instability is None:
        best = _beyond_chance(job, graphs, penalties[: best + 1])
    # A node-wise model counts neighbours, of some nodes only. Scale that to edges of the whole graph.
    edges = sizes if graphs.joint else sizes * job.table.p / graphs.nodes / 2
    path = pd.DataFrame({"penalty": penalties, "edges": edges, "criterion": criterion})
    return float(penalties[best]), path.assign(chosen=path.index == best)
