"""Prepare the table, then run the method on it."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.knowledge import Knowledge
from dgm.data.store import is_store, open_store
from dgm.data.table import Table
from dgm.engine.files import load_record, save_record
from dgm.engine.job import Job
from dgm.errors import InputError, listing
from dgm.methods.estimate import Estimate
from dgm.methods.registry import Method
from dgm.options import flag
from dgm.prepare.adjustment import Covariates, adjust
from dgm.prepare.bootstrap import bootstrap
from dgm.prepare.completion import complete
from dgm.prepare.discretise import discretise
from dgm.prepare.factors import remove_factors, warn_of_factors
from dgm.prepare.margins import reshape
from dgm.prepare.options import PrepareOptions
from dgm.prepare.profile import profile
from dgm.prepare.steps import Account, only_columns, shareable


def check(table: Table, knowledge: Knowledge, preparation: PrepareOptions, method: Method) -> Covariates:
    """Refuse what cannot work, before any work is done."""
    adjusting = [flag(name) for name in ("covariates", "remove_factors") if getattr(preparation, name)]
    if len(knowledge.weighted) and not method.directed and not method.posterior:
        raise InputError(
            "Edge probabilities in --knowledge need --method quasi-bayes. glasso takes --penalty-factors."
        )
    if preparation.bootstrap and method.posterior:
        raise InputError("--bootstrap is for methods with no posterior. This one gives probabilities itself.")
    if preparation.discretise and adjusting:
        raise InputError(f"--discretise makes categories, which {adjusting[0]} cannot adjust. Use only one.")
    if table.covariance_of:
        needing = adjusting + [
            flag(name) for name in ("discretise", "bootstrap") if getattr(preparation, name)
        ]
        if needing := needing + ["--transform rank"] * (preparation.transform == "rank"):
            raise InputError(f"{needing[0]} needs the observations, and a covariance matrix has none.")
    covariates = Covariates(table, preparation.covariates)
    if table.kinds[covariates.others].tolist().count("continuous") == len(covariates.others):
        return covariates
    levelled = [table.columns[j] for j in covariates.others if len(table.columns[j].levels) > 1]
    if not method.directed and (nominal := [column.name for column in levelled if column.kind == "nominal"]):
        raise InputError(
            f"An undirected method cannot model unordered categories (nominal columns): {listing(nominal)}. "
            "Use --method pc, search or dag-mcmc; or adjust for them with --covariates, order their labels "
            "with --levels, or leave them out with --drop."
        )
    if method.directed and adjusting and levelled:
        raise InputError(
            f"{adjusting[0]} cannot adjust categories, such as {listing((c.name for c in levelled), 3)}, "
            "for a directed method. Keep a covariate in the graph instead, in the first tier of --knowledge."
        )
    return covariates


def _prepare(
    job: Job, preparation: PrepareOptions, method: Method, covariates: Covariates
) -> tuple[Table, Account]:
    table, account = job.table, Account()
    if table.covariance_of:
        constant = table.read().diagonal() == 0
    else:
        if covariates:
            table = only_columns(table, covariates.others)
        if preparation.discretise:
            table = discretise(job, table, preparation.discretise, account)
        logistic = method.logistic and not covariates and not preparation.remove_factors
        table, ties = reshape(
            job,
            table,
            covariates,
            preparation.transform,
            account,
            directed=method.directed,
            logistic=logistic,
            modelled=method.modelled,
        )
        table = complete(job, table, ties, covariates, account, directed=method.directed)
        if covariates:
            table = adjust(job, table, covariates, account)
        if preparation.remove_factors:
            table = remove_factors(job, table, preparation.remove_factors, account)
        elif not method.directed or (table.kinds == "continuous").all():
            warn_of_factors(table, account)
        shape = table.cached(profile).shape
        constant = shape.low == shape.high
    if constant.all():
        raise InputError(
            "Every column is constant, so there is no graph to learn. Check how the data was read."
        )
    if constant.any():
        account.warnings.insert(
            0, f"Constant columns stay as isolated nodes: {listing(table.names[constant])}."
        )
    # A new table object lets go of the sample that the steps cached.
    return shareable(job, replace(table), "prepared") if table is not job.table else table, account


def _prepare_once(
    job: Job, preparation: PrepareOptions, method: Method, covariates: Covariates
) -> tuple[Table, Account]:
    """A stored table is prepared once. Resumed runs and array tasks read that back."""
    if not (job.folder and job.table.path):
        return _prepare(job, preparation, method, covariates)
    path, store = job.folder / "preparation.json", job.folder / "prepared.zarr"
    if (record := load_record(path)) and (not record["changed"] or is_store(store)):
        return open_store(store) if record["changed"] else job.table, Account(**record["account"])
    table, account = _prepare(job, preparation, method, covariates)
    save_record(path, {"changed": table is not job.table, "account": asdict(account)})
    return table, account


def _widen(edges: pd.DataFrame, seen: np.ndarray, is_correlation: np.ndarray) -> pd.DataFrame:
    """Intervals for as many rows as hold both ends of an edge, rather than for all."""
    factor = 1 / np.sqrt(seen[edges.source] * seen[edges.target])
    limit = np.where(is_correlation[edges.source] & is_correlation[edges.target], 1, np.inf)
    ends = {end: edges.weight + (edges[end] - edges.weight) * factor for end in ("lower", "upper")}
    return edges.assign(**{end: np.clip(value.to_numpy(), -limit, limit) for end, value in ends.items()})


def _annotate(found: Estimate, table: Table, account: Account, directed: bool) -> None:
    found.notes[:0] = account.notes
    found.warnings[:0] = account.warnings
    if treated := [name for name in table.names if name in account.treatments or name in account.gaps]:
        found.tables["preparation"] = pd.DataFrame(
            {
                "name": treated,
                "treatment": ["; ".join(account.treatments.get(name, ())) for name in treated],
                "gaps": [account.gaps.get(name, 0.0) for name in treated],
            }
        )
    if account.factors:
        found.tables["factors"] = pd.DataFrame(account.factors)
    if account.gaps:
        seen = np.maximum([1 - account.gaps.get(name, 0) for name in table.names], 1 / table.n)
        is_correlation = (table.kinds == "continuous") & (not directed)
        found.edges = _widen(found.edges, seen, is_correlation)
        found.rules = {name: _widen(edges, seen, is_correlation) for name, edges in found.rules.items()}


def estimate(job: Job, preparation: PrepareOptions, method: Method, options: Any) -> tuple[Estimate, Table]:
    """The method's estimate, and the table that it saw, which has no gaps and no covariates."""
    covariates = check(job.table, job.knowledge, preparation, method)
    knowledge = covariates.renumber(job.knowledge) if covariates else job.knowledge
    if not covariates and not preparation.discretise:  # these change the columns
        method.check(job, options)
    table, account = _prepare_once(job, preparation, method, covariates)
    if knowledge:
        account.notes.append(knowledge.describe())
    job = replace(job, table=table, knowledge=knowledge)
    found = method.fit(job, options)
    if preparation.bootstrap:
        bootstrap(job, method, options, found, preparation.bootstrap)
    _annotate(found, table, account, method.directed)
    return found, table
