"""Which rows share a subject, and their order in time, where the user has not said."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dgm.data.table import Table
from dgm.model.dataset import Dataset
from dgm.model.roles import nested, subject_numbers, without
from dgm.model.rows import Rows
from dgm.prepare.context import Context
from dgm.prepare.glimpse import cells_at, numbers_at
from dgm.prepare.rows.repeats import count_replicates_once, only_rows
from dgm.prepare.rows.resemblance import are_repeated_measures, are_serial, change_together, numbered_within
from dgm.prepare.rows.subjects import describe_subjects

_SUBJECT = re.compile(
    r"p?id|(subj(ect)?|patient|participant|respondent|person|individual|donor|user|animal|mouse|rat)"
    r"([\W_]*(id|no|nr|number|code))?",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"t|time([\W_]?(point|step|s|ms|min|h))?|visit|wave|session|frame"
    r"|(second|minute|hour|day|week|month|year)s?",
    re.IGNORECASE,
)
_IDENTIFYING = ("identifiers", "row names", "many categories")  # what the reader took a column for
_BIRTH = re.compile(r"dob|birth|born", re.IGNORECASE)
REPEATED = 0.25  # the share of rows that must be later visits, for a graph within subjects
NEAR, FAR = 0.04, 0.3  # how much of a dated series is looked back over


def _named(table: Table, pattern: re.Pattern[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The variables with such a name. A binary one, such as 'patient' or 'day', says something else."""
    names = table.names.tolist()
    for name in filter(pattern.fullmatch, names):
        if table.kinds[column := names.index(name)] != "binary" and table.p > 2:
            yield name, numbers_at(table, np.arange(table.n), np.array([column]))[:, 0]


def _annotations(table: Table) -> Iterator[tuple[str, str, np.ndarray]]:
    if about := table.annotations:
        yield from (
            (c.name, c.content, cells) for c, cells in zip(about.columns, about.read().T, strict=True)
        )


def _subject(dataset: Dataset, series: bool) -> tuple[str, str | None, np.ndarray] | None:
    """The identifier with the most subjects, among those whose rows resemble each other, and its site.

    If the rows are known to be `series`, one that is named like a subject need only repeat.
    """
    candidates = [*_named(dataset.nodes, _SUBJECT)] + [
        (name, cells)
        for name, content, cells in _annotations(dataset.nodes)
        if content in _IDENTIFYING or _SUBJECT.fullmatch(name) or (content and name.lower().endswith("id"))
    ]
    numbered = sorted(
        ((name, subject_numbers(cells)) for name, cells in candidates), key=lambda c: -c[1].max()
    )
    for name, subject in numbered:
        named = series and _SUBJECT.fullmatch(name) and subject.max() < (1 - REPEATED) * len(subject) - 1
        if not 0 < subject.max() < len(subject) - 1:
            continue
        if not series and (site := numbered_within(dataset, subject)) is not None:
            level = cells_at(dataset.nodes, np.arange(len(subject)), np.array([site]))[:, 0]
            return name, dataset.nodes.names[site], nested(subject, level)
        if named or are_repeated_measures(dataset, subject):
            return name, None, subject
    return None


def _time(dataset: Dataset, series: bool) -> tuple[str | None, np.ndarray] | None:
    """A date, a column named like a time or else the order of the rows, if the rows are a series in it.

    If they are known to be `series`, it is enough that the table is sorted by it.
    """
    n, subject = dataset.nodes.n, dataset.rows.subject

    def steps(time: np.ndarray, rows: Rows) -> np.ndarray:
        order, visit = rows.sequence(n)
        return np.diff(time[order])[visit[1:] > 0]

    def is_sorted(time: np.ndarray) -> bool:
        moves = steps(time, Rows(subject))
        return bool((moves >= 0).all() or (moves <= 0).all())

    for name, content, cells in _annotations(dataset.nodes):
        known = np.flatnonzero(cells == cells)
        if content == "dates" and len(known) > 0.9 * n and not _BIRTH.search(name):
            time = np.interp(np.arange(n), known, cells[known])
            rows, moves = Rows(subject, time), steps(time, Rows(subject))
            # A table that is kept in order of date is meant as a series, so slow trends count too.
            reach = FAR if is_sorted(time) else NEAR
            if moves.any() and series and is_sorted(time):
                return name, time
            if moves.any() and (are_serial(dataset, rows, reach) or change_together(dataset, rows)):
                return name, time
    for name, time in _named(dataset.nodes, _TIME):
        rows = Rows(subject, time)
        distinct = np.isfinite(time).all() and (steps(time, rows) > 0).mean() > 0.9
        if distinct and ((series and is_sorted(time)) or are_serial(dataset, rows, guessed=True)):
            return name, time
    if are_serial(dataset, Rows(subject), guessed=True) or change_together(dataset, Rows(subject)):
        order, visit = Rows(subject).sequence(n)
        return None, visit[np.argsort(order)].astype(float)
    return None


def _with(dataset: Dataset, name: str | None, rows: Rows) -> Dataset:
    """A column that tells of the rows is no node."""
    return replace(dataset, nodes=without(dataset.nodes, [name]), rows=rows)


def _recognise_subjects(context: Context, dataset: Dataset, series: bool) -> Dataset:
    if not (found := _subject(dataset, series)):
        return dataset
    (name, site, subject), n, account = found, dataset.nodes.n, context.account
    if not (context.mends or series):
        account.misfits.append(
            f"Rows with the same {name!r} are alike, but were treated as independent. If they are repeated "
            "measures, name that column in --subject."
        )
        return dataset
    if (later := n - subject.max() - 1) >= REPEATED * n:
        account.subject, account.site = name, site
        return _with(dataset, name, replace(dataset.rows, subject=subject))
    account.notes.append(
        f"Each subject ({name!r}) counts once, by its first row, since few have more: "
        f"{later:,} of the {n:,} rows are left out."
    )
    first = np.isin(np.arange(n), np.unique(subject, return_index=True)[1])
    return only_rows(context.job, _with(dataset, name, dataset.rows), first)


def _recognise_time(context: Context, dataset: Dataset, series: bool) -> Dataset:
    if not (found := _time(dataset, series)):
        return dataset
    name, time = found
    if context.mends or series:
        context.account.time = name
        return _with(dataset, name, replace(dataset.rows, time=time))
    by = f"in order of {name!r}" if name else "in the table's order"
    context.account.misfits.append(
        f"The rows are autocorrelated {by}, but were treated as independent. Use --lags to model what "
        "follows what, or --time to remove the autocorrelation."
    )
    return dataset


def recognise_rows(context: Context, dataset: Dataset) -> Dataset:
    options, account = context.options, context.account
    account.subject, account.time, series = options.subject, options.time, bool(options.lags)
    if options.automatic and dataset.rows.subject is None:
        dataset = _recognise_subjects(context, dataset, series)
    # Subjects that were seen and left in would pass for replicates, or for a series.
    if options.automatic and dataset.rows.time is None and not account.misfits:
        if not series and dataset.rows.subject is None:
            dataset = count_replicates_once(context, dataset)
        dataset = _recognise_time(context, dataset, series)
    if series and dataset.rows.time is None:
        dataset = replace(dataset, rows=replace(dataset.rows, time=np.arange(dataset.nodes.n, dtype=float)))
    return describe_subjects(context, dataset)
