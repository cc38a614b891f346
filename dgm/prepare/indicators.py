"""The stage that gives each level of an unordered category a 0/1 column."""

from dataclasses import replace

import numpy as np

from dgm.data.subsets import only_columns
from dgm.data.table import Column
from dgm.errors import listing
from dgm.model.dataset import Dataset
from dgm.prepare.context import Context
from dgm.prepare.rewriting import rewrite

FEWEST_IN_LEVEL = 5  # rows


def _pooled(counts: np.ndarray) -> np.ndarray:
    """The level that each counts as. Rare ones make one level, or if that is rare too, join the commonest."""
    levels, rare = np.arange(len(counts)), counts < FEWEST_IN_LEVEL
    levels[rare] = np.argmax(rare) if counts[rare].sum() >= FEWEST_IN_LEVEL else np.argmax(counts)
    return levels


def expand_categories(context: Context, dataset: Dataset) -> Dataset:
    table = dataset.nodes
    if context.directed or not len(nominal := np.flatnonzero(table.kinds == "nominal")):
        return dataset
    codes = dict(zip(nominal.tolist(), only_columns(table, nominal).read().T.astype(np.intp), strict=True))
    columns, sources, indicated, merged = [], [], {}, []
    for j, column in enumerate(table.columns):
        if j not in codes:
            columns.append(column)
            sources.append(j)
            continue
        counts = np.bincount(codes[j], minlength=len(column.levels))
        pooled = _pooled(counts)
        if counts[pooled != np.arange(len(pooled))].any():
            merged.append(column.name)
        for level in np.unique(pooled[counts > 0]):
            indicated[len(columns)] = pooled == level
            name = f"{column.name} = level {level + 1}"  # a rare level's label could give a row away
            columns.append(Column(name, "binary", (0, 1), level_of=column.name))
            sources.append(j)

    def change(block: np.ndarray, _: slice) -> np.ndarray:
        block = block[:, sources]
        for k, belongs in indicated.items():
            block[:, k] = belongs[block[:, k].astype(np.intp)]
        return block

    context.account.notes.append(
        f"The edges of unordered categories have a strength and no sign: {listing(table.names[nominal])}. If "
        "their labels have an order, give it with --levels."
    )
    if merged:
        context.account.treat(merged, "rare levels pooled")
        context.account.notes.append(
            f"Levels with fewer than {FEWEST_IN_LEVEL} rows were pooled with others in {listing(merged)}."
        )
    return replace(dataset, nodes=rewrite(context.job, table, columns, change))
