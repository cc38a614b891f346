"""Which columns are nodes of the graph, which are covariates, and which tell of the rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from dgm.data.names import select
from dgm.data.subsets import only_columns
from dgm.data.table import Table
from dgm.errors import InputError, listing
from dgm.model.dataset import Dataset
from dgm.model.rows import Rows
from dgm.model.terms import Terms, recorded

FEWEST_ROWS = 4  # that must be left to learn from


def named_columns(table: Table, entries: Sequence[str], flag: str) -> tuple[Table, list[int]]:
    """The columns and annotations that an option names, and the positions of those that are in the table.

    The cells are in memory. Identifiers get the levels 0, 1, 2..., so that they serve as any category does.
    """
    about = table.annotations.columns if table.annotations else ()
    columns = table.columns + about
    chosen = sorted(select(entries, [column.name for column in columns], flag))
    own = [j for j in chosen if j < table.p]
    cells = np.empty((table.n, len(chosen)))
    if own:
        cells[:, : len(own)] = only_columns(table, np.array(own)).read()
    if table.annotations:
        cells[:, len(own) :] = table.annotations.read()[:, [j - table.p for j in chosen[len(own) :]]]
    found = [columns[j] for j in chosen]
    for k, column in enumerate(found):
        if column.kind == "nominal" and not column.levels:
            known = ~np.isnan(cells[:, k])
            distinct, cells[known, k] = np.unique(cells[known, k], return_inverse=True)
            found[k] = replace(column, levels=tuple(range(len(distinct))))
    return Table(cells, tuple(found)), own


def subject_numbers(identifiers: np.ndarray) -> np.ndarray:
    """0, 1, 2... A row whose identifier is missing is a subject of its own."""
    return np.unique(identifiers, return_inverse=True, equal_nan=False)[1]


def nested(subject: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The numbers of subjects who are the same only within a level of a category."""
    return subject_numbers(subject + (subject.max() + 1) * np.nan_to_num(level, nan=-1))


def one_column(table: Table, name: str, flag: str) -> Table:
    found = named_columns(table, [name], flag)[0]
    if found.p != 1:
        raise InputError(f"{flag} takes one column, and {name!r} names {listing(found.names)}.")
    return found


def _subjects(found: Table) -> np.ndarray:
    subject = subject_numbers(found.read()[:, 0])
    if (later := found.n - subject.max() - 1) < FEWEST_ROWS:
        raise InputError(
            f"--subject {found.names[0]!r} leaves nothing to learn from: only {later} of the {found.n:,} "
            "rows repeat an earlier row's subject. Leave the option out, or name the column that does repeat."
        )
    return subject


def _times(found: Table, subject: np.ndarray | None) -> np.ndarray:
    time, name = recorded(found.read(), found.columns)[:, 0], found.names[0]
    if found.kinds[0] == "nominal":
        raise InputError(
            f"--time {name!r} holds labels with no order. Write dates or numbers, or order them by --levels."
        )
    if missing := np.count_nonzero(np.isnan(time)):
        raise InputError(
            f"--time {name!r} is missing in {missing:,} of the rows. Fill it in, or remove them."
        )
    order, visit = Rows(subject, time).sequence(found.n)
    if np.count_nonzero(np.diff(time[order])[visit[1:] > 0]) < FEWEST_ROWS:
        where = "" if subject is None else " within a subject"
        raise InputError(f"--time {name!r} leaves nothing to learn from: it hardly ever changes{where}.")
    return time


def _covariates(found: Table) -> Terms:
    terms = Terms(found.read(), found.columns)
    width = sum(  # a group's rows may have only some of the levels
        len(np.unique(cells[cells >= 0])) - 1 if len(column.levels) > 2 else 1
        for cells, column in zip(terms.cells.T, terms.columns, strict=True)
    )
    if found.n - width < FEWEST_ROWS:
        raise InputError(f"The covariates take {width:,} parameters, too many for {found.n:,} rows.")
    return terms


def without(table: Table, names: Collection[str | None]) -> Table:
    """The table less these columns and annotations."""

    def rest(table: Table) -> Table:
        kept = [j for j, name in enumerate(table.names.tolist()) if name not in names]
        return table if len(kept) == table.p else only_columns(table, np.array(kept, np.intp))

    about = table.annotations and rest(table.annotations)
    return replace(rest(table), annotations=about if about and about.p else None)


def assign_roles(
    table: Table, covariates: Sequence[str], subject: str | None = None, time: str | None = None
) -> Dataset:
    """The columns are given as the user named them."""
    dataset, taken = Dataset.of(table), []
    if covariates:
        dataset = replace(
            dataset, covariates=_covariates(named_columns(table, covariates, "--covariates")[0])
        )
        taken += dataset.covariates.names
    if subject is not None:
        found = one_column(table, subject, "--subject")
        dataset, taken = replace(dataset, rows=Rows(_subjects(found))), [*taken, *found.names]
    if time is not None:
        found, subjects = one_column(table, time, "--time"), dataset.rows.subject
        dataset, taken = (
            replace(dataset, rows=Rows(subjects, _times(found, subjects))),
            [*taken, *found.names],
        )
    if not taken:
        return dataset
    if table.p - np.isin(table.names, taken).sum() < 2:
        raise InputError(f"Setting {listing(taken)} aside leaves fewer than two columns for the graph.")
    return replace(dataset, nodes=without(table, set(taken)))
