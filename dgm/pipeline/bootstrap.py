"""How often an edge recurs when the rows are resampled (Friedman, Goldszmidt and Wyner, 1999)."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.spool import spool
from dgm.data.subsets import sample_size
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.kernels.pairs import edge_keys, pair_ends, pair_keys
from dgm.methods.penalised.options import PenaltyOptions
from dgm.methods.registry import Method
from dgm.model.dataset import Dataset
from dgm.model.estimate import SMALLEST_PROBABILITY, Estimate, edge_table
from dgm.model.knowledge import Knowledge
from dgm.options import specs
from dgm.pipeline.variables import fit_variables
from dgm.prepare.residuals import residuals


def _pairs(edges: pd.DataFrame) -> np.ndarray:
    return edge_keys(edges.source, edges.target)


def _resample(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    table = dataset.nodes
    times = np.bincount(rng.integers(table.n, size=table.n), minlength=table.n)
    cells = spool((np.repeat(block, times[part], axis=0) for part, block in table.batches()), table.p, None)
    drawn = np.repeat(np.arange(table.n), times)
    resample = Dataset(Table(cells, table.columns), dataset.covariates.take(drawn), dataset.rows.take(drawn))
    return replace(resample, residuals=dataset.residuals and residuals(Job(resample), resample))


def _refit(
    method: Method, options: Any, info: dict[str, Any], knowledge: Knowledge, unit: Unit, number: int
) -> Arrays:
    rng = unit.rng("bootstrap", number)
    resample = _resample(unit.dataset, rng)
    job = Job(resample, int(rng.integers(2**32)), knowledge)
    found = fit_variables(job, partial(method.refit, options=options, info=info))
    chosen = {name: edges[edges.selected] for name, edges in {"own": found.edges, **found.rules}.items()}
    arrows = chosen["own"][chosen["own"].directed]
    return {name: _pairs(edges) for name, edges in chosen.items()} | {
        "arrows": pair_keys(arrows.source, arrows.target)
    }


def _frequencies(parts: list[Arrays], name: str) -> pd.Series:
    return pd.Series(np.concatenate([part[name] for part in parts])).value_counts().sort_index() / len(parts)


def _with_frequencies(edges: pd.DataFrame, frequency: pd.Series) -> pd.DataFrame:
    """The method's edges, and then those that only resamples chose."""
    new = np.setdiff1d(frequency.index[frequency >= SMALLEST_PROBABILITY], _pairs(edges))
    added = edge_table(*pair_ends(new), selected=False)
    for name in edges.columns.difference(added.columns):
        added[name] = {"b": False, "O": ""}.get(edges[name].dtype.kind, np.nan)
    edges = pd.concat([edges, added], ignore_index=True) if len(new) else edges
    return edges.assign(probability=frequency.reindex(_pairs(edges), fill_value=0).to_numpy())


def bootstrap(job: Job, method: Method, options: Any, found: Estimate, count: int) -> None:
    """Put the frequencies in `found` as its probabilities. Its own selection stands."""
    job.require_memory("--bootstrap", 0, 32 * sample_size(job.table) * job.table.p, "Use fewer --workers.")
    if isinstance(options, PenaltyOptions) and {"penalty", "logistic_penalty"} & set(found.info) == {
        "penalty"
    }:
        # Choosing it again would be misled by the repeated rows.
        options = replace(
            options, **dict.fromkeys(specs(PenaltyOptions)) | {"penalty": found.info["penalty"]}
        )
    stamp = "-".join(str(getattr(options, name)) for name, spec in specs(options).items() if spec.extends)
    parts = job.map(
        "bootstrap",
        partial(_refit, method, options, found.info, job.knowledge),
        range(count),
        stamp=stamp,
        last=True,
    )
    found.edges = edges = _with_frequencies(found.edges, _frequencies(parts, "own"))
    found.rules = {
        name: _with_frequencies(one, _frequencies(parts, name)) for name, one in found.rules.items()
    }
    if method.directed:
        arrows = _frequencies(parts, "arrows")
        for name, ends in (
            ("forward", (edges.source, edges.target)),
            ("backward", (edges.target, edges.source)),
        ):
            edges[name] = arrows.reindex(pair_keys(*ends), fill_value=0).to_numpy()
    found.has_probabilities = True
    found.resamples = found.info["bootstrap"] = count
