"""A method works on columns. Where a category has one for each level, the graph is still of the variables."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from dgm.data.subsets import only_columns
from dgm.data.table import Column, Table
from dgm.engine.job import Job
from dgm.model.categories import Variables, variables
from dgm.model.dataset import Dataset
from dgm.model.estimate import Estimate
from dgm.model.knowledge import Knowledge


def _of_columns(knowledge: Knowledge, layout: Variables) -> Knowledge:
    """What is forbidden holds for every level, and a category's levels do not predict each other."""
    categories = np.unique(layout.owners[layout.is_level])
    barred = [*knowledge.forbidden.tolist(), *zip(categories, categories, strict=True)]
    pairs = [(i, j) for a, b in barred for i, j in product(layout.columns(a), layout.columns(b)) if i != j]
    masks = {name: getattr(knowledge, name) for name in ("tiers", "regulators", "targets", "lagged")}
    return replace(
        knowledge,
        required=layout.starts[knowledge.required],
        forbidden=np.array(pairs, np.int64).reshape(-1, 2),
        weighted=layout.starts[knowledge.weighted],
        **{name: mask[layout.owners] for name, mask in masks.items() if mask is not None},
    )


def _between_variables(edges: pd.DataFrame, layout: Variables) -> pd.DataFrame:
    """Two variables are joined if any of their columns are, as strongly as the strongest such pair."""
    unsigned = layout.is_level[edges.source] | layout.is_level[edges.target]
    edges = edges.assign(
        source=layout.owners[edges.source],
        target=layout.owners[edges.target],
        weight=np.where(unsigned, edges.weight.abs(), edges.weight),
        lower=np.where(unsigned, edges.lower.clip(lower=0), edges.lower),
    )
    best_first = edges.iloc[np.lexsort((-edges.weight, ~edges.selected, edges.target, edges.source))]
    return best_first.drop_duplicates(["source", "target"], ignore_index=True)


def fit_variables(job: Job, fit: Callable[[Job], Estimate]) -> Estimate:
    """A method's `fit`, where the job's knowledge and the estimate's edges number the variables."""
    if not any(column.level_of for column in job.table.columns):
        return fit(job)
    layout = job.table.cached(variables)
    estimate = fit(replace(job, knowledge=_of_columns(job.knowledge, layout)))
    estimate.edges = _between_variables(estimate.edges, layout)
    estimate.rules = {name: _between_variables(edges, layout) for name, edges in estimate.rules.items()}
    estimate.tables["nodes"] = estimate.tables["nodes"].iloc[layout.starts[:-1]].reset_index(drop=True)
    estimate.precision = None
    return estimate


def of_variables(dataset: Dataset, recorded: Table) -> Dataset:
    """The dataset with one column for each variable, described as in the `recorded` table."""
    if not any(column.level_of for column in dataset.table.columns):
        return dataset
    firsts, originals = dataset.table.cached(variables).starts[:-1], {c.name: c for c in recorded.columns}

    def described(column: Column) -> Column:
        return (
            originals.get(column.level_of, Column(column.level_of, "nominal")) if column.level_of else column
        )

    def collapsed(table: Table) -> Table:
        table = only_columns(table, firsts)
        return replace(table, columns=tuple(map(described, table.columns)))

    return dataset.with_tables(collapsed)
