"""Refusals of data and settings that do not suit each other."""

from dataclasses import replace
from typing import Any

import numpy as np

from dgm.data.moments import moments
from dgm.data.table import Column, Table
from dgm.engine.job import Job
from dgm.errors import InputError, listing
from dgm.methods.registry import Method
from dgm.model.categories import variables
from dgm.model.dataset import Dataset
from dgm.model.knowledge import Knowledge
from dgm.model.lags import Lags
from dgm.model.roles import assign_roles
from dgm.options import flag
from dgm.prepare.account import Account
from dgm.prepare.indicators import FEWEST_IN_LEVEL
from dgm.prepare.options import PrepareOptions
from dgm.prepare.profile import profile


def _check_categories(nominal: list[Column], n: int, method: Method) -> None:
    if nominal and not method.logistic:
        raise InputError(
            "This method cannot model unordered categories (nominal columns): "
            f"{listing(column.name for column in nominal)}. Use --method quasi-bayes, lasso or a "
            "directed one; or adjust for them with --covariates, order their labels with --levels, or leave "
            "them out with --drop."
        )
    for column in nominal:
        if len(column.levels) * FEWEST_IN_LEVEL > n:
            raise InputError(
                f"The category {column.name!r} has {len(column.levels)} levels, too many for {n:,} rows: "
                f"a level needs {FEWEST_IN_LEVEL} on average. Merge some, or leave it out with --drop."
            )


def check_roles(table: Table, knowledge: Knowledge, preparation: PrepareOptions, method: Method) -> Dataset:
    """Give each column its role, and refuse what cannot work before any work is done."""
    adjusting = [flag(name) for name in ("covariates", "remove_factors") if getattr(preparation, name)]
    if len(knowledge.weighted) and not method.directed and not method.posterior:
        raise InputError(
            "Edge probabilities in --knowledge need --method quasi-bayes. glasso takes --penalty-factors."
        )
    if knowledge.is_partial and method.module.startswith("precision"):
        raise InputError(
            "This method estimates all pairs at once, so it takes no --regulators or --targets. "
            "Use --method quasi-bayes or lasso, or a directed method."
        )
    if preparation.bootstrap and method.posterior:
        raise InputError("--bootstrap is for methods with no posterior. This one gives probabilities itself.")
    if preparation.lags and not (method.directed or method.posterior):
        raise InputError("This method takes no --lags. Use --method quasi-bayes, search, pc or dag-mcmc.")
    ordering = [flag(name) for name in ("subject", "time") if getattr(preparation, name) is not None]
    if preparation.discretise and (given := adjusting if preparation.lags else adjusting + ordering):
        raise InputError(f"--discretise makes categories, which {given[0]} cannot adjust. Use only one.")
    if table.covariance_of:
        needing = ordering + [
            flag(name)
            for name in ("covariates", "discretise", "bootstrap", "lags")
            if getattr(preparation, name)
        ]
        if needing := needing + ["--transform rank"] * (preparation.transform == "rank"):
            raise InputError(f"{needing[0]} needs the observations, and a covariance matrix has none.")
    dataset = assign_roles(table, preparation.covariates, preparation.subject, preparation.time)
    levelled = [column for column in dataset.nodes.columns if len(column.levels) > 1]
    if not method.directed:
        _check_categories([column for column in levelled if column.kind == "nominal"], table.n, method)
    if method.directed and adjusting and levelled:
        raise InputError(
            f"{adjusting[0]} cannot adjust categories, such as {listing((c.name for c in levelled), 3)}, "
            "for a directed method. Keep a covariate in the graph instead, in the first tier of --knowledge."
        )
    return dataset


def check_method(
    job: Job, dataset: Dataset, preparation: PrepareOptions, method: Method, options: Any
) -> None:
    """Let the method refuse its options now, on the nodes as they were recorded."""
    if preparation.discretise or (method.directed and dataset.rows.are_dependent):
        return  # the preparation will change the columns' kinds
    knowledge = knowledge_of_nodes(job.knowledge, job.table, dataset.nodes)
    if preparation.lags:
        knowledge = Lags(np.arange(dataset.nodes.p)).knowledge(knowledge)
    method.check(replace(job, dataset=Dataset.of(dataset.nodes), knowledge=knowledge), options)


def check_variation(table: Table, account: Account) -> None:
    if table.covariance_of:
        constant = table.read().diagonal() == 0
    else:
        shape = table.cached(profile).shape
        constant = shape.low == shape.high
    if constant.all():
        raise InputError(
            "Every column is constant, so there is no graph to learn. Check how the data was read."
        )
    if (constant := constant & ~np.isin(table.names, account.between)).any():
        layout = table.cached(variables)
        if len(names := layout.names[np.logical_and.reduceat(constant, layout.starts[:-1])]):
            account.warnings.insert(0, f"Constant columns stay as isolated nodes: {listing(names)}.")


def check_pairs(knowledge: Knowledge, table: Table) -> None:
    if knowledge.is_partial and not knowledge.in_play(np.flatnonzero(table.cached(moments).sd))[0]:
        raise InputError(
            "--regulators and --targets leave no pair to judge. Those listed are constant, covariates or "
            "determined by other columns, or are one and the same variable."
        )


def knowledge_of_nodes(knowledge: Knowledge, table: Table, nodes: Table) -> Knowledge:
    """The knowledge about a table, for those of its columns that are in the graph."""
    if not knowledge:
        return knowledge
    in_graph = set(nodes.names)
    kept = np.flatnonzero([name in in_graph for name in table.names])
    if len(outside := np.setdiff1d(knowledge.required, kept)):
        raise InputError(
            f"The prior knowledge requires an edge of {listing(table.names[outside])}, which is not in the "
            "graph: a covariate, or a column that others determine."
        )
    return knowledge.among(kept, table.p)
