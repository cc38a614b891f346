"""From a directed fit to what its network is trained on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dgm.data.table import Table, side_by_side
from dgm.engine.job import Job
from dgm.graphs.order import topological_order
from dgm.methods.registry import METHODS
from dgm.model.dataset import Dataset
from dgm.model.knowledge import Knowledge
from dgm.model.lags import History, earlier_rows, lagged_name
from dgm.model.roles import assign_roles, named_columns
from dgm.model.training import Training
from dgm.pipeline.stages import Fitted, context_of, run_stages
from dgm.prepare.options import PrepareOptions
from dgm.prepare.rewriting import shareable
from dgm.prepare.training import on_both_scales, suit_a_network

MOST_UNADJUSTED = 2_000  # variables. Among more that share their causes, a search would outlast the fit


def _recorded_rows(job: Job, preparation: PrepareOptions, fitted: Fitted) -> Table | None:
    """The graph's variables, the covariates and any time in numbers, with their past, as recorded."""
    table, account = job.table, fitted.account
    given = assign_roles(table, preparation.covariates, account.subject, account.time)
    names = [*np.intersect1d(given.nodes.names, fitted.dataset.nodes.names)]
    if suit_a_network(table, given.covariates):
        names += given.covariates.names
    if account.time in table.names and not preparation.lags:
        names.append(account.time)
    if len(names) * (preparation.lags + 1) > MOST_UNADJUSTED:
        return None
    present = named_columns(table, names, "")[0]
    earlier = earlier_rows(given.rows, table.n, preparation.lags)
    return side_by_side(
        *(
            Table(
                present.read()[rows],
                tuple(replace(c, name=lagged_name(c.name, lag)) for c in present.columns),
            )
            for lag, rows in enumerate(earlier[:, earlier[-1] >= 0])
        )
    )


def _in_order(table: Table, fitted: Fitted, recorded: set[str]) -> Knowledge:
    """The past and the covariates first, and then the graph's own order, in which its noise adds up."""
    names = fitted.dataset.nodes.names
    present = [name for name in names[topological_order(len(names), fitted.estimate.dag)] if name in recorded]
    return Knowledge(tiers=pd.Index(present).get_indexer(pd.Index(table.names)) + 1)


def _unadjusted(job: Job, preparation: PrepareOptions, fitted: Fitted) -> Training | None:
    """A new row comes with its subject's level, its past and its factors in it, and those join other pairs
    of variables than the graph does. So predictions need a graph of their own."""
    if (table := _recorded_rows(job, preparation, fitted)) is None:
        return None
    inner = job.within(
        "unadjusted",
        dataset=Dataset.of(shareable(job, table, "recorded")),
        knowledge=_in_order(table, fitted, set(job.table.names)),
    )
    plain = PrepareOptions(
        as_is=preparation.as_is,
        transform=preparation.transform,
        discretise=preparation.discretise,
        remove_factors=0,
    )
    search = METHODS["search"]
    return training_of(inner, plain, run_stages(inner, plain, search, search.options()))


def training_of(job: Job, preparation: PrepareOptions, fitted: Fitted) -> Training:
    estimate, dataset, account, tables = fitted
    graph, lags = dataset.table, preparation.lags
    if not tables or account.loadings:
        tables = (on_both_scales(context_of(job, preparation, METHODS["search"]), graph, None),)
    table, *observed = tables
    covariates = list(pd.Index(table.names).difference(pd.Index(graph.names), sort=False))
    adjusted_for = [
        *(() if covariates else preparation.covariates),
        *filter(None, [account.subject, None if lags else account.time]),
        *(["hidden factors"] if account.loadings else []),
    ]
    return Training(
        table,
        [(graph.names[a], graph.names[b]) for a, b in np.asarray(estimate.dag).tolist()],
        tuple(covariates),
        next((rows for rows in observed if list(rows.names) == list(table.names)), None),
        scored=frozenset(column.name for column in graph.columns if column.knots),
        fixed_scales=preparation.transform != "auto",
        saturated=estimate.info.get("score") in ("bdeu", "k2"),
        history=History(lags, account.subject, account.time) if lags else History(),
        adjusted_for=tuple(adjusted_for),
        unadjusted=_unadjusted(job, preparation, fitted)
        if adjusted_for and not graph.covariance_of
        else None,
    )
