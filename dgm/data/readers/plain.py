"""A DataFrame of plain categories, in which reading would find nothing to decide, as codes.

They can be counted in a small part of the time that a table of tokens takes to make.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dgm.data.names import clean
from dgm.data.readers import labels
from dgm.data.readers.dates import are_dates
from dgm.data.readers.kinds import MAX_LEVELS
from dgm.data.readers.survey import FEW
from dgm.data.readers.tabulate import MIN_ROWS
from dgm.data.readers.vocabulary import PLACEHOLDERS
from dgm.data.table import Column

DIGITS = frozenset("012345678")  # a 9 may be a code for a missing value
Coded = tuple[Sequence[Any], np.ndarray] | None  # levels, and each row's position among them or -1


def _are_tidy(texts: Sequence[Any]) -> bool:
    if all(type(text) is int for text in texts):
        return True
    return all(type(text) is str and text and text == clean(text) for text in texts) and not are_dates(
        texts[:1]
    )


def _ordered(words: frozenset[str]) -> list[str] | None:
    is_word = (
        word[:1].isalpha() and word.casefold() not in PLACEHOLDERS and word[:3].casefold() != "inf"
        for word in words
    )
    if len(words) > FEW or not _are_tidy([*words]) or not (words <= DIGITS or all(is_word)):
        return None
    return None if labels.spellings(dict.fromkeys(words, 1))[0] else sorted(words, key=labels.natural)


def _text(cells: Any, ordered: Callable[[frozenset[str]], list[str] | None]) -> Coded:
    try:
        encoded = pa.array(cells, pa.large_string(), from_pandas=True).dictionary_encode()
    except pa.ArrowException:  # not all are text
        return None
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    if (levels := ordered(frozenset(words := encoded.dictionary.to_pylist()))) is None:
        return None
    indices = encoded.indices.fill_null(len(words)) if encoded.null_count else encoded.indices
    return levels, np.array([*map(levels.index, words), -1], np.int8).take(indices.to_numpy())


def _whole_numbers(cells: np.ndarray) -> Coded:
    if cells.min() < 0 or cells.max() >= len(DIGITS):
        return None
    codes = cells.astype(np.int8)
    seen = int(np.bitwise_or.reduce(np.left_shift(1, codes, dtype=np.int16)))
    levels = [level for level in range(len(DIGITS)) if seen >> level & 1]
    return levels, codes if levels[-1] < len(levels) else np.searchsorted(levels, np.arange(len(DIGITS)))[
        codes
    ]


def _coded(series: pd.Series, ordered: Callable[[frozenset[str]], list[str] | None]) -> Coded:
    if isinstance(cells := series.array, pd.Categorical):
        return (levels, cells.codes) if _are_tidy(levels := cells.categories.tolist()) else None
    if series.dtype.kind == "O":
        return _text(cells, ordered)
    is_whole = isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu"
    return _whole_numbers(np.asarray(cells)) if is_whole else None


def plain_categories(data: Any) -> tuple[list[Column], list[np.ndarray]] | None:
    """The columns and their codes. None unless all are categoricals, a few words or small whole numbers."""
    if not isinstance(data, pd.DataFrame) or len(data) < MIN_ROWS or data.shape[1] < 2:
        return None
    if not data.columns.is_unique or not _are_tidy(names := data.columns.tolist()):
        return None
    columns, codes = list[Column](), []
    most, ordered = min(MAX_LEVELS, (len(data) - 1) // 2), cache(_ordered)
    for name, (_, series) in zip(map(str, names), data.items(), strict=True):
        coded = _coded(series, ordered)
        if coded is None or not 0 < len(coded[0]) <= most:
            return None
        if (len(coded[0]) > FEW and labels.IDENTIFIER.fullmatch(name)) or (
            not columns and labels.ROW_NAMES.fullmatch(name)
        ):
            return None
        columns.append(Column(name, "nominal", tuple(coded[0])))
        codes.append(coded[1])
    return columns, codes
