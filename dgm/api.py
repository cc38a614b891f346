"""The main job: from data and settings to a result."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgm.engine.executors import Executor, Threads
from dgm.engine.progress import Progress
from dgm.engine.resources import allocated_cores
from dgm.engine.run import Run
from dgm.errors import DgmWarning, InputError
from dgm.options import COUNT, convert
from dgm.pipeline.runs import conclude, open_run
from dgm.pipeline.settings import Settings
from dgm.pipeline.stages import solve
from dgm.results.result import Result

SMALL_FILE_BYTES = 32_000_000  # a smaller file is quicker to read again than to store


def _is_small(data: Any) -> bool:
    """Whether the data is in memory already, or can safely be."""
    if isinstance(data, str | os.PathLike):
        return Path(data).is_file() and Path(data).stat().st_size < SMALL_FILE_BYTES
    return isinstance(data, pd.DataFrame | np.ndarray) and not isinstance(data, np.memmap)


@contextmanager
def _executor(progress: Progress, workers: int, cluster: dict[str, Any]) -> Iterator[Executor]:
    if not cluster:
        yield Threads(workers)
        return
    from dgm.engine.connections import connect

    with connect(progress, workers, **cluster) as executor:
        yield executor


def fit(
    data: Any,
    method: str = "quasi-bayes",
    *,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    client: Any = None,
    scheduler: str | None = None,
    dashboard: bool = False,
    **options: Any,
) -> Result:
    """Learn a graph from a DataFrame, an array or a file.

    `out` is a folder that keeps the work and the result: repeating the call resumes it. Without
    it, no file is left behind. The work runs on `workers` threads, by default one per allocated
    core, unless it is sent to a Dask cluster: a `client`, the address of a `scheduler`, or a local
    one with a `dashboard`. `options` are those of `dgm fit --help`, with underscores.
    """
    settings = Settings.parse(data, method, seed, options)
    places = {"client": client, "scheduler": scheduler, "dashboard": dashboard}
    cluster = {name: value for name, value in places.items() if value}
    if len(cluster) > 1:
        raise InputError(
            f"Give only one of {' and '.join(cluster)}. A running cluster has its own dashboard."
        )
    workers = allocated_cores() if workers is None else convert("workers", COUNT, workers)
    run = None if out is None else Run(out)
    progress = run.progress if run else Progress()
    with ExitStack() as stack:
        if run:
            stack.enter_context(run.driving())
            table = open_run(run, data, settings, stored=bool(cluster) or not _is_small(data))
            if isinstance(table, Result):
                return table
        else:
            table = settings.read(data)
        with _executor(progress, workers, cluster) as executor:
            result = solve(settings.job(table, executor, run.units if run else None, progress), settings)
        if run:
            conclude(run, result)
    for message in result.estimate.warnings:
        warnings.warn(message, DgmWarning, stacklevel=2)
    return result
