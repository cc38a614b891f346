"""How a table was read, in words. Reports show these, so they never name a row."""

from collections import Counter, defaultdict
from collections.abc import Container
from typing import Any

import numpy as np

from dgm.data.readers.kinds import Typing
from dgm.data.readers.sheet import Sheet
from dgm.data.readers.vocabulary import WORD
from dgm.data.table import Table
from dgm.errors import listing


def _first(phrases: list[str], between: str) -> str:
    return between.join(phrases if len(phrases) <= 8 else [*phrases[:8], "and so on"])


def table_notes(table: Table) -> list[str]:
    if table.covariance_of:
        return [f"Read the covariance matrix of {table.p:,} variables, from {table.n:,} observations."]
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(c.kind for c in table.columns).items())
    notes = [f"Read {table.n:,} rows and {table.p:,} variables: {kinds}."]
    ones: dict[Any, list[str]] = defaultdict(list)
    for column in table.columns:
        if column.kind == "binary":
            ones[column.levels].append(column.name)
    if ones:
        shown = [f"{one!r} (not {zero!r}) in {listing(names, 3)}" for (zero, one), names in ones.items()]
        notes.append(f"The value that counts as 1 is {_first(shown, '; ')}.")
    if unseen := [column.name for column in table.columns if column.declared_levels]:
        notes.append(
            f"Some declared categories of {listing(unseen)} occur in no row. A Bayesian network still has "
            "them as states."
        )
    return notes


def missing_notes(sheet: Sheet, typing: Typing) -> list[str]:
    notes = []
    if sheet.sentinels:
        codes = ", ".join(f"{x:.9g}" for x in np.unique(np.hstack([*sheet.sentinels.values()]).round(3)))
        notes.append(
            f"Read {codes} as missing in {listing(map(sheet.title, sheet.sentinels))}, whose other values "
            "are far from that. --not-missing keeps a value."
        )
    if typing.placeholders:
        notes.append(f"Read {listing(sorted(typing.placeholders))} as missing.")
    return notes


def typing_notes(sheet: Sheet, typing: Typing, transposed: bool, needed: Container[int]) -> list[str]:
    """The `needed` columns have a role, such as the subject's, and so were not left out."""
    notes = []
    ordinal = [j for j, column in typing.columns.items() if column.kind == "ordinal"]
    if counted := [sheet.names[j] for j in ordinal if max(typing.codes[j]) < WORD]:
        notes.append(
            f"Ordinal, since they hold only a few distinct whole numbers: {listing(counted)}. Name any codes "
            "with no order in --categorical, and any measurements in --continuous."
        )
    notes += sheet.notes
    left_out = defaultdict(list)
    for j, reason in typing.left_out.items():
        if j not in needed or reason == "empty":
            left_out[reason].append(sheet.title(j))
    notes += [f"Left out, as {reason}: {listing(names)}." for reason, names in left_out.items()]
    if set(left_out) - {"empty", "row names"}:
        notes[-1] += " To keep a column, name it in --continuous or --categorical."
    if typing.has_named_rows and not transposed:
        notes.append(
            "Each named row was read as an observation. If the rows are the variables, such as genes, use "
            "--transpose."
        )
    notes += missing_notes(sheet, typing)
    if typing.merged:
        notes.append(f"Read {_first([f'{a!r} as {b!r}' for a, b in typing.merged.items()], ', ')}.")
    if typing.apart:
        notes.append(f"Kept apart labels that differ only in case: {listing(sorted(typing.apart))}.")
    return notes
