"""The parts of a result that a page for other people may show: no row's label, and no row's measurement.

Stores and runs of dgm 0.1 hold both, in their notes and cut points.
"""

import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

import pandas as pd

from dgm.model.labels import is_public

HIDDEN = "…"
ROW_TABLES = ("rows",)  # these have a line for some or all of the data's rows
_QUOTES_CELLS = re.compile(r"""Rows such as |Read ['"]|Kept apart labels """)
_QUOTED = r"""(?P<quote>['"])(?P<text>(?:\\.|(?!(?P=quote)).)*)(?P=quote)"""
_BINARY = "The value that counts as 1 is "
_LABEL = rf"{_QUOTED}|(?P<number>[^\s'\"()]+)"
_EXACT_CUTS = re.compile(r"cut above [^;]*")


def shared_notes(notes: Iterable[str], common: Container[str]) -> list[str]:
    """Of the cells that notes quote, only the labels that several rows have stay."""

    def hide(found: re.Match[str]) -> str:
        return found[0] if is_public(found["text"] if found["quote"] else found[0], common) else f"'{HIDDEN}'"

    def hide_pair(found: re.Match[str]) -> str:
        """A binary column's two labels stand on either side of '(not '. All else is names of columns."""
        note, (start, end) = found.string, found.span()
        return hide(found) if note.startswith(" (not ", end) or note.endswith("(not ", 0, start) else found[0]

    def shared(note: str) -> str:
        if note.startswith(_BINARY):
            return re.sub(_LABEL, hide_pair, note)
        return re.sub(_QUOTED, hide, note) if _QUOTES_CELLS.match(note) else note

    return list(map(shared, notes))


def shared_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    shared = {name: table for name, table in tables.items() if name not in ROW_TABLES}
    if (table := shared.get("preparation")) is not None:
        treatments = [_EXACT_CUTS.sub("cut into levels", text) for text in table["treatment"]]
        shared["preparation"] = table.assign(treatment=treatments)
    return shared


def shared_settings(settings: dict[str, Any], common: Container[str]) -> dict[str, Any]:
    """--levels lists labels. With --transpose, --drop may name observations."""
    options = dict(settings.get("options", {}))
    if options.get("transpose") and options.get("drop"):
        options["drop"] = [HIDDEN]
    if orders := options.get("levels"):
        options["levels"] = [
            ",".join(label if is_public(label.strip(), common) else HIDDEN for label in order.split(","))
            for order in orders
        ]
    return settings | {"options": options}
