"""A fit with --groups. Each group goes through the stages alone, so that only its graph can set it apart."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from dgm.data.subsets import take_rows
from dgm.data.table import Column, Table
from dgm.engine.job import Job
from dgm.errors import InputError, listing
from dgm.methods.nodewise.groups.comparison import Group, compare_groups
from dgm.methods.registry import Method
from dgm.model.dataset import Dataset
from dgm.model.estimate import Estimate, edge_table
from dgm.model.knowledge import Knowledge
from dgm.model.roles import one_column, subject_numbers, without
from dgm.pipeline.annotation import annotate, correction
from dgm.pipeline.checks import check_method, check_roles, knowledge_of_nodes
from dgm.pipeline.stages import Fitted, context_of, run_stages
from dgm.prepare.account import BETWEEN, COUNT, UNDETECTED, Account
from dgm.prepare.adjustment import as_continuous
from dgm.prepare.context import Context
from dgm.prepare.options import PrepareOptions
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import shared
from dgm.prepare.stacking import pool_groups

FEWEST_ROWS = 20
MOST_GROUPS = 30


@dataclass(frozen=True)
class _Preparing(Method):
    """Has the data prepared as for the method that it was made from, and learns nothing."""

    def fit(self, job: Job, options: Any) -> Estimate:
        return Estimate(edge_table(np.empty(0), np.empty(0)))


def _label(column: Column, value: float) -> str:
    if column.levels:
        return str(column.levels[int(value)])
    if column.content == "dates":
        return np.datetime_as_string(np.datetime64(round(value), "s"), "auto").item()
    return np.format_float_positional(value, trim="-")


def _check_sizes(sizes: dict[str, int], name: str) -> None:
    for label, size in sizes.items():
        if size < FEWEST_ROWS:
            raise InputError(
                f"The group {label!r} of {name!r} is too small to fit: it has {size} rows, "
                f"and needs {FEWEST_ROWS}. Merge it with another, or leave its rows out with --missing."
            )


def _rows_of_groups(table: Table, name: str) -> tuple[str, dict[str, np.ndarray]]:
    found = one_column(table, name, "--groups")
    (column,), cells = found.columns, found.read()[:, 0]
    values = np.unique(cells[~np.isnan(cells)])
    if not 2 <= len(values) <= MOST_GROUPS:
        raise InputError(
            f"--groups takes a column with 2 to {MOST_GROUPS} different values, and {column.name!r} has "
            f"{len(values):,}. To adjust for a column instead, use --covariates."
        )
    if column.content and column.kind == "nominal":
        raise InputError(
            f"{column.name!r} was read as {column.content}, whose text is not kept, so its groups would have "
            "no names. Give --groups a copy of that column or, for a store, import it with --categorical."
        )
    return column.name, {_label(column, value): np.flatnonzero(cells == value) for value in values}


def _check(job: Job, table: Table, name: str, preparation: PrepareOptions, method: Method) -> Table:
    """The nodes."""
    if not method.groups:
        raise InputError("--groups needs --method quasi-bayes.")
    if preparation.lags or job.knowledge.is_partial:
        raise InputError("--groups cannot be used with --lags, --regulators or --targets.")
    if name in (*preparation.covariates, preparation.subject, preparation.time):
        raise InputError(f"--groups already adjusts for {name!r}, which can have no other role besides.")
    nodes = check_roles(table, Knowledge(), preparation, method).nodes
    if len(nominal := nodes.names[nodes.kinds == "nominal"]):
        raise InputError(
            f"--groups cannot compare the edges of unordered categories: {listing(nominal)}. Adjust for them "
            "with --covariates, order their labels with --levels, or leave them out with --drop."
        )
    return nodes


def _some_rows(table: Table, rows: np.ndarray) -> Table:
    about = table.annotations and _some_rows(table.annotations, rows)
    return Table(take_rows(table, rows), table.columns, annotations=about)


def _measured_in_all(tables: dict[str, Table], nodes: np.ndarray, account: Account) -> dict[str, Table]:
    """A group that lacks a column would join its neighbours, and so seem to differ from the rest."""
    lacking = {
        name for table in tables.values() for name in table.names[table.cached(profile).shape.seen == 0]
    }.intersection(nodes)
    if not lacking:
        return tables
    if len(nodes) - len(lacking) < 2:
        raise InputError(f"Fewer than two columns are in every group: some lack {listing(sorted(lacking))}.")
    account.warnings.append(f"Left out, as some group has no value of them: {listing(sorted(lacking))}.")
    return {label: without(table, lacking) for label, table in tables.items()}


def _treated(fits: list[Fitted], treatment: str) -> list[set[str]]:
    return [{name for name, done in fit.account.treatments.items() if treatment in done} for fit in fits]


def _first_visits(table: Table, subject: str) -> Table:
    numbers = subject_numbers(one_column(table, subject, "--subject").read()[:, 0])
    return without(_some_rows(table, np.sort(np.unique(numbers, return_index=True)[1])), {subject})


def _prepare(
    context: Context, tables: dict[str, Table], name: str, method: Method, options: Any
) -> dict[str, Fitted]:
    """Each group alone, and again until they are treated alike. Else the treatment would set them apart."""
    job, preparing, ranked = context.job, _Preparing(**vars(method)), frozenset[str]()
    preparation = replace(context.options, remove_factors=0)
    for attempt in count():
        _check_sizes({label: table.n for label, table in tables.items()}, name)
        fits = []
        for number, (label, table) in enumerate(tables.items()):
            own = job.within(f"apart-{attempt}-{number}", knowledge=Knowledge(), part=job.part / len(tables))
            own = shared(own, Dataset.of(table), "rows")
            try:
                fits.append(run_stages(own, preparation, preparing, options, ranked=ranked))
            except InputError as error:
                raise InputError(f"In the group {label!r}: {error}") from None
        subjects = {fit.account.subject for fit in fits}
        kept = [set(fit.dataset.nodes.names) for fit in fits]
        scales, modelled = (
            [_treated(fits, scale) for scale in ("normal scores", "logarithm")],
            [_treated(fits, model) for model in (COUNT, UNDETECTED)],
        )
        if len(subjects) > 1:
            subject = min(filter(None, subjects))
            tables = {label: _first_visits(table, subject) for label, table in tables.items()}
            context.account.notes.append(
                f"Each subject ({subject!r}) counts once, by its first row, since only some groups have "
                "repeated measures."
            )
        elif lost := set.union(*kept) - set.intersection(*kept):
            tables = {label: without(table, lost) for label, table in tables.items()}
            context.account.notes.append(
                "Left out, as in some group they are computed from other columns or record the time: "
                f"{listing(sorted(lost))}."
            )
        elif any(any(own) and not all(own) for own in modelled):
            preparation = replace(preparation, transform="rank")
        elif disputed := set().union(*(set.union(*own) - set.intersection(*own) for own in scales)) - ranked:
            ranked |= disputed
        else:
            break
    return dict(zip(tables, fits, strict=True))


def _in_common(fits: list[Fitted], account: Account) -> list[Dataset]:
    """Binary columns are numbers in all the groups if they are in any."""
    parts = [fit.dataset for fit in fits]
    if all((part.nodes.kinds == parts[0].nodes.kinds).all() for part in parts):
        return parts
    numbers = [replace(part.table, columns=tuple(as_continuous(part.table, Account()))) for part in parts]
    account.notes.append(
        "Some groups need their binary columns treated as numbers, so all do. Their weights are partial "
        "correlations and not log odds ratios."
    )
    return list(map(Dataset.of, numbers))


def _merge(account: Account, accounts: dict[str, Account]) -> None:
    """What all the groups were told is said once."""
    for field in ("notes", "warnings", "misfits"):
        said = {
            label: [line for line in getattr(own, field) if not line.startswith(BETWEEN)]  # see below
            for label, own in accounts.items()
        }
        for line in dict.fromkeys(line for lines in said.values() for line in lines):
            some = [label for label, lines in said.items() if line in lines]
            getattr(account, field).append(
                line if len(some) == len(said) else f"In group {listing(some)}: {line}"
            )
    for own in accounts.values():
        account.treatments |= own.treatments
        account.restored += own.restored
    for field, complete in (("missing", 0.0), ("information", 1.0)):
        figures = [getattr(own, field) for own in accounts.values()]
        names = dict.fromkeys(name for some in figures for name in some)
        setattr(
            account, field, {name: np.mean([some.get(name, complete) for some in figures]) for name in names}
        )
    if between := sorted({name for own in accounts.values() for name in own.between}):
        account.warnings.append(
            f"With --groups, what is constant within subjects gets no edges: {listing(between)}."
        )


def check_groups(
    job: Job, preparation: PrepareOptions, method: Method, options: Any
) -> tuple[str, dict[str, np.ndarray], Table, Table]:
    """The groups' column, each group's rows, the table without that column, and its nodes."""
    if job.table.covariance_of:
        raise InputError("--groups needs the observations, and a covariance matrix has none.")
    name, rows = _rows_of_groups(job.table, str(preparation.groups))
    table = without(job.table, {name})
    nodes = _check(job, table, name, preparation, method)
    _check_sizes({label: len(own) for label, own in rows.items()}, name)
    check_method(job, Dataset.of(nodes), preparation, method, options)
    return name, rows, table, nodes


def run_groups(job: Job, preparation: PrepareOptions, method: Method, options: Any) -> Fitted:
    """The estimate's own edges are those of all the rows, given their group."""
    name, rows, table, nodes = check_groups(job, preparation, method, options)
    tables = {label: _some_rows(table, own) for label, own in rows.items()}

    context = context_of(job, preparation, method)
    account = context.account
    sizes = ", ".join(f"{label!r} ({len(own):,} rows)" for label, own in rows.items())
    account.notes.append(f"The groups of {name!r} are {sizes}. The main graph is of all their rows together.")
    if ungrouped := table.n - sum(map(len, rows.values())):
        account.notes.append(f"Left out the rows with no group, {ungrouped:,} in all.")
    fits = _prepare(context, _measured_in_all(tables, nodes.names, account), name, method, options)
    _merge(account, {label: fit.account for label, fit in fits.items()})
    whole, parts = pool_groups(context, _in_common(list(fits.values()), account))

    knowledge = knowledge_of_nodes(job.knowledge, job.table, whole.nodes)
    estimate = method.fit(
        replace(shared(job, whole, "pooled"), knowledge=knowledge, part=job.part / 2), options
    )
    groups = {
        label: Group(shared(job.within(f"group-{number}"), part, "rows"), correction(part.nodes, fit.account))
        for number, ((label, fit), part) in enumerate(zip(fits.items(), parts, strict=True))
    }
    estimate.groups, estimate.differences = compare_groups(groups, estimate.edges, knowledge)
    if knowledge:
        account.notes.append(knowledge.describe())
    annotate(estimate, whole.nodes, account, directed=False)
    return Fitted(estimate, whole, account)
