"""Lists of variables, such as the known transcription factors."""

import os
from collections import defaultdict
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
    """A mask of the columns that a list gives by name or else by label, or else in another letter case."""
    by_name, by_label, by_letters = (defaultdict[str, list[int]](list) for _ in range(3))
    for j, column in enumerate(table.columns):
        by_name[column.name].append(j)
        by_label[column.label].append(j)
        for text in (column.name, column.label):
            by_letters[text.casefold()].append(j)

    def positions(entry: str) -> list[int]:
        return by_name.get(entry) or by_label.get(entry) or by_letters.get(entry.casefold(), [])

    readings = [dict.fromkeys(filter(None, reading)) for reading in _readings(source, flag)]
    entries = max(readings, key=lambda reading: sum(bool(positions(entry)) for entry in reading), default={})
    unknown = [entry for entry in entries if not positions(entry)]
    if len(unknown) == len(entries):
        raise InputError(
            f"{flag} lists {listing(entries, 3) or 'nothing'}, and none of the variables, which are "
            f"{listing(table.names, 3)}. If those are probes or IDs, give their symbols with --labels."
        )
    if unknown:
        notes.append(
            f"Skipped {len(unknown):,} in {flag} that are not among the variables: {listing(unknown)}."
        )
    mask = np.zeros(table.p, bool)
    mask[[j for entry in entries for j in positions(entry)]] = True
    return mask
