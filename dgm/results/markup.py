"""Tables as XML: a GraphML file, and the sheets of an Excel workbook.

Both are one element for each cell, so they are spelled a column at a time. Libraries that build an object for
each cell take ten times as long.
"""

import math
import re
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import pandas as pd

from dgm.results.spelling import Speller, lines

EXCEL_ROWS = 1_048_575  # below the header
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = str.maketrans({letter: f"&#{ord(letter)};" for letter in '&<>"\t\n\r'})
_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'

_OFFICE, _TYPE = "http://schemas.openxmlformats.org", "application/vnd.openxmlformats-"
_SPREADSHEET, _RELATION = f"{_OFFICE}/spreadsheetml/2006/main", f"{_OFFICE}/officeDocument/2006/relationships"
_EXCEL_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")
_STYLES = (  # the second format of a cell is text
    f'<styleSheet xmlns="{_SPREADSHEET}"><fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>'
    '</fills><borders><border/></borders><cellStyleXfs><xf numFmtId="0"/></cellStyleXfs>'
    '<cellXfs><xf numFmtId="0" xfId="0"/><xf numFmtId="49" xfId="0" applyNumberFormat="1"/></cellXfs>'
    '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)


def xml_safe(text: str) -> str:
    """Spell out the control characters that XML has no way to hold."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)


def _escaped(text: str) -> str:
    return text if text.isalnum() else xml_safe(text).translate(_ENTITIES)


def _excel_cell(value: Any) -> str:
    if isinstance(value, bool):
        return f'<c t="b"><v>{value:d}</v></c>'
    if isinstance(value, int | float) and math.isfinite(value):
        return f"<c><v>{value}</v></c>"
    text = _EXCEL_ESCAPE.sub("_x005F_", _escaped(str(value)))
    return f'<c t="inlineStr" s="1"><is><t xml:space="preserve">{text}</t></is></c>'


def _relations(targets: Mapping[str, str]) -> str:
    """From each part's path to its kind."""
    entries = (
        f'<Relationship Id="rId{k}" Type="{_RELATION}/{kind}" Target="{path}"/>'
        for k, (path, kind) in enumerate(targets.items(), 1)
    )
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{"".join(entries)}</Relationships>'


def _package(titles: list[str], paths: list[str]) -> dict[str, str]:
    """All the parts of a workbook but its sheets (ECMA-376)."""
    parts = dict.fromkeys(paths, "worksheet") | {"styles.xml": "styles"}
    types = "".join(
        f'<Override PartName="/xl/{path}" ContentType="{_TYPE}officedocument.spreadsheetml.{kind}+xml"/>'
        for path, kind in (parts | {"workbook.xml": "sheet.main"}).items()
    )
    sheets = "".join(
        f'<sheet name="{title}" sheetId="{k}" r:id="rId{k}"/>' for k, title in enumerate(titles, 1)
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_OFFICE}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{_TYPE}package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{types}</Types>',
        "_rels/.rels": _relations({"xl/workbook.xml": "officeDocument"}),
        "xl/workbook.xml": f'<workbook xmlns="{_SPREADSHEET}" xmlns:r="{_RELATION}">'
        f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _relations(parts),
        "xl/styles.xml": _STYLES,
    }


def write_excel(sheets: Mapping[str, pd.DataFrame], file: IO[bytes]) -> None:
    """Cells are typed, so `=cmd()`, `1-Mar` and `007` all stay as they are."""
    paths = [f"worksheets/sheet{k + 1}.xml" for k in range(len(sheets))]
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as book:
        for path, content in _package(list(sheets), paths).items():
            book.writestr(path, _DECLARATION + content)
        for path, table in zip(paths, sheets.values(), strict=True):
            head = (
                f'{_DECLARATION}<worksheet xmlns="{_SPREADSHEET}"><sheetViews><sheetView workbookViewId="0">'
                '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView>'
                f"</sheetViews><sheetData><row>{''.join(map(_excel_cell, table.columns))}</row>"
            )
            with book.open(f"xl/{path}", "w") as sheet:
                sheet.write(head.encode())
                sheet.writelines(
                    lines(table, [_excel_cell] * table.shape[1], "", "<c/>", ("<row>", "</row>"))
                )
                sheet.write(b"</sheetData></worksheet>")


def write_graphml(nodes: pd.DataFrame, edges: pd.DataFrame, directed: bool, file: IO[bytes]) -> None:
    """`nodes` begin with the column `id`, and `edges` with `source` and `target`. The rest are data."""

    def attribute(name: str, last: bool) -> Speller:
        return lambda text: f' {name}="{_escaped(text)}"{">" if last else ""}'

    def data(name: str) -> Speller:
        def spell(value: Any) -> str:
            text = _escaped(value) if isinstance(value, str) else str(value).lower()
            return f'<data key="{name}">{text}</data>'

        return spell

    elements = [("node", nodes, 1), ("edge", edges, 2)]
    head = [_DECLARATION, '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n']
    for tag, table, ends in elements:
        for name, cells in table.iloc[:, ends:].dropna(axis=1, how="all").items():
            kind = {"f": "double", "b": "boolean"}.get(cells.dtype.kind, "string")
            head.append(f'<key id="{name}" for="{tag}" attr.name="{name}" attr.type="{kind}"/>\n')
    head.append(f'<graph edgedefault="{"directed" if directed else "undirected"}">\n')
    file.write("".join(head).encode())
    for tag, table, ends in elements:
        spellers = [
            attribute(name, k == ends - 1) if k < ends else data(name) for k, name in enumerate(table.columns)
        ]
        file.writelines(lines(table, spellers, "", around=(f"<{tag}", f"</{tag}>")))
    file.write(b"</graph>\n</graphml>\n")
