"""Small tables with known headings, such as edges, prior knowledge and penalty factors."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from dgm.data.readers.delimited import read_rows
from dgm.data.readers.files import WORKBOOKS
from dgm.data.readers.workbook import read_worksheet
from dgm.errors import InputError

_SPELLINGS = {"from": "source", "to": "target", "probabilitie": "probability"}


@lru_cache(maxsize=64)
def keyword(text: str) -> str:
    """A heading or a rule, whatever its letter case, spacing or number."""
    word = " ".join(text.lower().replace("_", " ").replace("-", " ").split()).removesuffix("s")
    return _SPELLINGS.get(word, word)


def file_rows(path: Path) -> list[tuple[int, list[str]]]:
    """The line number and the fields of each row of a text file or a workbook."""
    if path.suffix.lower() not in WORKBOOKS:
        return read_rows(path)
    lines, fields = read_worksheet(path, None)[0]
    return list(zip(lines.tolist(), fields.to_pylist(), strict=True))


def _below_header(path: Path, needed: Sequence[str]) -> pd.DataFrame:
    """Whatever lies above the header is left out, and so are empty rows and repeats of the header."""
    rows = iter(file_rows(path))
    header = next((row for _, row in rows if set(needed) <= set(map(keyword, row))), [])
    body = {line: row for line, row in rows if row != header and any(row)}
    for line, row in body.items():
        if len(row) > len(header):
            raise InputError(
                f"{path}, line {line} has more cells than the header. Quote any cell that holds a separator."
            )
    cells = [row + [""] * (len(header) - len(row)) for row in body.values()]
    return pd.DataFrame(cells, list(body), header, dtype=object)


def read_records(
    source: Any, needed: Sequence[str], optional: Sequence[str], title: str
) -> tuple[pd.DataFrame, str]:
    """Those columns of a file or a DataFrame, with "" for a cell or an optional column that is absent.

    Also returns what a message should put before a row's index. `title` names a DataFrame there.
    """
    if isinstance(source, str | os.PathLike):
        table, origin, unit = _below_header(Path(source).expanduser(), needed), str(source), "line"
    else:
        table, origin, unit = source.set_axis(range(1, len(source) + 1)), title, "row"
    headings, wanted = [keyword(str(name)) for name in table.columns], [*needed, *optional]
    if not set(needed) <= set(headings):
        raise InputError(
            f"{origin} has no header with the columns {', '.join(needed)}. Add one as its first row."
        )
    if twice := [name for name in wanted if headings.count(name) > 1]:
        raise InputError(f"{origin} has more than one column {twice[0]}. Keep one.")
    table = table.iloc[:, [j for j, name in enumerate(headings) if name in wanted]].astype(object)
    table.columns = [name for name in headings if name in wanted]
    return table.where(table.notna(), "").reindex(columns=wanted, fill_value=""), f"{origin}, {unit}"
