"""The graphical lasso: choose the penalty, then solve each independent block as a unit."""

import os
from dataclasses import replace
from functools import partial

import numpy as np

from dgm.data.moments import correlation_matrix
from dgm.data.table import row_batches
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.errors import InputError, listing
from dgm.independence.partial import correlation_p_values
from dgm.kernels.cholesky import ROUNDING
from dgm.methods.penalised.selection import NAMES, GraphPath, choose_penalty
from dgm.methods.precision.glasso.blocks import independent_blocks, restricted, subproblems
from dgm.methods.precision.glasso.factors import edge_factors
from dgm.methods.precision.glasso.options import GlassoOptions
from dgm.methods.precision.glasso.path import follow
from dgm.methods.precision.glasso.solver import Penalty, solve
from dgm.model.estimate import Estimate, edge_table, sparse_precision

EBIC = 0.2, 0.5  # gamma and slack


def _solve(penalty: Penalty, tolerance: float, sweeps: int, unit: Unit, columns: np.ndarray) -> Arrays:
    problem = restricted(unit.table.cached(correlation_matrix), penalty, columns)
    found = solve(*problem, tolerance, sweeps, unit.restore(), unit.checkpoint)
    return found._replace(source=columns[found.source], target=columns[found.target])._asdict()


def _emptying_level(correlation: np.ndarray, penalty: Penalty) -> float:
    """The least penalty that leaves no penalised edge, near enough if some edges are free."""
    p, largest = len(correlation), 0.0
    l1 = penalty.weights(p)[0]
    divisors = np.broadcast_to(np.where(l1 > 0, l1, np.inf), (p, p))
    for rows in row_batches(p, p):
        ratios = np.abs(correlation[rows]) / divisors[rows]
        np.fill_diagonal(ratios[:, rows], 0)
        largest = max(largest, float(ratios.max()))
    return largest * (1 + 1e-9) or 1.0


def _chance_edges(penalty: Penalty, n: int, p: int, levels: np.ndarray) -> np.ndarray:
    """How many correlations of independent columns would pass each level."""
    factors, counts = np.unique(penalty.factors, return_counts=True)
    factors, counts = np.r_[1, factors], np.r_[p * (p - 1) / 2 - counts.sum(), counts]
    return correlation_p_values(np.minimum(np.outer(levels * penalty.l1_ratio, factors), 1), n - 2) @ counts


def _require_memory(job: Job, options: GlassoOptions) -> None:
    cells, remedy = job.table.p**2, "The methods lasso and quasi-bayes need no p x p matrix."
    per_unit = 56 * cells if options.selection in ("cv", "stars") else 0
    job.require_memory("The graphical lasso", 64 * cells, per_unit, remedy)


def check(job: Job, options: GlassoOptions) -> None:
    _require_memory(job, options)
    if isinstance(options.penalty_factors, str | os.PathLike):  # a matrix is over the prepared columns
        edge_factors(options.penalty_factors, job.table, job.knowledge)


def fit(job: Job, options: GlassoOptions) -> Estimate:
    _require_memory(job, options)
    table, p = job.table, job.table.p
    correlation = table.cached(correlation_matrix)
    pairs, factors = edge_factors(options.penalty_factors, table, job.knowledge)
    penalty = Penalty(1.0, options.l1_ratio, options.penalize_diagonal, pairs, factors)
    free = pairs[factors == 0]
    if len(twins := free[1 - np.abs(correlation[tuple(free.T)]) < ROUNDING]):
        raise InputError(
            f"The edge between {listing(table.names[twins[0]])} has no penalty, but these columns are "
            "copies of each other, so the likelihood has no maximum. Drop one, or do not require the edge."
        )
    level, path = options.penalty, None
    if level is None:
        top, chance = _emptying_level(correlation, penalty), partial(_chance_edges, penalty, table.n, p)
        graphs = GraphPath(partial(follow, penalty), top, p, EBIC, chance, joint=True)
        level, path = choose_penalty(job, options, graphs)
    penalty = replace(penalty, level=level)

    blocks = independent_blocks(correlation, penalty)
    unit, tasks = partial(_solve, penalty, options.tolerance, options.iterations), subproblems(blocks)
    parts = job.map("blocks", unit, tasks, stamp=str(options.iterations), last=True)
    source, target, value, residual, sweeps = (
        np.hstack([np.empty(0, int), *(part[name] for part in parts)])
        for name in ("source", "target", "value", "residual", "sweeps")
    )
    lasso, ridge = penalty.own
    diagonal = np.full(p, 2 / (1 + lasso + np.sqrt((1 + lasso) ** 2 + 4 * ridge)))  # of an isolated node
    for columns, part in zip(tasks, parts, strict=True):
        diagonal[columns] = part["diagonal"]
    edges = edge_table(source, target, weight=-value / np.sqrt(diagonal[source] * diagonal[target]))

    worst, passes = float(residual.max(initial=0)), int(sweeps.max(initial=0))
    info = {"penalty": level, "l1_ratio": options.l1_ratio, "blocks": len(blocks), "iterations": passes}
    info |= {"optimality_residual": worst, "converged": worst <= options.tolerance}
    estimate = Estimate(edges, precision=sparse_precision(edges, diagonal), info=info)
    if path is not None:
        estimate.tables["path"], estimate.info["selection"] = path, options.selection or "ebic"
        estimate.notes.append(f"The penalty chosen by {NAMES[estimate.info['selection']]} is {level:.4g}.")
    estimate.notes.append(f"The solution meets the optimality conditions to within {worst:.1e}.")
    if not info["converged"]:
        change = "--iterations" if passes >= options.iterations else "--tolerance"
        if len(free):
            change += ", or leave fewer edges unpenalised"
        estimate.warnings.append(
            f"The graphical lasso did not converge: after {passes:,} iterations its optimality residual is "
            f"{worst:.1e}, above the tolerance {options.tolerance:g}. Use a larger --penalty or {change}."
        )
    return estimate
