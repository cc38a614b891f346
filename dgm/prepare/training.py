"""The rows that a network is fitted to, with each skewed variable both as normal scores and as recorded.

A graph is learned with one scale for each variable. But a variable may act on one child through its values
and on another through their logarithms, and an effect is only right on the scale on which it acts.
"""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from dgm.data.knots import pooled_knots
from dgm.data.subsets import sample
from dgm.data.table import Column, Lazy, Table
from dgm.model.dataset import Dataset
from dgm.model.terms import Terms
from dgm.prepare.adjustment import adjust
from dgm.prepare.columns.normality import abnormality
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite
from dgm.prepare.rows.lags import add_lags

CLEARLY_SKEWED = 4  # as a normal deviate
WIDEST_COVARIATES = 32  # predictors, which every node of the network gets


def _skewed_as_recorded(context: Context, table: Table) -> np.ndarray:
    if not context.options.automatic or table.covariance_of:
        return np.zeros(table.p, bool)
    return (table.kinds == "continuous") & (abnormality(table.cached(profile).shape) > CLEARLY_SKEWED)


def _score_map(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values, their scores, and how often each occurs."""
    from dgm.prepare.columns.ranks import normal_scores  # SciPy is slow to import

    values, first, counts = np.unique(cells, return_index=True, return_counts=True)
    return values, normal_scores(cells[None], True)[0][0, first], counts


def on_both_scales(context: Context, table: Table, recorded: Table | None) -> Table:
    """The `table` as `Training` describes it.

    `recorded` has the same rows before they were scored. Without it, and for a cell that was filled in, the
    value comes from the knots, which blur the most extreme few.
    """
    scored = np.array([column.kind == "continuous" and len(column.knots) > 1 for column in table.columns])
    kept = np.flatnonzero(_skewed_as_recorded(context, table) & ~scored).tolist()
    maps = {j: _score_map(table.cached(sample)[:, j]) for j in kept}
    knots = {j: found for j in kept if len(found := pooled_knots(*maps[j])) > 1}
    doubled = scored | np.isin(np.arange(table.p), list(knots))
    if not doubled.any():
        return table
    from dgm.networks.nodes.curves import along

    columns: list[Column] = []
    for j, column in enumerate(table.columns):
        scores = replace(column, knots=knots.get(j, column.knots))
        columns += [scores, replace(column, knots=())] if doubled[j] else [column]
    starts = np.cumsum(1 + doubled) - 1 - doubled
    sources = {name: j for j, name in enumerate(recorded.names)} if recorded else {}

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        both, originals = block.repeat(1 + doubled, axis=1), recorded.read(rows) if recorded else block
        for j in knots:
            both[:, starts[j]] = np.interp(block[:, j], *maps[j][:2])
        for j in np.flatnonzero(scored).tolist():
            values = along(block[:, j], *np.array(table.columns[j].knots).T[::-1])[0]
            exact = originals[:, sources[table.names[j]]] if recorded else values
            both[:, starts[j] + 1] = np.where(np.isnan(exact), values, exact)
        return both

    return rewrite(context.job, table, columns, change)


def suit_a_network(table: Table, covariates: Terms) -> bool:
    """Whether the covariates can be nodes. Dates cannot, nor identifiers, whose labels are not kept."""
    about = table.annotations.columns if table.annotations else ()
    annotated = {column.name for column in about if column.content}
    return covariates.width <= WIDEST_COVARIATES and annotated.isdisjoint(covariates.names)


def training_rows(context: Context, recorded: Dataset, modelled: Dataset) -> Table | None:
    """From the dataset before and after its columns were modelled. None if the graph's own table will do.

    Covariates become columns. What cannot, such as subjects, is taken out of both scales of every variable.
    """
    in_place = modelled.rows.are_dependent == recorded.rows.are_dependent
    nodes = on_both_scales(context, modelled.nodes, recorded.nodes if in_place else None)
    if nodes is modelled.nodes and not modelled.covariates:
        return None
    quiet, dataset = replace(context, account=deepcopy(context.account)), replace(modelled, nodes=nodes)
    dependent = recorded.rows.subject is not None if context.options.lags else recorded.rows.are_dependent
    if dependent or not suit_a_network(context.job.table, recorded.covariates):
        return adjust(quiet, add_lags(quiet, dataset)).table
    dataset = add_lags(quiet, dataset)
    if not dataset.covariates:
        return dataset.nodes
    nodes, extra = (
        dataset.nodes,
        on_both_scales(context, Table(dataset.covariates.cells, dataset.covariates.columns), None),
    )
    cells = Lazy((nodes.n, nodes.p + extra.p), lambda rows: np.hstack([nodes.read(rows), extra.read(rows)]))
    return Table(cells, nodes.columns + extra.columns)
