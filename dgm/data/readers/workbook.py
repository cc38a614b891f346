"""Excel and OpenDocument workbooks, as rows of text."""

import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from dgm.data.readers.delimited import Lines
from dgm.errors import InputError, listing

MAX_CELLS = 50_000_000  # a workbook cannot be streamed
FEW_CELLS = 2_000_000  # a range this small is cheap to load, however empty it is
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*><(?!/)')


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # Among numbers typed with decimal commas, 1.234 would be read as a thousand.
    return text + "0" if text[-4:-3] == "." and "e" not in text else text


def _area(letters: bytes, row: bytes) -> int:
    """The number of cells from A1 to this one."""
    return int(row) * sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters)))


def _refuse_far_cells(path: Path, names: list[str]) -> None:
    """Calamine allocates the whole rectangle that a worksheet's cells span, so look at an .xlsx first."""
    with zipfile.ZipFile(path) as archive:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/xl/") for link in links}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            if sheet.get("name") not in names:
                continue
            part = archive.getinfo(next(parts[link] for key, link in sheet.items() if key.endswith("}id")))
            bound = max(FEW_CELLS, part.file_size)  # a filled cell takes some 30 bytes
            with archive.open(part) as file:
                start = file.read(2_000)
                if (claimed := _DIMENSION.search(start)) and _area(*claimed.groups()) <= bound:
                    continue
                cells = _FILLED.findall(start + file.read())  # formatting alone can stretch the dimension
            letters = max((cell[0] for cell in cells), key=lambda text: (len(text), text), default=b"A")
            if cells and _area(letters, cells[-1][1]) > bound:
                raise InputError(
                    f"The worksheet {sheet.get('name')!r} of {path} reaches to column {letters.decode()} and "
                    f"row {int(cells[-1][1]):,}, and is nearly empty. Delete the cells far from the table."
                )


def read_worksheet(path: Path, name: str | None, keep_empty: bool = False) -> tuple[Lines, list[str]]:
    """The rows of the named worksheet or, by default, of the first that is more than a page of notes."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
            if name is not None and name not in book.sheet_names:
                raise InputError(f"{path} has no worksheet {name!r}. It has {listing(book.sheet_names)}.")
            names = [name] if name else names or book.sheet_names
            if path.suffix.lower() in (".xlsx", ".xlsm"):
                _refuse_far_cells(path, names)
            sheets = [book.get_sheet_by_name(one, load_merged_cells=False) for one in names]
    except (CalamineError, OSError, KeyError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}.") from None
    sizes = [sheet.height * sheet.width for sheet in sheets]
    sheet, size = next(pair for pair in zip(sheets, sizes, strict=True) if 4 * pair[1] >= max(sizes))
    if size > MAX_CELLS:
        raise InputError(f"{path} has {size:,} cells, and the limit is {MAX_CELLS:,}. Save it as CSV.")
    first = sheet.start[0] + 1 if sheet.start else 1
    numbered = enumerate(sheet.to_python(), first)
    rows = {line: list(map(_text, row)) for line, row in numbered if keep_empty or row.count("") < len(row)}
    others = [one.name for one in sheets if one is not sheet]
    notes = [f"Read the worksheet {sheet.name!r}; --sheet chooses among {listing(others)}."] if others else []
    return Lines.of(list(rows), list(rows.values())), notes
