"""The stage that keeps columns which others determine from inventing edges or erasing them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dgm.data.subsets import only_columns
from dgm.data.table import Table
from dgm.errors import listing
from dgm.model.dataset import Dataset
from dgm.prepare.columns.counts.recognition import find_counts
from dgm.prepare.columns.scales import describe
from dgm.prepare.context import Context
from dgm.prepare.derived.compositions import as_log_amounts
from dgm.prepare.derived.dummies import set_aside
from dgm.prepare.derived.recodings import find_recodings
from dgm.prepare.derived.relations import Relation
from dgm.prepare.derived.search import find_relations

LISTED = 5


def _relations(table: Table) -> list[Relation]:
    recodings = find_recodings(table)
    recoded = {one.columns[-1] for one in recodings}
    return recodings + [one for one in find_relations(table) if one.columns[-1] not in recoded]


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


def _undo_constant_sum(context: Context, table: Table, names: list[str]) -> Table:
    """Dummies are only noted here, since the other columns must first be on their final scales."""
    account, parts = context.account, pd.Index(table.names).get_indexer(names)
    if not context.mends:
        if len(parts) < table.n / 2:
            account.misfits.append(
                f"{listing(names)} have a constant sum, which makes them depend on each other. Leave one of "
                "them out with --drop."
            )
        return table
    if (table.kinds[parts] == "binary").all():
        if table.p > len(parts) + sum(map(len, account.dummies)):
            account.dummies.append(names)
            sentence = (
                "These are a full set of dummies (0/1 indicators of one category). Each is kept, with its "
                "own edges"
            )
            describe(account, table.names[parts], "one of a full set of dummies", sentence)
        return table
    restored, logarithms = as_log_amounts(context.job, table, parts)
    if restored is not table:
        what = "logarithms of the underlying amounts" if logarithms else "values before the sum was fixed"
        sentence = f"These have a constant sum, as proportions do, so the graph describes the {what}"
        describe(account, table.names[parts], "part of a constant sum", sentence)
    return restored


def model_derived(context: Context, dataset: Dataset) -> Dataset:
    table = dataset.nodes
    if context.directed and (table.kinds != "continuous").all():
        return dataset  # a network of categories may hold any relation among them
    if not context.options.automatic or not (relations := _relations(table)):
        return dataset
    if context.models_counts and (counts := find_counts(table)):  # their depth accounts for a constant sum
        relations = [
            one for one in relations if not (one.constant_sum and np.isin(counts.columns, one.columns).all())
        ]
    names = table.names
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
        table = _undo_constant_sum(context, table, names[parts].tolist())
        kept[parts] = False  # no column is part of two sums
    dataset, dummies = (
        replace(dataset, nodes=table),
        [name for one in context.account.dummies for name in one],
    )
    return set_aside(dataset, dummies) if dummies else dataset
