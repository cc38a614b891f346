"""Every stage of a fit, in order."""

from dataclasses import replace
from functools import partial
from typing import Any

from dgm.engine.job import Job
from dgm.engine.resources import serial_blas
from dgm.methods.registry import METHODS, Method
from dgm.model.dataset import Dataset
from dgm.model.estimate import Estimate
from dgm.pipeline.annotation import annotate
from dgm.pipeline.bootstrap import bootstrap
from dgm.pipeline.checks import check_roles, check_variation, knowledge_of_nodes
from dgm.pipeline.commits import commit_prepared, load_prepared
from dgm.pipeline.pilots import fit_pilot
from dgm.pipeline.settings import Settings
from dgm.prepare.adjustment import adjust
from dgm.prepare.columns.stage import model_columns
from dgm.prepare.context import Context
from dgm.prepare.factors import model_factors
from dgm.prepare.options import PrepareOptions
from dgm.results.result import Result


def run_stages(
    job: Job, preparation: PrepareOptions, method: Method, options: Any
) -> tuple[Estimate, Dataset]:
    """From the table as it was read to the method's estimate, and the dataset that the method saw."""
    # 1. Say which columns are nodes and which are covariates, and refuse what cannot work.
    dataset = check_roles(job.table, job.knowledge, preparation, method)
    if not dataset.covariates and not preparation.discretise:  # these change the columns
        method.check(job, options)

    # 2. Model what stands between the recorded values and the graph.
    if (prepared := load_prepared(job)) is None:
        logistic = method.logistic and not preparation.remove_factors
        context = Context(
            job, preparation, partial(fit_pilot, job), method.directed, logistic, method.modelled
        )
        if not job.table.covariance_of:
            dataset = model_columns(context, dataset)  # scales, outliers, and missing or tied cells
            dataset = adjust(context, dataset)  # the covariates' part in every linear regression
            dataset = model_factors(context, dataset)  # hidden causes that move many columns
        check_variation(dataset.table, context.account)
        prepared = commit_prepared(job, dataset, context.account)
    dataset, account = prepared

    # 3. Learn the graph.
    job = replace(job, dataset=dataset, knowledge=knowledge_of_nodes(job.knowledge, job.table, dataset.nodes))
    estimate = method.fit(job, options)
    if preparation.bootstrap:
        bootstrap(job, method, options, estimate, preparation.bootstrap)

    # 4. Say what was done, and what that costs in certainty.
    estimate.tiers = job.knowledge.tiers
    if job.knowledge:
        account.notes.append(job.knowledge.describe())
    annotate(estimate, dataset.nodes, account, method.directed)
    return estimate, dataset


def solve(job: Job, settings: Settings) -> Result:
    """Run the stages from the top. Whatever `job.folder` holds of their work is read back."""
    with serial_blas(), job.progress.shown():
        estimate, dataset = run_stages(job, settings.preparation, METHODS[settings.method], settings.options)
        return Result.build(estimate, dataset.table, settings.described())
