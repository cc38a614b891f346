"""A table as text, a column at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

CHUNK_ROWS = 100_000
Speller = Callable[[Any], str]


def _spelled(cells: pd.Series, spell: Speller, missing: str) -> list[str]:
    """Each distinct value is spelled once."""
    values = cells.to_numpy()
    if values.dtype.kind in "fiub":
        codes, distinct = pd.factorize(values)
        return np.array([*map(spell, distinct.tolist()), missing], object)[codes].tolist()
    texts = np.where(pd.isna(values), np.array(None), values).tolist()
    spelling = {text: missing if text is None else spell(text) for text in set(texts)}
    return list(map(spelling.__getitem__, texts))


def lines(
    table: pd.DataFrame,
    spellers: Sequence[Speller],
    between: str,
    missing: str = "",
    around: tuple[str, str] = ("", ""),
) -> Iterator[bytes]:
    """A line for each row, in parts of bounded size. Each column has a speller."""
    start, end = around
    for first in range(0, len(table), CHUNK_ROWS):
        part = table.iloc[first : first + CHUNK_ROWS]
        columns = [
            _spelled(cells, spell, missing) for (_, cells), spell in zip(part.items(), spellers, strict=True)
        ]
        rows = map(between.join, zip(*columns, strict=True))
        yield (start + f"{end}\n{start}".join(rows) + f"{end}\n").encode()
