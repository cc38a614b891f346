"""Excel and OpenDocument workbooks, as rows of text."""

from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from dgm.data.readers.delimited import Rows
from dgm.errors import InputError, listing

MAX_CELLS = 50_000_000  # a workbook cannot be streamed


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # Among numbers typed with decimal commas, 1.234 would be read as a thousand.
    return text + "0" if text[-4:-3] == "." and "e" not in text else text


def read_worksheet(path: Path, name: str | None) -> tuple[Rows, list[str]]:
    """The rows of the named worksheet or, by default, of the first that is more than a page of notes."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
            if name is not None and name not in book.sheet_names:
                raise InputError(f"{path} has no worksheet {name!r}. It has {listing(book.sheet_names)}.")
            names = [name] if name else names or book.sheet_names
            sheets = [book.get_sheet_by_name(one, load_merged_cells=False) for one in names]
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}.") from None
    sizes = [sheet.height * sheet.width for sheet in sheets]
    sheet, size = next(pair for pair in zip(sheets, sizes, strict=True) if 4 * pair[1] >= max(sizes))
    if size > MAX_CELLS:
        raise InputError(f"{path} has {size:,} cells, and the limit is {MAX_CELLS:,}. Save it as CSV.")
    first = sheet.start[0] + 1 if sheet.start else 1
    rows = [[_text(cell) for cell in row] for row in sheet.to_python()]
    others = [one.name for one in sheets if one is not sheet]
    notes = [f"Read the worksheet {sheet.name!r}; --sheet chooses among {listing(others)}."] if others else []
    return Rows.of(range(first, first + len(rows)), rows), notes
