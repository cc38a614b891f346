"""Which columns are nodes of the graph, and which are covariates."""

from collections.abc import Sequence

import numpy as np

from dgm.data.names import select
from dgm.data.subsets import only_columns
from dgm.data.table import Table
from dgm.errors import InputError, listing
from dgm.model.dataset import Dataset
from dgm.model.terms import Terms


def assign_roles(table: Table, covariates: Sequence[str]) -> Dataset:
    """`covariates` are names or patterns, as the user gave them."""
    chosen = sorted(select(covariates, table.names.tolist(), "--covariates"))
    if not chosen:
        return Dataset.of(table)
    cells = np.vstack([block[:, chosen] for _, block in table.batches()])
    terms = Terms(cells, tuple(table.columns[j] for j in chosen))
    if (incomplete := np.isnan(cells).any(axis=0)).any():
        raise InputError(
            f"The covariates {listing(np.array(terms.names)[incomplete])} have gaps. Fill them in (a "
            "category such as 'unrecorded' will do), or leave these columns in the graph."
        )
    if table.p - len(chosen) < 2:
        raise InputError("--covariates leaves fewer than two columns for the graph.")
    if table.n - terms.width < 4:
        raise InputError(f"The covariates take {terms.width:,} parameters, too many for {table.n:,} rows.")
    return Dataset(only_columns(table, np.delete(np.arange(table.p), chosen)), terms)
