"""Lists of variables, such as the known transcription factors."""

import os
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from dgm.data.names import clean
from dgm.data.readers.delimited import open_lines
from dgm.data.readers.files import WORKBOOKS
from dgm.data.readers.records import file_rows
from dgm.data.table import Table
from dgm.errors import InputError, listing


def _readings(source: Any, flag: str) -> list[list[str]]:
    """The ways to take a source for a list: its whole lines, its one row, or any of its columns."""
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, Iterable):
            raise InputError(f"{flag} is a file or a list of names, not a {type(source).__name__}.")
        return [[clean(str(name)) for name in source]]
    path, readings = Path(source).expanduser(), []
    if not path.is_file():
        raise InputError(f"{flag}: there is no file {path}. Give a file with one name on each line.")
    if path.suffix.lower() not in WORKBOOKS:
        with open_lines(path, None) as lines:
            readings.append([clean(line) for line in lines if not line.startswith("# ")])
    rows = [list(map(clean, row)) for _, row in file_rows(path)]
    return readings + (rows if len(rows) == 1 else list(map(list, zip_longest(*rows, fillvalue=""))))


def listed_columns(source: Any, table: Table, flag: str, notes: list[str]) -> np.ndarray:
    """A mask of the columns that a list gives by name or by label, if need be in another letter case."""
    names, labels = table.names.tolist(), [column.label for column in table.columns]
    exact = {*names, *labels}
    folded = {text.casefold() for text in exact}

    def is_known(entry: str) -> bool:
        return entry.casefold() in folded

    readings = [dict.fromkeys(filter(None, reading)) for reading in _readings(source, flag)]
    entries = max(readings, key=lambda reading: sum(map(is_known, reading)), default={})
    unknown = [entry for entry in entries if not is_known(entry)]
    if len(unknown) == len(entries):
        raise InputError(
            f"{flag} lists {listing(entries, 3) or 'nothing'}, and none of the variables, which are "
            f"{listing(table.names, 3)}. If those are probes or IDs, give their symbols with --labels."
        )
    if unknown:
        notes.append(
            f"Skipped {len(unknown):,} in {flag} that are not among the variables: {listing(unknown)}."
        )
    loose = {entry.casefold() for entry in entries if entry not in exact}
    return np.any(
        [[text in entries or text.casefold() in loose for text in texts] for texts in (names, labels)], axis=0
    )
