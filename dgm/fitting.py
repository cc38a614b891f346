"""The main job: from data and settings to a result."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from threadpoolctl import threadpool_limits

from dgm.data.knowledge import read_knowledge
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.engine.executors import Threads
from dgm.engine.job import Job
from dgm.errors import DgmWarning, InputError
from dgm.methods.registry import METHODS
from dgm.options import choice, convert, flag, parse, specs
from dgm.prepare.options import PrepareOptions
from dgm.prepare.pipeline import estimate
from dgm.results.result import Result


@dataclass(frozen=True)
class Settings:
    """Everything besides the data that decides the result."""

    method: str
    seed: int
    reading: ReadOptions
    preparation: PrepareOptions
    options: Any

    @classmethod
    def parse(cls, method: str, seed: int, given: dict[str, Any]) -> "Settings":
        method = convert("method", choice(*METHODS), method)
        groups = (ReadOptions, PrepareOptions, METHODS[method].options)
        known = [name for group in groups for name in specs(group)]
        if unknown := [
            flag(name) for name, value in given.items() if name not in known and value is not None
        ]:
            raise InputError(
                f"The method {method} does not take {', '.join(unknown)}. It takes {', '.join(map(flag, known))}."
            )
        seed = convert("seed", click.IntRange(min=0), seed)
        return cls(method, seed, *(parse(group, given) for group in groups))


def fit(
    data: Any,
    method: str = "quasi-bayes",
    *,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    **options: Any,
) -> Result:
    """Learn a graph from a DataFrame, an array or a file."""
    settings = Settings.parse(method, seed, options)
    run = Path(out).absolute() if out else None
    table = open_table(data, settings.reading, run / "data.zarr" if run else None)
    knowledge = read_knowledge(settings.preparation.knowledge, table)
    job = Job(table, settings.seed, knowledge, Threads(workers or os.cpu_count() or 1), run and run / "units")
    with threadpool_limits(1):
        found, prepared = estimate(job, settings.preparation, METHODS[settings.method], settings.options)
        result = Result.build(found, prepared, {"method": settings.method, "seed": settings.seed})
    if run:
        result.save(run)
    for message in found.warnings:
        warnings.warn(message, DgmWarning, stacklevel=2)
    return result
