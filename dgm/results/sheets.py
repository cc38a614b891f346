"""Tables as CSV for programs, and as CSV and Excel files for spreadsheets."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pandas as pd

from dgm.engine.files import atomic_write

# What a spreadsheet would run as a formula when it opens a CSV file, quoted or not.
_FORMULA = re.compile(r"\s*[=+\-@]")
_NEEDS_QUOTES = re.compile(r'[",\r\n]|^\s|\s$|^[=+\-@]')
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CHUNK_ROWS = 100_000
EXCEL_ROWS = 1_048_575  # below the header


def formulas(names: Iterable[str]) -> list[str]:
    return [name for name in names if _FORMULA.match(name)]


def xml_safe(text: str) -> str:
    """Spell out the control characters that XML has no way to hold."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)


def _guarded(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def _field(text: str, guard: bool) -> str:
    text = _guarded(text) if guard else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _fields(cells: pd.Series, guard: bool) -> list[str]:
    values = cells.tolist()
    if cells.dtype.kind == "b":
        return ["true" if value else "false" for value in values]
    if cells.dtype.kind in "fiu":
        return [repr(value) if value == value else "" for value in values]
    spelling = {value: "" if pd.isna(value) else _field(str(value), guard) for value in set(values)}
    return [spelling[value] for value in values]


def write_csv(edges: pd.DataFrame, file: IO[bytes], *, guard: bool = False) -> None:
    """The format of edges.csv. `guard` puts an apostrophe before text that looks like a formula.

    The bytes are fixed here because the quoting of `csv` and pandas varies with their versions.
    """
    file.write((",".join(_field(name, guard) for name in edges.columns) + "\n").encode())
    for start in range(0, len(edges), _CHUNK_ROWS):
        columns = [_fields(cells, guard) for _, cells in edges.iloc[start : start + _CHUNK_ROWS].items()]
        file.write(("\n".join(map(",".join, zip(*columns, strict=True))) + "\n").encode())


def write_lists(run: Path, edges: pd.DataFrame, nodes: pd.DataFrame) -> None:
    """nodes.csv and edges.csv, with the names as they are; and edges.xlsx, if a spreadsheet would run one."""
    if formulas(nodes["name"].tolist()):
        with atomic_write(run / "edges.xlsx") as file:
            write_excel({"edges": edges.head(EXCEL_ROWS), "nodes": nodes}, file)
    with atomic_write(run / "nodes.csv", durable=False) as file:
        # No program matches on a label, so one that looks like a formula is made safe here.
        write_csv(nodes.assign(label=nodes["label"].map(_guarded)) if "label" in nodes else nodes, file)
    with atomic_write(run / "edges.csv") as file:
        write_csv(edges, file)


def write_excel(sheets: dict[str, pd.DataFrame], file: IO[bytes]) -> None:
    """Cells are typed, so `=cmd()`, `1-Mar` and `007` all stay as they are."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(sheet: Any, value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, xml_safe(value))
        text.data_type, text.number_format = "s", "@"
        return text

    book = Workbook(write_only=True)
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "A2"
        for row in [table.columns, *table.itertuples(index=False)]:
            sheet.append([cell(sheet, value) for value in row])
    book.save(file)
