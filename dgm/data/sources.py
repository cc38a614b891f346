"""Turn whatever the user passed as data into a checked, typed table, and say how it was read."""

import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dgm.data.names import find, require_distinct, select
from dgm.data.options import ReadOptions
from dgm.data.readers.annotations import annotations_of
from dgm.data.readers.covariance import read_covariance, refuse_symmetric
from dgm.data.readers.files import from_file, from_store
from dgm.data.readers.kinds import Roles, Typing, decide
from dgm.data.readers.objects import from_object
from dgm.data.readers.sheet import Sheet
from dgm.data.readers.survey import Survey, recode, survey
from dgm.data.spool import HELD_CELLS
from dgm.data.store import is_store, open_store, require_free, write_store
from dgm.data.table import Lazy, Table, side_by_side
from dgm.errors import InputError, listing, log
from dgm.options import flag, parse, specs

MIN_ROWS = 4


def _require_enough(origin: str, n: int, p: int, notes: list[str]) -> None:
    if n < MIN_ROWS:
        raise InputError(f"{origin} has too few rows of data: {n}, and at least {MIN_ROWS} are needed.")
    if p < 2:
        raise InputError(
            " ".join([f"{origin} has too few usable columns: {p}, and a graph needs two.", *notes])
        )


def _encode(sheet: Sheet, found: Survey, typing: Typing) -> tuple[Any, np.ndarray | slice]:
    """The table's cells, in memory unless they are many, and the sheet's rows that they come from."""
    sources = np.array(list(typing.columns), np.int64)
    maps = [sorted(typing.codes.get(j, {}).items()) for j in typing.columns] if typing.codes else []
    pairs = np.array([pair for pairs in maps for pair in pairs]).reshape(-1, 2)
    tokens, values = np.array(pairs.T, order="C")
    starts = np.cumsum([0, *map(len, maps)]) if maps else np.zeros(len(sources) + 1, np.int64)
    unchanged = len(sources) == len(sheet.names) and not found.words.any() and (tokens == values).all()

    def read(rows: slice) -> np.ndarray:
        return sheet.read(rows) if unchanged else recode(sheet.read(rows), sources, starts, tokens, values)

    cells = whole = Lazy((sheet.n, len(sources)), read)
    kept: Any = slice(None)
    if (found.gaps + found.words)[sources].all() and found.gaps[sources].any():
        parts = Table(whole, tuple(typing.columns.values())).batches()
        kept = np.flatnonzero(np.concatenate([(block == block).any(axis=1) for _, block in parts]))
        if len(kept) < sheet.n:
            sheet.notes.append(f"Left out the rows with no values, {sheet.n - len(kept):,} in all.")

            def read_kept(rows: slice) -> np.ndarray:
                some = kept[rows]
                return whole[some[0] : some[-1] + 1, :][some - some[0]]

            cells = Lazy((len(kept), len(sources)), read_kept)
    if sheet.n * len(sources) > HELD_CELLS:
        return cells, kept
    return read(slice(None)) if cells is whole else cells[:, :], kept


def _typing_notes(sheet: Sheet, typing: Typing, transposed: bool) -> list[str]:
    left_out = defaultdict(list)
    for j, reason in typing.left_out.items():
        left_out[reason].append(sheet.title(j))
    notes = [f"Left out, as {reason}: {listing(names)}." for reason, names in left_out.items()]
    if set(left_out) - {"empty", "row names"}:
        notes[-1] += " To keep a column, name it in --continuous or --categorical."
    if typing.row_name and not transposed:
        notes.append(
            f"Rows such as {typing.row_name[:40]!r} are observations. If they are the variables, "
            "use --transpose."
        )
    if typing.merged:
        pairs = [f"{word!r} as {usual!r}" for word, usual in typing.merged.items()]
        notes.append(f"Read {', '.join(pairs[:8])}{' and so on' * (len(pairs) > 8)}.")
    if typing.apart:
        notes.append(f"Kept apart labels that differ only in case: {listing(sorted(typing.apart))}.")
    return notes


