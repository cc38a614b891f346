"""Which columns are nodes of the graph, and which are covariates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dgm.data.names import select
from dgm.data.subsets import only_columns
from dgm.data.table import Table
from dgm.errors import InputError, listing
from dgm.model.dataset import Dataset
from dgm.model.terms import Terms


def named_columns(table: Table, entries: Sequence[str], flag: str) -> tuple[Table, list[int]]:
    """The columns and annotations that an option names, and the positions of those that are in the table.

    The cells are in memory. Identifiers get the levels 0, 1, 2..., so that they serve as any category does.
    """
    about = table.annotations.columns if table.annotations else ()
    columns = table.columns + about
    chosen = sorted(select(entries, [column.name for column in columns], flag))
    own = [j for j in chosen if j < table.p]
    cells = np.empty((table.n, len(chosen)))
    if own:
        cells[:, : len(own)] = only_columns(table, np.array(own)).read()
    if table.annotations:
        cells[:, len(own) :] = table.annotations.read()[:, [j - table.p for j in chosen[len(own) :]]]
    found = [columns[j] for j in chosen]
    for k, column in enumerate(found):
        if column.kind == "nominal" and not column.levels:
            known = ~np.isnan(cells[:, k])
            distinct, cells[known, k] = np.unique(cells[known, k], return_inverse=True)
            found[k] = replace(column, levels=tuple(range(len(distinct))))
    return Table(cells, tuple(found)), own


def assign_roles(table: Table, covariates: Sequence[str]) -> Dataset:
    """`covariates` are names or patterns, as the user gave them."""
    if not covariates:
        return Dataset.of(table)
    found, chosen = named_columns(table, covariates, "--covariates")
    cells = found.read()
    terms = Terms(cells, found.columns)
    if (incomplete := np.isnan(cells).any(axis=0)).any():
        raise InputError(
            f"The covariates {listing(np.array(terms.names)[incomplete])} have missing values. Fill them "
            "in (a category such as 'unrecorded' will do), or leave these columns in the graph."
        )
    if table.p - len(chosen) < 2:
        raise InputError("--covariates leaves fewer than two columns for the graph.")
    if table.n - terms.width < 4:
        raise InputError(f"The covariates take {terms.width:,} parameters, too many for {table.n:,} rows.")
    return Dataset(only_columns(table, np.delete(np.arange(table.p), chosen)) if chosen else table, terms)
