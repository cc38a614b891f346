"""The columns that are no variables, kept beside the table for what they say about its rows."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from dgm.data.readers import dates
from dgm.data.readers.sheet import Sheet
from dgm.data.readers.vocabulary import PLACEHOLDERS, WORD
from dgm.data.table import Column, Table
from dgm.errors import InputError


def _seconds(sheet: Sheet, tokens: np.ndarray, order: str | None) -> np.ndarray:
    """The times that the distinct `tokens` of a column of dates stand for."""
    is_word, seconds = tokens >= WORD, np.empty(len(tokens))
    if is_word.any():
        words = [str(sheet.vocabulary.label(token)) for token in tokens[is_word]]
        seconds[is_word] = dates.seconds_of_words(words, order)
    if not is_word.all():
        seconds[~is_word] = dates.seconds_of_numbers(tokens[~is_word])
    for token in tokens[np.isnan(seconds)]:
        if (text := str(sheet.vocabulary.label(token))).casefold() not in PLACEHOLDERS:
            raise InputError(f"{text[:40]!r} is not a date. Correct it, or leave the cell empty")
    return seconds


def annotations_of(
    sheet: Sheet, left_out: dict[int, str], needed: Collection[int], date_order: str | None
) -> Table | None:
    """`left_out` gives what each column holds. Unreadable dates are an error only if they are `needed`."""
    chosen = [j for j, content in left_out.items() if content != "empty"]
    if not chosen:
        return None
    tokens = sheet.take_columns(chosen)
    columns, cells = [], []
    for j, values in zip(chosen, tokens.T, strict=True):
        name, content = sheet.title(j), left_out[j]
        if content == "row numbers" or sheet.is_declared(j, "dates"):
            columns.append(Column(name, content=content))
            cells.append(np.where(values < WORD, values, np.nan))
            continue
        codes, distinct = pd.factorize(values)
        if content != "dates":
            columns.append(Column(name, "nominal", content=content))
            cells.append(np.where(codes < 0, np.nan, codes))
            continue
        try:
            cells.append(np.append(_seconds(sheet, distinct, date_order), np.nan)[codes])
            columns.append(Column(name, content=content))
        except InputError as error:
            if j in needed:
                raise InputError(f"In the column {name!r} of {sheet.origin}, {error}.") from None
            sheet.notes.append(  # the error quotes a cell, which a note must not
                f"The column {name!r} cannot serve as --time: some cells are no dates, or need --date-order."
            )
    return Table(np.column_stack(cells), tuple(columns)) if columns else None
