"""Repeated measures have two graphs: one within subjects, and one among the subjects' means.

The result is the first. A column that never changes within a subject has no part in it, so that column's
edges come from the second.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from dgm.data.subsets import only_columns
from dgm.data.table import Column, Table
from dgm.errors import InputError, listing
from dgm.model.dataset import Dataset
from dgm.model.roles import named_columns, nested, subject_numbers
from dgm.model.rows import Rows
from dgm.model.terms import Terms, recorded
from dgm.prepare.account import BETWEEN, Account
from dgm.prepare.context import Context
from dgm.prepare.glimpse import cells_at
from dgm.prepare.rewriting import rewrite

GLIMPSED = 40  # visits, which show most columns to change
SLIPS = 0.01  # the share of subjects in which a constant column may change all the same
FEWEST_SUBJECTS = 8  # to judge anything between them
FEW_SUBJECTS, MANY_VISITS = 50, 20  # with these, a model that is not linear can afford an intercept for each


def _ranges(table: Table, subject: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's lowest and highest value in each column, or NaN."""
    low, high = np.full((2, subject.max() + 1, table.p), np.nan)
    for rows, block in table.batches():
        order = np.argsort(subject[rows], kind="stable")
        present, starts = np.unique(subject[rows][order], return_index=True)
        low[present] = np.fmin(low[present], np.fmin.reduceat(block[order], starts))
        high[present] = np.fmax(high[present], np.fmax.reduceat(block[order], starts))
    return low, high


def _constant_within(table: Table, subject: np.ndarray) -> np.ndarray:
    """A mask of the columns that differ between subjects, and not within them."""
    order, visit = Rows(subject).sequence(table.n)
    later, constant = np.flatnonzero(visit)[:GLIMPSED], np.zeros(table.p, bool)
    cells = cells_at(table, np.append(order[later], order[later - 1]), np.arange(table.p))
    steady = np.flatnonzero((np.abs(cells[: len(later)] - cells[len(later) :]) > 0).mean(axis=0) < 0.5)
    if len(steady):
        low, high = _ranges(only_columns(table, steady), subject)
        slips = SLIPS * np.count_nonzero(visit == 1)
        constant[steady] = (np.fmax.reduce(low) > np.fmin.reduce(low)) & ((high > low).sum(axis=0) <= slips)
    return constant


def subject_intercepts(subject: np.ndarray, name: str) -> Terms | None:
    """A covariate with a level for each subject, if they are few enough."""
    if len(np.unique(subject)) > min(FEW_SUBJECTS, len(subject) / MANY_VISITS):
        return None
    return Terms(subject[:, None].astype(float), (Column(name, "nominal", tuple(range(subject.max() + 1))),))


def describe_subjects(context: Context, dataset: Dataset) -> Dataset:
    """Say what the subjects are, and set aside the columns that are constant within them."""
    table, subject, account = dataset.nodes, dataset.rows.subject, context.account
    if subject is None:
        return dataset
    constant, count = _constant_within(table, subject), len(np.unique(subject))
    if np.count_nonzero(~constant) < 2:
        raise InputError(
            f"Fewer than two columns change within a subject ({account.subject!r}), so there is no graph "
            "within subjects. Keep one row for each subject."
        )
    within = f" within {account.site!r}" if account.site else ""
    account.notes.append(
        f"Repeated measures: {account.subject!r}{within} names {count:,} subjects. The graph is within "
        "subjects: each subject's means were removed, which leaves fewer independent rows."
    )
    if constant.any():
        account.between = table.names[constant].tolist()
        account.treat(account.between, "judged between subjects")
        judged = (
            "linked by comparing the subjects' means"
            if count >= FEWEST_SUBJECTS
            else "left without edges, as there are too few subjects to compare"
        )
        account.notes.append(f"{BETWEEN}, and so {judged}: {listing(account.between)}.")
        columns = [Column(c.name, label=c.label) if constant[j] else c for j, c in enumerate(table.columns)]
        nodes = rewrite(context.job, table, columns, lambda block, _: np.where(constant, 0.0, block))
        return replace(dataset, nodes=nodes)
    logistic = context.logistic and dataset.rows.time is None and (table.kinds == "binary").any()
    if logistic and (intercepts := subject_intercepts(subject, str(account.subject))):
        covariates = dataset.covariates + intercepts
        return replace(dataset, covariates=covariates, rows=replace(dataset.rows, subject=None))
    return dataset


def _means(table: Table, subject: np.ndarray) -> np.ndarray:
    sums, counts = np.zeros((2, subject.max() + 1, table.p))
    for rows, block in table.batches():
        np.add.at(sums, subject[rows], np.nan_to_num(recorded(block, table.columns)))
        np.add.at(counts, subject[rows], block == block)
    return sums / np.where(counts, counts, np.nan)


def between_subjects(whole: Table, given: Dataset, names: np.ndarray, account: Account) -> Dataset | None:
    """One row for each subject, of those `given` nodes that have these names. None if it is not needed."""
    if not account.between or account.subject is None:
        return None
    subject = subject_numbers(named_columns(whole, [account.subject], "--subject")[0].read()[:, 0])
    if account.site:
        subject = nested(subject, named_columns(whole, [account.site], "--subject")[0].read()[:, 0])
    table = given.nodes
    averaged = pd.Index(table.names).isin(names) & (table.kinds != "nominal")
    table = only_columns(table, np.flatnonzero(averaged | np.isin(table.names, account.between)))
    width = given.covariates.width
    if subject.max() + 1 < FEWEST_SUBJECTS + width:
        return None
    constant = np.isin(table.names, account.between)
    cells = _means(table, subject)
    cells[:, constant] = _ranges(only_columns(table, np.flatnonzero(constant)), subject)[0]
    columns = [c if constant[j] else Column(c.name, label=c.label) for j, c in enumerate(table.columns)]
    means = Dataset.of(Table(cells, tuple(columns)))
    if not width:
        return means
    design = Terms.of(given.covariates.design())
    return replace(means, covariates=Terms.of(_means(Table(design.cells, design.columns), subject)))
