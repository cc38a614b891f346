"""Tables as CSV for programs, and as CSV and Excel files for spreadsheets."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd

from dgm.engine.files import atomic_write
from dgm.results.markup import EXCEL_ROWS, write_excel
from dgm.results.spelling import lines

# What a spreadsheet would run as a formula when it opens a CSV file, quoted or not.
_FORMULA = re.compile(r"\s*[=+\-@]")
_NEEDS_QUOTES = re.compile(r'[",\r\n]|^\s|\s$|^[=+\-@]')


def formulas(names: Iterable[str]) -> list[str]:
    return [name for name in names if _FORMULA.match(name)]


def _guarded(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def _field(guard: bool, value: Any) -> str:
    if type(value) in (float, int):
        return repr(value)
    if type(value) is bool:
        return "true" if value else "false"
    text = _guarded(str(value)) if guard else str(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_csv(edges: pd.DataFrame, file: IO[bytes], *, guard: bool = False) -> None:
    """The format of edges.csv. `guard` puts an apostrophe before text that looks like a formula.

    The bytes are fixed here because the quoting of `csv` and pandas varies with their versions.
    """
    field = partial(_field, guard)
    file.write((",".join(map(field, edges.columns)) + "\n").encode())
    file.writelines(lines(edges, [repr if dtype.kind == "f" else field for dtype in edges.dtypes], ","))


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
