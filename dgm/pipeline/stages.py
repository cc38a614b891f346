"""Every stage of a fit, in order."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.methods.registry import Method
from dgm.model.dataset import Dataset
from dgm.model.estimate import Estimate
from dgm.model.lags import Lags
from dgm.pipeline.annotation import annotate
from dgm.pipeline.between import join_levels
from dgm.pipeline.bootstrap import bootstrap
from dgm.pipeline.checks import check_method, check_pairs, check_roles, check_variation, knowledge_of_nodes
from dgm.pipeline.commits import Commits
from dgm.pipeline.pilots import fit_pilot
from dgm.pipeline.variables import fit_variables, of_variables
from dgm.prepare.account import Account
from dgm.prepare.adjustment import adjust
from dgm.prepare.columns.stage import model_columns
from dgm.prepare.context import Context
from dgm.prepare.derived.dummies import bring_back, uncouple_dummies
from dgm.prepare.derived.stage import model_derived
from dgm.prepare.factors.stage import model_factors
from dgm.prepare.indicators import expand_categories
from dgm.prepare.options import PrepareOptions
from dgm.prepare.rewriting import shareable
from dgm.prepare.rows.carried import drop_carried_values
from dgm.prepare.rows.lags import add_lags
from dgm.prepare.rows.recognition import recognise_rows
from dgm.prepare.rows.repeats import count_repeats_once
from dgm.prepare.rows.subjects import between_subjects
from dgm.prepare.training import training_rows

PREPARATION_PART = 0.3  # of the work that is left, as progress reckons a long round of preparation
TRAINING = "training", "observed"  # commits

RECOGNISING = (
    count_repeats_once,
    recognise_rows,  # subjects and time
    drop_carried_values,
    model_derived,  # totals, copies, proportions and dummies
)
MODELLING = (  # after `model_columns`, for scales, outliers, missing values and ties
    bring_back,  # the dummies, which waited aside
    add_lags,  # each row's past, as further columns
    expand_categories,  # a column for each level
    adjust,  # covariates, dependence and scales
    uncouple_dummies,
)


class Fitted(NamedTuple):
    estimate: Estimate
    dataset: Dataset  # as the method saw it
    account: Account
    training: tuple[Table, ...] = ()  # from `training_rows`


def run_stages(
    job: Job,
    preparation: PrepareOptions,
    method: Method,
    options: Any,
    given: Dataset | None = None,
    ranked: frozenset[str] = frozenset(),
) -> Fitted:
    """From the table as it was read to the method's estimate.

    A dataset that is `given` has its roles already. The `ranked` columns get normal scores in any case.
    """
    # 1. Say which columns are nodes and which are covariates, and refuse what cannot work.
    dataset = given = given or check_roles(job.table, job.knowledge, preparation, method)
    check_method(job, dataset, preparation, method, options)

    # 2. Model what stands between the recorded values and the graph.
    commits = Commits(job)
    if (prepared := commits.load()) is None:
        context = replace(context_of(job, preparation, method), ranked=ranked)
        if not job.table.covariance_of:
            dataset = commits.run(RECOGNISING, context, dataset)
            linear = dataset.rows.subject is not None if preparation.lags else dataset.rows.are_dependent
            context = replace(context, logistic=method.logistic and not linear)
            keep = partial(_keep_training_rows, commits, dataset)
            dataset = commits.run((model_columns, keep, *MODELLING), context, dataset)
        dataset = model_factors(context, dataset)  # hidden causes that move many columns
        check_variation(dataset.table, context.account)
        prepared = commits.save(dataset, context.account)
    columns, account = prepared
    dataset = of_variables(columns, job.table)

    # 3. Learn the graph.
    stated = knowledge_of_nodes(job.knowledge, job.table, dataset.nodes)
    lags = Lags.of(dataset.nodes.names, job.table.names) if preparation.lags else None
    knowledge = lags.knowledge(stated) if lags else stated
    check_pairs(knowledge, dataset.table)
    learning = replace(job, dataset=replace(columns, inflation=account.inflation), knowledge=knowledge)
    first = replace(learning, part=job.part / (1 + preparation.bootstrap))
    estimate = fit_variables(first, partial(method.fit, options=options))
    if preparation.bootstrap:
        bootstrap(learning, method, options, estimate, preparation.bootstrap)
    if lags:
        lags.direct(estimate)

    # 4. Say what was done, and what that costs in certainty.
    estimate.tiers = knowledge.tiers
    if stated and estimate.dag is not None:  # the arcs whose direction an effect need not doubt
        fixed = estimate.dag[~knowledge.allows(*estimate.dag.T[::-1])]
        estimate.tables["_fixed"] = pd.DataFrame(fixed, columns=["source", "target"])
    if stated:
        account.notes.append(stated.describe())
    annotate(estimate, dataset.nodes, account, method.directed)

    # 5. Columns that are constant within subjects go through the stages again, with a row for each subject.
    means = between_subjects(job.table, given, dataset.nodes.names, account)
    if means and (inner := _job_between(job, means)):
        once = replace(preparation, subject=None, time=None, lags=0)
        found, own, *_ = run_stages(inner, once, method, options, replace(means, nodes=inner.table))
        join_levels(estimate, dataset.nodes.names, found, own.nodes.names, account.between)
    training = filter(None, map(commits.load, TRAINING if method.directed else ()))
    return Fitted(estimate, dataset, account, tuple(rows.nodes for rows, _ in training))


def _keep_training_rows(commits: Commits, recorded: Dataset, context: Context, dataset: Dataset) -> Dataset:
    """A network needs what the later stages take out."""
    for name, table in zip(
        TRAINING, training_rows(context, recorded, dataset) if context.directed else (), strict=False
    ):
        commits.save(Dataset.of(table), context.account, name)
    return dataset


def context_of(job: Job, preparation: PrepareOptions, method: Method) -> Context:
    job = replace(job, part=job.part * PREPARATION_PART)
    traits = method.directed, method.logistic, method.modelled, method.factors
    return Context(job, preparation, partial(fit_pilot, job), *traits)


def _job_between(job: Job, means: Dataset) -> Job | None:
    """None if the regulators and targets leave no pair of these columns in play."""
    knowledge = knowledge_of_nodes(job.knowledge, job.table, means.nodes)
    if knowledge.is_partial and not knowledge.in_play(np.arange(means.nodes.p))[0]:
        return None
    return job.within(
        "between", dataset=Dataset.of(shareable(job, means.nodes, "subjects")), knowledge=knowledge
    )
