"""Which labels of categories may be shown to other people. One that only a row or two has is theirs."""

from collections.abc import Container

import numpy as np

from dgm.data.table import Label, Table

FEWEST_SHARING = 3  # rows
_COMMONPLACE = {"yes", "no", "y", "n", "true", "false", *map(str, range(-1, 11))}


def spelling(label: Label) -> str:
    return str(label).casefold()


def is_public(label: Label, common: Container[str] = ()) -> bool:
    """`common` are the spellings that enough rows have, in any column."""
    return spelling(label) in _COMMONPLACE or spelling(label) in common


def common_labels(table: Table, names: Container[str]) -> list[str]:
    """Those of the named columns that enough rows have, unless all of a column's are public anyway."""
    counts = {
        j: np.zeros(len(column.levels) + 1, int)  # and last, the missing values
        for j, column in enumerate(table.columns)
        if column.levels and column.name in names and not all(map(is_public, column.levels))
    }
    for _, block in table.batches() if counts else ():
        for j, count in counts.items():
            count += np.bincount(np.fmin(block[:, j], len(count) - 1).astype(np.intp), minlength=len(count))
        if all(count[:-1].min() >= FEWEST_SHARING for count in counts.values()):
            break
    pairs = (
        pair for j, count in counts.items() for pair in zip(table.columns[j].levels, count, strict=False)
    )
    return sorted({spelling(label) for label, rows in pairs if rows >= FEWEST_SHARING})
