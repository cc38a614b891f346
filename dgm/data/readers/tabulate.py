"""From a sheet to a table: choose its columns, type them, and set aside those that describe its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dgm.data.names import named, require_distinct, select
from dgm.data.options import ReadOptions, refuse_unused
from dgm.data.readers.annotations import annotations_of
from dgm.data.readers.covariance import read_covariance, refuse_symmetric
from dgm.data.readers.kinds import Typing, decide
from dgm.data.readers.notes import missing_notes, table_notes, typing_notes
from dgm.data.readers.samples import join
from dgm.data.readers.sentinels import find_sentinels
from dgm.data.readers.sheet import Declared, Sheet
from dgm.data.readers.survey import Survey, recode, survey
from dgm.data.readers.transposition import transposed
from dgm.data.readers.variability import least_variable, narrowed
from dgm.data.readers.vocabulary import LARGEST
from dgm.data.spool import HELD_CELLS
from dgm.data.table import Lazy, Table, side_by_side
from dgm.errors import InputError, listing

MIN_ROWS = 4
# The columns that the user named for each role: "subject", "time", "groups" or "covariates".
Roles = Mapping[str, Sequence[str]]


def _require_enough(origin: str, n: int, p: int, notes: Sequence[str] = ()) -> None:
    if n < MIN_ROWS:
        raise InputError(f"{origin} has too few rows of data: {n}, and at least {MIN_ROWS} are needed.")
    if p < 2:
        raise InputError(
            " ".join([f"{origin} has too few usable columns: {p}, and a graph needs two.", *notes])
        )


def _needed(sheet: Sheet, roles: Roles) -> set[int]:
    return named([entry for entries in roles.values() for entry in entries], sheet.names)


def _typed(
    sheet: Sheet, chosen: list[int], options: ReadOptions, roles: Roles, *, strict: bool
) -> tuple[Survey, Typing]:
    sheet.declared |= dict.fromkeys(named(roles.get("subject", ()), sheet.names), Declared("identifiers"))
    found = survey(sheet)
    if not options.as_is:
        exempt = named(options.categorical, sheet.names).union(sheet.declared)
        kept = sheet.vocabulary.numbers(options.not_missing)
        sheet.sentinels = find_sentinels(sheet, found, [j for j in chosen if j not in exempt], kept)
        found = survey(sheet) if sheet.sentinels else found
    # Groups keep their names, even where those look like identifiers.
    groups = [sheet.names[j] for j in named(roles.get("groups", ()), sheet.names) if j not in sheet.declared]
    options = replace(options, columns=(*options.columns, *groups))
    return found, decide(sheet, found, chosen, options, _needed(sheet, roles), strict)


def _encoded(sheet: Sheet, found: Survey, typing: Typing) -> Table:
    """The cells are the sheet's own if nothing changes, and in memory unless they are many."""
    sources = np.array(list(typing.columns), np.int64)
    maps = [sorted(typing.codes[j].items()) if j in typing.codes else () for j in typing.columns]
    pairs = np.array([pair for pairs in maps for pair in pairs]).reshape(-1, 2)
    tokens, values = np.array(pairs.T, order="C")
    starts = np.cumsum([0, *map(len, maps)])
    unchanged = len(sources) == len(sheet.names) and not found.words.any() and (tokens == values).all()

    def read(rows: slice) -> np.ndarray:
        block = sheet.read(rows)
        if unchanged:
            return block
        recode(block, sources, starts, tokens, values, recoded := np.empty((len(block), len(sources))))
        return recoded

    if isinstance(sheet.cells, np.ndarray) and sheet.cells.size <= HELD_CELLS:
        cells: np.ndarray | Lazy = read(slice(None))
    else:
        parts = Lazy(
            (sheet.n, len(sources)), lambda rows: np.vstack([read(part) for part in sheet.split(rows)])
        )
        cells = parts if sheet.n * len(sources) > HELD_CELLS else parts[:, :]
    columns = (
        replace(column, label=sheet.labels[column.name]) if column.name in sheet.labels else column
        for column in typing.columns.values()
    )
    return Table(cells, tuple(columns))


def _without_empty_rows(table: Table) -> Table:
    kept = np.flatnonzero(np.concatenate([(block == block).any(axis=1) for _, block in table.batches()]))
    if len(kept) == table.n:
        return table

    def read(rows: slice) -> np.ndarray:
        some = kept[rows]
        return table.read(slice(some[0], some[-1] + 1))[some - some[0]]

    cells = Lazy((len(kept), table.p), read) if isinstance(table.values, Lazy) else table.values[kept]
    about = table.annotations and Table(table.annotations.read()[kept], table.annotations.columns)
    notes = (*table.notes, f"Left out the rows with no values, {table.n - len(kept):,} in all.")
    return Table(cells, table.columns, notes=notes, annotations=about)


