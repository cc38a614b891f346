"""Turn the nodes into what a linear model needs: independent, alike rows, given the covariates."""

from dataclasses import replace

import numpy as np

from dgm.data.table import Column, Table
from dgm.errors import InputError, listing
from dgm.model.dataset import Dataset
from dgm.model.lags import lagged_name
from dgm.model.roles import FEWEST_ROWS
from dgm.model.rows import Rows
from dgm.prepare.account import COUNT, Account
from dgm.prepare.context import Context
from dgm.prepare.glimpse import mostly_tied
from dgm.prepare.profile import profile
from dgm.prepare.residuals import residuals
from dgm.prepare.rewriting import rewrite
from dgm.prepare.rows.resemblance import serial_inflation
from dgm.prepare.rows.scales import are_unequal, row_weights, seen_shares
from dgm.prepare.rows.series import independent_rows

MOST_INFLATION = 0.2  # of the variance of a correlation, beyond which probabilities plainly mislead


def as_continuous(table: Table, account: Account) -> list[Column]:
    """The columns once something has been subtracted from them."""
    if binary := [column.name for column in table.columns if column.kind == "binary" and not column.level_of]:
        account.treat(binary, "adjusted as a number")
        account.notes.append(
            "These binary columns were adjusted as numbers, so their weights are partial correlations and "
            f"not log odds ratios: {listing(binary)}."
        )
    return [
        c if c.kind in ("continuous", "nominal") else replace(c, kind="continuous", levels=())
        for c in table.columns
    ]


def _say_adjusted(dataset: Dataset, account: Account) -> None:
    if names := [name for name in dataset.covariates.names if name]:
        cost = f"That uses {dataset.covariates.rank:,} of the {dataset.nodes.n:,} degrees of freedom."
        account.notes.append(f"Adjusted every column for {listing(names)} by regression. {cost}")


def make_independent(context: Context, dataset: Dataset) -> Dataset:
    """Rows that share no subject and no past. Only a linear model can be turned so."""
    account, table = context.account, dataset.nodes
    if len(nominal := table.names[table.kinds == "nominal"]):
        raise InputError(
            f"With a directed method, --subject and --time need numbers, and {listing(nominal)} hold "
            "unordered categories. Order their labels with --levels, or leave them out with --drop."
        )
    _say_adjusted(dataset, account)
    numbers = replace(table, columns=tuple(as_continuous(table, account)))
    independent, lags = independent_rows(context.job, replace(dataset, nodes=numbers))
    if independent.nodes.n - independent.covariates.rank < FEWEST_ROWS:
        raise InputError("The subjects, the time and the covariates leave too few rows to learn from.")
    if lags:
        by = f"in order of {account.time!r}" if account.time else "in the table's order"
        past = "the last row" if lags == 1 else f"the last {lags} rows"
        account.notes.append(
            f"The rows are a series {by}, so a linear trend and the effect of {past} were removed before the "
            "graph was learned."
        )
        if serial_inflation(independent) > MOST_INFLATION:
            account.misfits.append(
                "The rows stay autocorrelated after that. If they follow a seasonal cycle, add a column for "
                "the season and name it in --covariates."
            )
    return independent


def measured_columns(context: Context, table: Table) -> np.ndarray:
    """A mask of the columns that rows' scales are judged by: none, unless they are half of the table.

    Items, categories and columns that are mostly 0 have no scale, whatever scores they were given, and
    counts are weighed by depth.
    """
    recorded = context.job.table
    measured = (table.kinds == "continuous") & (table.cached(profile).shape.sd > 0)
    levelled = (recorded.kinds != "continuous") | recorded.cached(mostly_tied)
    if unscaled := context.account.treated(COUNT).union(recorded.names[levelled]):
        unscaled = {lagged_name(name, lag) for name in unscaled for lag in range(context.options.lags + 1)}
        measured &= [(column.level_of or column.name) not in unscaled for column in table.columns]
    return measured & (measured.mean() >= 0.5)


def alike_rows(context: Context, dataset: Dataset) -> Table | None:
    """A preview of the nodes with their rows' dependence and scales taken out, or None if there are none.

    Subjects, drift and unequal scales all make normal columns look otherwise.
    """
    recorded = dataset.nodes
    if dataset.rows.are_dependent:
        dataset = independent_rows(context.job, dataset)[0]
    table, measured = dataset.nodes, measured_columns(context, dataset.nodes)
    if context.mends and are_unequal(table, dataset.covariates, measured, seen := seen_shares(table)):
        weight, sums = row_weights(table, dataset.covariates, measured, seen), np.zeros((2, table.p))
        for rows, block in table.batches():
            sums += weight[rows] @ np.nan_to_num(block), weight[rows] @ (block == block)
        root, mean = np.sqrt(weight)[:, None], sums[0] / sums[1].clip(1e-300)
        table = rewrite(context.job, table, table.columns, lambda block, rows: root[rows] * (block - mean))
    return None if table is recorded else table


def say_weighted(account: Account, weight: np.ndarray, why: str) -> None:
    low, high = np.quantile(weight / np.median(weight), [0.05, 0.95])
    account.notes.append(
        f"{why}, so the noisier ones count for less. Most rows' weights lie between {low:.2g} and {high:.2g}."
    )


def _weighted(context: Context, dataset: Dataset) -> Dataset:
    """Give rows of unequal scale their weights."""
    table, account = dataset.nodes, context.account
    if dataset.rows.weight is not None or not context.options.automatic or context.options.discretise:
        return dataset
    if not are_unequal(
        table, dataset.covariates, measured := measured_columns(context, table), dataset.rows.seen
    ):
        return dataset
    if not context.mends:
        account.misfits.append(
            "The rows differ in scale: some are much noisier than others. This method gives them all the "
            "same weight; an undirected one would not."
        )
        return dataset
    weight = row_weights(table, dataset.covariates, measured, dataset.rows.seen)
    say_weighted(account, weight, "The rows differ in scale")
    return replace(dataset, rows=replace(dataset.rows, weight=weight))


def adjust(context: Context, dataset: Dataset) -> Dataset:
    """Put the covariates in every node's regression, and model how the rows depend and differ."""
    if dataset.rows.are_dependent:
        dataset = make_independent(context, dataset)
    _say_adjusted(dataset, context.account)
    dataset = _weighted(context, dataset)
    if not dataset.covariates and dataset.rows.weight is None:
        return dataset
    adjusted = residuals(context.job, dataset)
    if context.logistic and (adjusted.kinds != "continuous").any():
        return replace(dataset, residuals=adjusted)
    linear = Dataset.of(replace(adjusted, columns=tuple(as_continuous(adjusted, context.account))))
    return replace(linear, rows=Rows(seen=dataset.rows.seen).take(slice(-adjusted.n, None)))