def _summary(table: Table) -> list[str]:
    if table.covariance_of:
        return [f"Read the covariance matrix of {table.p:,} variables, from {table.n:,} observations."]
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(c.kind for c in table.columns).items())
    notes = [f"Read {table.n:,} rows and {table.p:,} variables: {kinds}."]
    ones: dict[Any, list[str]] = {}
    for column in table.columns:
        if column.kind == "binary":
            ones.setdefault(column.levels, []).append(column.name)
    if ones:
        shown = [f"{one!r} (not {zero!r}) in {listing(names, 3)}" for (zero, one), names in ones.items()]
        notes.append(
            f"The value that counts as 1 is {'; '.join(shown[:8])}{'; and so on' * (len(ones) > 8)}."
        )
    if counted := [c.name for c in table.columns if c.kind == "ordinal" and not isinstance(c.levels[0], str)]:
        notes.append(
            f"Few whole numbers, so ordered categories: {listing(counted)}. --continuous overrides this."
        )
    return notes


def _refuse_unused(options: ReadOptions, names: tuple[str, ...], why: str) -> None:
    if given := [flag(name) for name in names if getattr(options, name) != getattr(ReadOptions(), name)]:
        raise InputError(f"{', '.join(given)} cannot be used {why}.")


def _typed(sheet: Sheet, options: ReadOptions, roles: Roles) -> Table:
    if options.transpose:
        sheet, drop = sheet.transposed(options.drop)
        options = replace(options, drop=drop)
    sheet, origin, names = sheet.held(), sheet.origin, sheet.names
    named = select(options.columns, names, "--columns") if options.columns else set(range(len(names)))
    named.update(*find([entry for entries in roles.values() for entry in entries], names).values())
    chosen = sorted(named - select(options.drop, names, "--drop"))
    require_distinct([names[j] for j in chosen if names[j]], origin)
    if options.covariance:
        _refuse_unused(options, ("continuous", "categorical", "levels", "missing"), "with --covariance")
        table, notes = read_covariance(sheet, chosen, options.covariance), []
    else:
        refuse_symmetric(sheet)
        _require_enough(origin, sheet.n, len(chosen), [])
        found = survey(sheet)
        typing = decide(sheet, found, chosen, options, roles)
        notes = _typing_notes(sheet, typing, options.transpose)
        _require_enough(origin, sheet.n, len(typing.columns), notes)
        cells, kept = _encode(sheet, found, typing)
        about = annotations_of(sheet, typing.left_out, typing.needed, options.date_order)
        about = side_by_side(about, sheet.annotations)
        table = Table(cells, tuple(typing.columns.values()))
        table.annotations = about and Table(about.values[kept], about.columns)
    _require_enough(origin, table.n, table.p, notes)
    table.notes = (*_summary(table), *sheet.notes, *notes)
    return table


def _from_store(table: Table, options: ReadOptions, roles: Roles) -> Table:
    """A stored table, with its columns chosen or retyped if the options say so."""
    options = replace(options, covariance=options.covariance or table.covariance_of)
    if options == ReadOptions(covariance=table.covariance_of, as_is=options.as_is):
        return table
    of_files = ("header", "sheet", "decimal", "date_order", "encoding")
    _refuse_unused(options, of_files, "with a store, only in `dgm import`")
    return _typed(replace(from_store(table, options), annotations=table.annotations), options, roles)


def open_table(
    data: Any, options: ReadOptions, store: Path | None = None, roles: Roles | None = None
) -> Table:
    """Read `data`. Given `store`, the table returned is on disk: there, unless `data` is a store.

    A column that `roles` names ends up in the table or among its annotations, whatever it holds.
    """
    roles = roles or {}
    if store:
        require_free(store)
        store.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(data, str | os.PathLike):
        _refuse_unused(options, ("header", "sheet", "encoding"), "with data that is not in a file")
        table = _typed(from_object(data, options), options, roles)
    elif is_store(path := Path(data).expanduser()):
        table = _from_store(open_store(path), options, roles)
    else:
        table = _typed(from_file(path, options, store and store.parent), options, roles)
    for note in table.notes:
        log.info(note)
    return write_store(table, store) if store and not table.path else table


def import_data(data: Any, store: str | os.PathLike[str], **options: Any) -> None:
    """Check and type `data` once, and write it to a chunked store for many fits.

    The options are those of `dgm import`, with underscores.
    """
    if unknown := [flag(name) for name in options if name not in specs(ReadOptions)]:
        raise InputError(f"Importing does not take {', '.join(unknown)}.")
    path = Path(store).expanduser()
    table = open_table(data, parse(ReadOptions, options), path)
    if table.path != path.absolute():
        write_store(table, path)
    log.info(f"Wrote {path}.")