def _annotations(sheet: Sheet, options: ReadOptions, roles: Roles) -> tuple[Table | None, Typing]:
    """Every column of a sheet that describes the rows, such as a sample sheet."""
    found, typing = _typed(sheet, list(range(len(sheet.names))), options, roles, strict=False)
    about = annotations_of(sheet, typing.left_out, _needed(sheet, roles), options.date_order)
    sheet.notes += missing_notes(sheet, typing)
    if typing.unreadable:
        sheet.notes.append(
            f"Could not read {listing(typing.unreadable)}, among the columns that describe the rows."
        )
    return side_by_side(_encoded(sheet, found, typing) if typing.columns else None, about), typing


def _observations(
    sheet: Sheet, chosen: list[int], beside: list[Sheet], options: ReadOptions, roles: Roles
) -> Table:
    _require_enough(sheet.origin, sheet.n, len(chosen))
    if (count := options.most_variable) and sheet.is_sparse:
        besides = _needed(sheet, roles).intersection(chosen)
        if len(among := [j for j in chosen if j not in besides]) > count:
            sheet = narrowed(sheet, among, count, besides).held()
            chosen = list(range(len(sheet.names)))
    found, typing = _typed(sheet, chosen, options, roles, strict=True)
    needed = _needed(sheet, roles)
    if count:  # categories of words have no variance, and stay
        worded = {j for j in typing.codes if max(typing.codes[j]) >= LARGEST}
        for j in least_variable(sheet, sorted(typing.columns.keys() - needed - worded), count):
            del typing.columns[j]

    annotations = annotations_of(sheet, typing.left_out, needed, options.date_order)
    for other in beside:
        more, its_typing = _annotations(other, options, roles)
        annotations = side_by_side(annotations, more)
        typing.used_orders |= its_typing.used_orders
        sheet.notes += other.notes
    if unused := [order for order in options.levels if order not in typing.used_orders]:
        raise InputError(f"--levels {unused[0]!r} does not cover the labels of any column. List all of them.")
    notes = typing_notes(sheet, typing, options.transpose, needed)
    _require_enough(sheet.origin, sheet.n, len(typing.columns), notes)

    table = _encoded(sheet, found, typing)
    table.notes, table.annotations = tuple(notes), side_by_side(annotations, sheet.annotations)
    missing, words = found.missing[list(typing.columns)], found.words[list(typing.columns)]
    return (
        _without_empty_rows(table)
        if (missing + words).all() and (missing.any() or typing.placeholders)
        else table
    )


def tabulate(
    sheet: Sheet, options: ReadOptions, roles: Roles, samples: Sheet | None, labels: Mapping[str, str]
) -> Table:
    """`samples` is the sample sheet, and `labels` are the user's for the variables."""
    if options.transpose or sheet.variables_in_rows:
        sheet, drop = transposed(sheet, options)
        options = replace(options, drop=drop, transpose=True)
    if not (sheet.is_sparse and options.most_variable):
        sheet = sheet.held()
    names = sheet.names
    if labels and labels.keys().isdisjoint(names):
        raise InputError(f"--labels has {listing(labels, 3)}, and none of the columns: {listing(names, 3)}.")
    sheet.labels |= labels
    beside = [other for other in (samples and join(sheet, samples), sheet.about_rows) if other]
    known = names + [name for other in beside for name in other.names]
    select(options.continuous, known, "--continuous")
    select(options.categorical, known, "--categorical")
    listed = select(options.columns, names, "--columns") if options.columns else set(range(len(names)))
    chosen = sorted((listed | _needed(sheet, roles)) - select(options.drop, names, "--drop"))
    require_distinct([names[j] for j in chosen if names[j]], sheet.origin)

    if count := options.covariance or sheet.covariance_of:
        of_rows = ("continuous", "categorical", "levels", "missing", "sample_sheet", "most_variable")
        refuse_unused(options, of_rows, "with --covariance")
        table = replace(read_covariance(sheet, chosen, count), notes=tuple(sheet.notes))
    else:
        refuse_symmetric(sheet)
        table = _observations(sheet, chosen, beside, options, roles)
    _require_enough(sheet.origin, table.n, table.p, table.notes)
    table.notes = (*table_notes(table), *table.notes)
    return table
