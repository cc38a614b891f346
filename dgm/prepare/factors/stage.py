"""The stage that finds hidden factors, and makes them covariates of every node."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.table import Column, Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.errors import InputError
from dgm.model.categories import variables
from dgm.model.dataset import Dataset
from dgm.model.lags import lagged_name
from dgm.model.rows import Rows
from dgm.model.terms import Terms
from dgm.prepare.account import COUNT
from dgm.prepare.adjustment import as_continuous, measured_columns, say_weighted
from dgm.prepare.context import Context
from dgm.prepare.factors.breadth import FEWEST_MOVED, SMALL
from dgm.prepare.factors.description import describe, record_inflation, warn
from dgm.prepare.factors.inflation import inflation_of
from dgm.prepare.factors.sample import free_columns, sample_of
from dgm.prepare.factors.scores import draw_scores
from dgm.prepare.factors.search import fit_factors, learn_factors, most_factors
from dgm.prepare.factors.spectrum import has_gap
from dgm.prepare.profile import profile
from dgm.prepare.residuals import residuals
from dgm.prepare.rows.scales import weights_given


def _find(count: int | None, small: bool, scored: bool, unit: Unit, _: int) -> Arrays:
    """Nothing, or the loadings and, if `scored`, the scores of each of the dataset's tables."""
    table, columns = unit.table, free_columns(unit.table)
    sample, p = sample_of(table, columns), len(columns)
    factors = fit_factors(sample, p, small, count) if count else learn_factors(sample, p, small)
    if factors is None:
        return {}
    loadings = np.zeros((table.p, factors.count))
    loadings[columns] = factors.loadings
    found = {"loadings": loadings}
    if scored and not table.covariance_of:
        scale = table.cached(moments).sd[columns] * sample.seen * np.sqrt(table.n - 1)
        found["scores"] = draw_scores(table, columns, factors, scale)
        if unit.dataset.residuals:
            found["node_scores"] = draw_scores(unit.dataset.nodes, columns, factors, scale)
    return found


def _search(job: Job, dataset: Dataset, count: int | None, *, scored: bool, small: bool = False) -> Arrays:
    return replace(job, dataset=dataset).map("factors", partial(_find, count, small, scored), [0])[0]


def score_terms(scores: np.ndarray) -> Terms:
    return Terms(scores, tuple(Column(f"factor {k + 1}") for k in range(scores.shape[1])))


def _covariance_given(table: Table, loadings: np.ndarray) -> Table:
    n, effects = table.n - loadings.shape[1], loadings * table.cached(moments).sd[:, None]
    covariance = (table.read() - effects @ effects.T) * ((table.n - 1) / (n - 1))
    return replace(table, values=covariance, covariance_of=n)


def _row_weights(context: Context, dataset: Dataset, scores: Terms) -> np.ndarray | None:
    table = dataset.table
    if not context.mends or (table.kinds != "continuous").any():
        return None
    seen = dataset.rows.take(slice(-table.n, None)).seen  # residuals lack the first rows
    if (weight := weights_given(table, scores, measured_columns(context, table), seen)) is not None:
        say_weighted(context.account, weight, "The rows differ in what the hidden factors leave of them")
    return weight


def conditioned(context: Context, dataset: Dataset, found: Arrays, *, weighted: bool = True) -> Dataset:
    table = dataset.table
    if table.covariance_of:
        given = Dataset.of(_covariance_given(table, found["loadings"]))
    else:
        scores = score_terms(found["scores"])
        rows = Rows(weight=_row_weights(context, dataset, scores) if weighted else None)
        rest = residuals(context.job, Dataset(table, scores, rows))
        if context.logistic and (table.kinds != "continuous").any():
            covariates = dataset.covariates + score_terms(found.get("node_scores", found["scores"]))
            given = replace(dataset, covariates=covariates, residuals=rest)
        else:
            given = Dataset.of(replace(rest, columns=tuple(as_continuous(table, context.account))))
    record_inflation(context.account, inflation_of(given.table, found["loadings"]))
    return given


def _may_mislead(context: Context, table: Table) -> bool:
    """Whether a glance at the table shows a dominant component. It spares quick methods the whole search."""
    if table.covariance_of or (context.directed and (table.kinds != "continuous").any()):
        return False
    return table.p >= FEWEST_MOVED and has_gap(table.cached(profile).glimpse)


def _varying_variables(table: Table) -> int:
    return len(np.unique(table.cached(variables).owners[free_columns(table)]))


def _is_small(context: Context, p: int) -> bool:
    """Whether p variables are a small table of measurements. A questionnaire's scale belongs in its graph."""
    recorded, counts = context.job.table, context.account.treated(COUNT)
    return p in SMALL and 2 * len(set(recorded.names[recorded.kinds != "continuous"]) - counts) <= recorded.p


def find_factors(context: Context, dataset: Dataset) -> Arrays:
    """What `conditioned` needs, or nothing. A method that takes no factors unasked is only warned of them."""
    job, table, wanted = context.job, dataset.table, context.options.remove_factors
    if wanted is None and not context.factors:
        if _may_mislead(context, table) and (found := _search(job, dataset, None, scored=False)):
            warn(context.account, table, found["loadings"])
        return {}
    if wanted == 0:
        return {}
    count, p = wanted if isinstance(wanted, int) else None, len(free_columns(table))
    if count and 2 * count >= min(table.n, p):
        raise InputError(f"{count} factors are too many for {table.n:,} rows and {p:,} columns.")
    small = _is_small(context, p := _varying_variables(table))
    found = (
        _search(job, dataset, count, scored=True, small=small) if count or small or p >= FEWEST_MOVED else {}
    )
    if found:
        describe(context.account, table, found["loadings"], learned=count is None)
    elif wanted == "auto":
        context.account.notes.append("No hidden factor was found.")
    return found


def _shocks(table: Table) -> Table:
    """Of a table with lags: what each series' last value does not predict.

    Factors are sought in that, since a slow series and its past would pass for one.
    """
    past = pd.Index(table.names).get_indexer(pd.Index([lagged_name(name, 1) for name in table.names]))
    present, cells = np.flatnonzero(past >= 0), table.read() - table.cached(moments).mean
    now, before = cells[:, present], cells[:, past[present]]
    slopes = np.sum(now * before, axis=0) / (np.sum(before**2, axis=0) + 1e-300)
    columns = (Column(table.columns[j].name, level_of=table.columns[j].level_of) for j in present)
    return Table(now - slopes * before, tuple(columns))


def _factors_of_series(context: Context, dataset: Dataset) -> Arrays:
    """Each factor of the shocks has a value at every lag."""
    job, table, lags = context.job, dataset.table, context.options.lags
    shocks = _shocks(table)
    small = _is_small(context, p := _varying_variables(shocks))
    if p < FEWEST_MOVED and not small:
        return {}
    if not (found := _search(job.within("shocks"), Dataset.of(shocks), None, scored=False, small=small)):
        return {}
    count = min((lags + 1) * found["loadings"].shape[1], most_factors(table.n, table.p))
    found = _search(job, dataset, count, scored=True, small=small)
    describe(context.account, table, found["loadings"], learned=True)
    return found


def model_factors(context: Context, dataset: Dataset) -> Dataset:
    wanted = context.options.remove_factors
    if not context.options.lags or isinstance(wanted, int):
        found = find_factors(context, dataset)
    else:
        found = _factors_of_series(context, dataset) if wanted or context.factors else {}
    return conditioned(context, dataset, found) if found else dataset
