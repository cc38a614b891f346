"""Every stage of a fit, in order."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dgm.engine.job import Job
from dgm.engine.resources import serial_blas
from dgm.methods.registry import METHODS, Method
from dgm.model.dataset import Dataset
from dgm.model.estimate import Estimate
from dgm.model.lags import Lags
from dgm.pipeline.annotation import annotate
from dgm.pipeline.between import join_levels
from dgm.pipeline.bootstrap import bootstrap
from dgm.pipeline.checks import check_pairs, check_roles, check_variation, knowledge_of_nodes
from dgm.pipeline.commits import Commits
from dgm.pipeline.pilots import fit_pilot
from dgm.pipeline.settings import Settings
from dgm.prepare.account import Account
from dgm.prepare.adjustment import adjust
from dgm.prepare.columns.stage import model_columns
from dgm.prepare.context import Context
from dgm.prepare.derived.dummies import bring_back, uncouple_dummies
from dgm.prepare.derived.stage import model_derived
from dgm.prepare.factors.description import add_loadings
from dgm.prepare.factors.stage import model_factors
from dgm.prepare.options import PrepareOptions
from dgm.prepare.rewriting import shareable
from dgm.prepare.rows.lags import add_lags
from dgm.prepare.rows.recognition import recognise_rows
from dgm.prepare.rows.repeats import count_repeats_once
from dgm.prepare.rows.subjects import between_subjects
from dgm.results.result import Result

PREPARATION_PART = 0.3  # of the work that is left, as progress reckons a long round of preparation


def run_stages(
    job: Job, preparation: PrepareOptions, method: Method, options: Any
) -> tuple[Estimate, Dataset]:
    """From the table as it was read to the method's estimate, and the dataset that the method saw."""
    # 1. Say which columns are nodes and which are covariates, and refuse what cannot work.
    dataset = check_roles(job.table, job.knowledge, preparation, method)
    if dataset.nodes is job.table and not preparation.discretise:  # else the columns change
        method.check(job, options)
    estimate, prepared, account = _learn(job, dataset, preparation, method, options)

    # Columns that are constant within subjects go through the stages again, with a row for each subject.
    if means := between_subjects(job.table, dataset, prepared.nodes.names, account):
        preparation = replace(preparation, subject=None, time=None, lags=0)
        knowledge = knowledge_of_nodes(job.knowledge, job.table, means.nodes)
        if knowledge.is_partial and not knowledge.in_play(np.arange(means.nodes.p))[0]:
            return estimate, prepared
        inner = job.within(
            "between", dataset=Dataset.of(shareable(job, means.nodes, "subjects")), knowledge=knowledge
        )
        found, own, _ = _learn(inner, replace(means, nodes=inner.table), preparation, method, options)
        join_levels(estimate, prepared.nodes.names, found, own.nodes.names, account.between)
    return estimate, prepared


def _learn(
    job: Job, dataset: Dataset, preparation: PrepareOptions, method: Method, options: Any
) -> tuple[Estimate, Dataset, Account]:
    # 2. Model what stands between the recorded values and the graph.
    commits = Commits(job)
    if (prepared := commits.load()) is None:
        preparing = replace(job, part=job.part * PREPARATION_PART)
        context = Context(
            preparing,
            preparation,
            partial(fit_pilot, preparing),
            method.directed,
            method.logistic,
            method.modelled,
            method.factors,
        )
        if not job.table.covariance_of:
            dataset = commits.run(count_repeats_once, context, dataset)
            dataset = commits.run(recognise_rows, context, dataset)  # subjects and time
            dataset = commits.run(model_derived, context, dataset)  # totals, copies, proportions and dummies
            linear = dataset.rows.subject is not None if preparation.lags else dataset.rows.are_dependent
            context = replace(context, logistic=method.logistic and not linear)
            dataset = commits.run(model_columns, context, dataset)  # scales, outliers, missing values, ties
            dataset = commits.run(bring_back, context, dataset)
            dataset = commits.run(add_lags, context, dataset)  # each row's past, as further columns
            dataset = commits.run(adjust, context, dataset)  # covariates, dependence and scales
            dataset = commits.run(uncouple_dummies, context, dataset)
        if preparation.remove_factors or not preparation.lags:  # a series and its past would pass for one
            dataset = model_factors(context, dataset)  # hidden causes that move many columns
        check_variation(dataset.table, context.account)
        prepared = commits.save(dataset, context.account)
    dataset, account = prepared

    # 3. Learn the graph.
    knowledge = knowledge_of_nodes(job.knowledge, job.table, dataset.nodes)
    lags = Lags.of(dataset.nodes.names, job.table.names) if preparation.lags else None
    job = replace(job, dataset=dataset, knowledge=lags.knowledge(knowledge) if lags else knowledge)
    check_pairs(job.knowledge, job.table)
    estimate = method.fit(replace(job, part=job.part / (1 + (preparation.bootstrap or 0))), options)
    if preparation.bootstrap:
        bootstrap(job, method, options, estimate, preparation.bootstrap)
    if lags:
        lags.direct(estimate)

    # 4. Say what was done, and what that costs in certainty.
    estimate.tiers = job.knowledge.tiers
    if knowledge:
        account.notes.append(knowledge.describe())
    add_loadings(estimate, dataset.nodes, account)
    annotate(estimate, dataset.nodes, account, method.directed)
    return estimate, dataset, account


def solve(job: Job, settings: Settings) -> Result:
    """Run the stages from the top. Whatever `job.folder` holds of their work is read back."""
    with serial_blas(), job.progress.shown():
        estimate, dataset = run_stages(job, settings.preparation, METHODS[settings.method], settings.options)
        return Result.build(estimate, dataset.table, settings.described())
