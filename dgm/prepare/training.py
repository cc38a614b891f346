"""The rows that a network is fitted to, with each skewed variable both as normal scores and as recorded.

A graph is learned with one scale for each variable. But a variable may act on one child through its values
and on another through their logarithms, and an effect is only right on the scale on which it acts.
"""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from dgm.data.knots import along, pooled_knots
from dgm.data.subsets import sample
from dgm.data.table import Column, Lazy, Table
from dgm.model.dataset import Dataset
from dgm.model.terms import Terms
from dgm.prepare.adjustment import adjust
from dgm.prepare.columns.margins import reshape
from dgm.prepare.columns.normality import abnormality
from dgm.prepare.columns.stage import model_columns
from dgm.prepare.context import Context
from dgm.prepare.derived.dummies import bring_back
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite
from dgm.prepare.rows.lags import add_lags

CLEARLY_SKEWED = 4  # as a normal deviate
WIDEST_COVARIATES = 32  # predictors, which every node of the network gets


def _is_scored(table: Table) -> np.ndarray:
    return np.array([column.kind == "continuous" and len(column.knots) > 1 for column in table.columns])


def _is_skewed(context: Context, table: Table) -> np.ndarray:
    if not context.options.automatic or table.covariance_of:
        return _is_scored(table)
    abnormal = abnormality(table.cached(profile).shape) > CLEARLY_SKEWED
    return _is_scored(table) | (abnormal & (table.kinds == "continuous"))


def _score_map(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values, their scores, and how often each occurs."""
    from dgm.prepare.columns.ranks import normal_scores  # SciPy is slow to import

    values, first, counts = np.unique(cells := cells[cells == cells], return_index=True, return_counts=True)
    return values, normal_scores(cells[None], True)[0][0, first] if len(values) > 1 else values, counts


def on_both_scales(context: Context, table: Table, recorded: Table | None) -> Table:
    """The `table`, with two columns for each skewed variable, as `Training` describes them.

    `recorded` has the same cells before they were scored. Without it the values come from the knots, which
    blur the most extreme few.
    """
    scored = _is_scored(table)
    kept = np.flatnonzero(_is_skewed(context, table) & ~scored).tolist()
    maps = {j: _score_map(table.cached(sample)[:, j]) for j in kept}
    knots = {j: found for j in kept if len(found := pooled_knots(*maps[j])) > 1}
    doubled = scored | np.isin(np.arange(table.p), list(knots))
    if not doubled.any():
        return table
    columns: list[Column] = []
    for j, column in enumerate(table.columns):
        scores = replace(column, knots=knots.get(j, column.knots))
        columns += [scores, replace(column, knots=())] if doubled[j] else [column]
    starts = np.cumsum(1 + doubled) - 1 - doubled

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        both = block.repeat(1 + doubled, axis=1)
        for j in knots:
            both[:, starts[j]] = np.interp(block[:, j], *maps[j][:2])
        if recorded:
            both[:, starts[scored] + 1] = recorded.read(rows)[:, scored]
        for j in () if recorded else np.flatnonzero(scored).tolist():
            both[:, starts[j] + 1] = along(block[:, j], *np.array(table.columns[j].knots).T[::-1])[0]
        return both

    return rewrite(context.job, table, columns, change)


def suit_a_network(table: Table, covariates: Terms) -> bool:
    """Whether the covariates can be nodes. Dates cannot, nor identifiers, whose labels are not kept."""
    about = table.annotations.columns if table.annotations else ()
    annotated = {column.name for column in about if column.content}
    return covariates.width <= WIDEST_COVARIATES and annotated.isdisjoint(covariates.names)


def _with_covariates(dataset: Dataset) -> Table:
    nodes, terms = dataset.nodes, dataset.covariates
    if not terms:
        return nodes
    shape = nodes.n, nodes.p + len(terms.columns)
    cells = Lazy(shape, lambda rows: np.hstack([nodes.read(rows), terms.cells[rows]]))
    return Table(cells, nodes.columns + terms.columns)


def training_rows(context: Context, recorded: Dataset, modelled: Dataset) -> list[Table]:
    """From the dataset before and after its columns were modelled: the `table` of a `Training`, and then any
    `observed` one. Neither, if the graph's own table will do.

    Covariates become columns. What cannot, such as subjects, is taken out of both scales of every variable.
    """
    options, account = context.options, context.account
    if options.discretise or not (_is_skewed(context, modelled.nodes).any() or options.covariates):
        return []
    quiet = replace(context, job=context.job.within("training"), account=deepcopy(account))
    dependent = recorded.rows.subject is not None if options.lags else recorded.rows.are_dependent
    adjusted = dependent or not suit_a_network(context.job.table, recorded.covariates)

    def finished(dataset: Dataset) -> Table:
        dataset = add_lags(quiet, bring_back(quiet, dataset))
        return adjust(quiet, dataset).table if adjusted else _with_covariates(dataset)

    # Modelling missing or tied cells gives the rows the right covariances on one scale, and spoils the other.
    remodelled = account.information or modelled.rows.are_dependent != recorded.rows.are_dependent
    nodes, terms = reshape(quiet, recorded, [])[0] if remodelled else modelled.nodes, recorded.covariates
    if terms and not adjusted:
        both = on_both_scales(context, Table(terms.cells, terms.columns), None)
        terms = Terms(both.read(), both.columns)
    observed = replace(recorded, nodes=on_both_scales(context, nodes, recorded.nodes), covariates=terms)
    if not (account.missing or np.isnan(terms.cells).any()):
        return [finished(observed)]
    as_they_are = replace(quiet, options=replace(options, transform="none"))
    table = finished(model_columns(as_they_are, observed))
    return [table] if adjusted else [table, finished(observed)]
