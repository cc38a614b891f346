"""The stage that leaves every column complete, and on a scale that suits its family."""

from dataclasses import replace

import numpy as np

from dgm.data.subsets import only_columns, sample_size
from dgm.data.table import Table
from dgm.model.dataset import Dataset
from dgm.model.lags import Lags
from dgm.model.terms import Terms
from dgm.prepare.adjustment import make_independent
from dgm.prepare.columns.counts.recognition import find_counts
from dgm.prepare.columns.detection import censor_undetected
from dgm.prepare.columns.discretise import discretise
from dgm.prepare.columns.margins import reshape
from dgm.prepare.columns.scales import Coarse
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite
from dgm.prepare.rows.lags import add_lags
from dgm.prepare.rows.scales import seen_shares


def _only(terms: Terms, which: np.ndarray) -> Terms:
    return Terms(terms.cells[:, which], tuple(terms.columns[j] for j in np.flatnonzero(which)))


def _completed(context: Context, dataset: Dataset, items: Coarse, counts: Coarse) -> Dataset:
    from dgm.prepare.columns.completion import complete

    table, covariates = dataset.nodes, dataset.covariates
    dataset = replace(dataset, rows=replace(dataset.rows, seen=seen_shares(table)))
    partial = np.isnan(covariates.cells).any(axis=0)
    if not partial.any():
        return replace(dataset, nodes=complete(context, table, covariates, items, counts))
    # Covariates with missing values are modelled together with the nodes.
    whole, extra = _only(covariates, ~partial), _only(covariates, partial)
    joined = rewrite(
        context.job,
        table,
        table.columns + extra.columns,
        lambda block, rows: np.hstack([block, extra.cells[rows]]),
    )
    joined, columns = complete(context, joined, whole, items, counts), np.arange(joined.p)
    filled = Terms(only_columns(joined, columns[table.p :]).read(), extra.columns)
    return replace(dataset, nodes=only_columns(joined, columns[: table.p]), covariates=whole + filled)


def _with_other_rows(
    dataset: Dataset, before: Table, items: Coarse, counts: Coarse
) -> tuple[Dataset, Coarse, Coarse]:
    """The views of a dataset whose rows were made from those `before`."""
    origin = Lags.of(dataset.nodes.names, before.names).origin
    sd = before.cached(profile).shape.sd[origin].clip(1e-100)
    left = (dataset.nodes.cached(profile).shape.sd / sd) ** 2
    items, counts = (
        {j: views[k].less_signal(left[j]) for j, k in enumerate(origin.tolist()) if k in views}
        for views in (items, counts)
    )
    return dataset, items, counts


def model_columns(context: Context, dataset: Dataset) -> Dataset:
    dataset = censor_undetected(context, dataset)
    table, covariates = dataset.nodes, dataset.covariates
    if levels := context.options.discretise:
        table = discretise(context.job, table, levels, context.account)
    counts: Coarse = {}
    if context.models_counts and (found := find_counts(table)):
        from dgm.prepare.columns.counts.scores import score_counts  # a clean table imports none of the models

        table, counts = score_counts(context, replace(dataset, nodes=table), found)
    table, items = reshape(context, replace(dataset, nodes=table), list(counts))
    dataset = replace(dataset, nodes=table)
    missing = (table.cached(profile).shape.seen < table.n).any() or np.isnan(covariates.cells).any()
    if not (missing or items or counts):
        return dataset
    # The models of cells take each row on its own, so the row is first given its past, or freed of it and of
    # its subject. Categories and dummies are built from the rows as they stand.
    as_they_stand = (table.kinds == "nominal").any() or context.account.dummies
    dependent = dataset.rows.are_dependent and not (as_they_stand or context.options.lags)
    if dependent:
        dataset, items, counts = _with_other_rows(make_independent(context, dataset), table, items, counts)
    if counts:
        from dgm.prepare.columns.counts.depth import graph_matters, restore_depth

        if dependent or sample_size(table) < table.n or graph_matters(table.n, len(counts)):
            restored = restore_depth(context.job, dataset.nodes, dataset.covariates, counts)
            dataset = replace(dataset, nodes=restored)
    if context.options.lags:
        dataset, items, counts = _with_other_rows(add_lags(context, dataset), table, items, counts)
    return _completed(context, dataset, items, counts)
