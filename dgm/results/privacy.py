"""The parts of a result that a page for other people may show: no row's label, and no row's measurement.

Stores and runs of dgm 0.1 hold both, in their notes and cut points.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from dgm.data.table import Column

HIDDEN = "…"
ROW_TABLES = ("rows",)  # these have a line for some or all of the data's rows
_QUOTES_CELLS = re.compile(r"""Rows such as |Read ['"]|Kept apart labels """)
_QUOTED = re.compile(r"""(['"])((?:\\.|(?!\1).)*)\1""")
_EXACT_CUTS = re.compile(r"cut above [^;]*")


def shared_notes(notes: Iterable[str], columns: Iterable[Column]) -> list[str]:
    """Of the cells that notes quote, only the categories of the graph's variables stay."""
    levels = {str(level).casefold() for column in columns for level in column.levels}

    def hide(quoted: re.Match[str]) -> str:
        return quoted[0] if quoted[2].casefold() in levels else f"'{HIDDEN}'"

    return [_QUOTED.sub(hide, note) if _QUOTES_CELLS.match(note) else note for note in notes]


def shared_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    shared = {name: table for name, table in tables.items() if name not in ROW_TABLES}
    if (table := shared.get("preparation")) is not None:
        treatments = [_EXACT_CUTS.sub("cut into levels", text) for text in table["treatment"]]
        shared["preparation"] = table.assign(treatment=treatments)
    return shared


def shared_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """With --transpose, --drop may name observations."""
    options = settings.get("options", {})
    if options.get("transpose") and options.get("drop"):
        return settings | {"options": options | {"drop": [HIDDEN]}}
    return settings
