"""The stage that keeps columns which others determine from inventing edges or erasing them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dgm.data.subsets import only_columns
from dgm.data.table import Table
from dgm.errors import listing
from dgm.model.dataset import Dataset
from dgm.prepare.columns.counts.recognition import find_counts
from dgm.prepare.context import Context
from dgm.prepare.derived.compositions import as_log_amounts
from dgm.prepare.derived.dummies import set_aside
from dgm.prepare.derived.relations import Relation
from dgm.prepare.derived.search import find_relations

LISTED = 5


def _gives_way(table: Table, relation: Relation, directed: bool) -> bool:
    """A category that follows from others, such as 'either disease', is a variable in its own right."""
    kinds = table.kinds[relation.columns]
    if relation.constant_sum or (directed and kinds[-1] != "continuous"):
        return False
    return kinds[-1] != "binary" or len(kinds) == 2


def _say_left_out(context: Context, names: np.ndarray, relations: list[Relation]) -> None:
    causes = [
        f"{str(names[one.columns[-1]])!r} (from {listing(names[one.columns[:-1]], 3)})"
        for one in relations[:LISTED]
    ]
    more = f" and {len(relations) - LISTED:,} more" if len(relations) > LISTED else ""
    context.account.notes.append(f"Left out, since other columns determine them: {', '.join(causes)}{more}.")
    for one in relations:
        context.account.treat(
            [names[one.columns[-1]]], f"left out; follows from {listing(names[one.columns[:-1]])}"
        )


def model_derived(context: Context, dataset: Dataset) -> Dataset:
    table, account = dataset.nodes, context.account
    if not context.options.automatic or not (relations := find_relations(table)):
        return dataset
    if context.models_counts and (counts := find_counts(table)):  # their depth accounts for a constant sum
        relations = [
            one for one in relations if not (one.constant_sum and np.isin(counts.columns, one.columns).all())
        ]
    names, kinds = table.names, table.kinds
    wanted = context.job.table.names[context.job.knowledge.required.ravel()]  # the user has given it an edge
    derived = [
        one
        for one in relations
        if _gives_way(table, one, context.directed) and names[one.columns[-1]] not in wanted
    ]
    kept = ~np.isin(np.arange(table.p), [one.columns[-1] for one in derived])
    if kept.sum() < 2:
        return dataset
    if derived:
        _say_left_out(context, names, derived)
        table = only_columns(table, np.flatnonzero(kept))

    for parts in (one.columns for one in relations if one.constant_sum and kept[one.columns].all()):
        which = names[parts].tolist()
        if not context.mends:
            if len(parts) < table.n / 2:
                account.misfits.append(f"{listing(which)} have a constant sum, which joins them. See --drop.")
        elif (kinds[parts] == "binary").all():
            if kept.sum() > len(parts):
                account.dummies.append(which)
                account.treat(which, "one of a full set of dummies")
                account.notes.append(
                    f"A full set of dummies, each taken as a number with its own edges: {listing(which)}."
                )
        elif not find_counts(table):  # whose model has a depth for each row
            before = table
            table, logarithms = as_log_amounts(context.job, table, pd.Index(table.names).get_indexer(which))
            if table is not before:
                what = (
                    "logarithms of the amounts behind them"
                    if logarithms
                    else "values before that was imposed"
                )
                account.treat(which, "part of a constant sum")
                account.notes.append(
                    f"These have a constant sum, so the graph is of the {what}: {listing(which)}."
                )
        kept[parts] = False  # no column is part of two sums

    dataset = replace(dataset, nodes=table)
    return (
        set_aside(dataset, [name for one in account.dummies for name in one]) if account.dummies else dataset
    )
