"""The stage that finds hidden factors, and makes them covariates of every node."""

from dataclasses import replace
from functools import partial

import numpy as np

from dgm.data.moments import moments
from dgm.data.table import Column, Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.errors import InputError
from dgm.model.dataset import Dataset
from dgm.model.terms import Terms
from dgm.prepare.adjustment import as_continuous
from dgm.prepare.context import Context
from dgm.prepare.factors.breadth import FEWEST_MOVED
from dgm.prepare.factors.description import describe, warn
from dgm.prepare.factors.sample import sample_of, varying
from dgm.prepare.factors.scores import draw_scores
from dgm.prepare.factors.search import fit_factors, learn_factors
from dgm.prepare.factors.spectrum import has_gap
from dgm.prepare.profile import profile
from dgm.prepare.residuals import residuals
from dgm.prepare.rewriting import shareable


def _find(count: int | None, scored: bool, unit: Unit, _: int) -> Arrays:
    """Nothing, or the loadings and, if `scored`, the scores of each of the dataset's tables."""
    table, columns = unit.table, varying(unit.table)
    sample = sample_of(table, columns)
    factors = fit_factors(sample, len(columns), count) if count else learn_factors(sample, len(columns))
    if factors is None:
        return {}
    loadings = np.zeros((table.p, factors.count))
    loadings[columns] = factors.loadings
    found = {"loadings": loadings, "inflation": np.array(factors.inflation)}
    if scored and not table.covariance_of:
        scale = table.cached(moments).sd[columns] * np.sqrt(table.n - 1)
        found["scores"] = draw_scores(table, columns, factors, scale)
        if unit.dataset.residuals:
            found["node_scores"] = draw_scores(unit.dataset.nodes, columns, factors, scale)
    return found


def _search(job: Job, dataset: Dataset, count: int | None, *, scored: bool) -> Arrays:
    names = iter(("factors-nodes", "factors-residuals"))
    shared = dataset.with_tables(lambda table: table if table.path else shareable(job, table, next(names)))
    return replace(job, dataset=shared).map("factors", partial(_find, count, scored), [0])[0]


def _terms(scores: np.ndarray) -> Terms:
    return Terms(scores, tuple(Column(f"factor {k + 1}") for k in range(scores.shape[1])))


def _covariance_given(table: Table, loadings: np.ndarray) -> Table:
    n, effects = table.n - loadings.shape[1], loadings * table.cached(moments).sd[:, None]
    covariance = (table.read() - effects @ effects.T) * ((table.n - 1) / (n - 1))
    return replace(table, values=covariance, covariance_of=n)


def _conditioned(context: Context, dataset: Dataset, found: Arrays) -> Dataset:
    table = dataset.table
    if table.covariance_of:
        return Dataset.of(_covariance_given(table, found["loadings"]))
    rest = residuals(context.job, Dataset(table, _terms(found["scores"])))
    if context.logistic and (table.kinds != "continuous").any():
        covariates = dataset.covariates + _terms(found.get("node_scores", found["scores"]))
        return replace(dataset, covariates=covariates, residuals=rest)
    return Dataset.of(replace(rest, columns=tuple(as_continuous(table, context.account))))


def _may_mislead(context: Context, table: Table) -> bool:
    """Whether a glance at the table shows a dominant component. It spares quick methods the whole search."""
    if table.covariance_of or (context.directed and (table.kinds != "continuous").any()):
        return False
    return table.p >= FEWEST_MOVED and has_gap(table.cached(profile).glimpse)


def model_factors(context: Context, dataset: Dataset) -> Dataset:
    """A method that leaves factors in its graph unless told otherwise is only warned of them."""
    job, table, wanted = context.job, dataset.table, context.options.remove_factors
    if wanted is None and not context.factors:
        if _may_mislead(context, table) and (found := _search(job, dataset, None, scored=False)):
            warn(context.account, table, found["loadings"])
        return dataset
    count, p = wanted if isinstance(wanted, int) else None, len(varying(table))
    if count and 2 * count >= min(table.n, p):
        raise InputError(f"{count} factors are too many for {table.n:,} rows and {p:,} columns.")
    if count == 0:
        return dataset
    if not (found := (count or p >= FEWEST_MOVED) and _search(job, dataset, count, scored=True)):
        if wanted == "auto":
            context.account.notes.append("No hidden factor was found.")
        return dataset
    describe(context.account, table, found["loadings"], float(found["inflation"]), learned=count is None)
    return _conditioned(context, dataset, found)
