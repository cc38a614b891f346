"""The main job: from data and settings to a result."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from dgm.data.options import ReadOptions
from dgm.engine.executors import Executor, Threads
from dgm.engine.progress import Progress
from dgm.engine.resources import allocated_cores
from dgm.engine.run import Run
from dgm.errors import DgmWarning, InputError
from dgm.keywords import FitKeywords, spelled_out
from dgm.methods.registry import METHODS
from dgm.options import COUNT, convert
from dgm.pipeline.runs import conclude, open_run
from dgm.pipeline.settings import Settings
from dgm.pipeline.solving import solve
from dgm.prepare.options import PrepareOptions
from dgm.results.result import Result

SMALL_FILE_BYTES = 32_000_000  # a smaller file is quicker to read again than to store


def _is_small(data: Any) -> bool:
    """Whether the data is in memory already, or can safely be."""
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        return path.is_file() and path.stat().st_size < SMALL_FILE_BYTES
    return isinstance(data, pd.DataFrame | np.ndarray) and not isinstance(data, np.memmap)


@contextmanager
def _executor(progress: Progress, workers: int, cluster: dict[str, Any]) -> Iterator[Executor]:
    if not cluster:
        yield Threads(workers)
        return
    from dgm.engine.connections import connect

    with connect(progress, workers, **cluster) as executor:
        yield executor


@spelled_out(ReadOptions, PrepareOptions, **{name: method.options for name, method in METHODS.items()})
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
    **options: Unpack[FitKeywords],
) -> Result:
    """Learn a graph from a table.

    Most tables need no option. Every option of the command `dgm fit` is a keyword here, with underscores.

    Parameters
    ----------
    data : DataFrame, array, AnnData or path
        Observations in rows. A path names a table, or a store made by `import_data`.
    method : str
        Undirected: "quasi-bayes", "lasso", "scaled-lasso", "glasso", "shrinkage" or "inverse".
        Directed: "pc", "search" or "dag-mcmc".
    seed : int
        The seed of all random numbers.
    out : path, optional
        A folder that keeps the work and the result. Repeating the call resumes it. Without it, no file
        is left behind.
    workers : int, optional
        How many threads to use. The default is one per allocated core.
    client : distributed.Client, optional
        Send the work to this Dask cluster.
    scheduler : str, optional
        Send the work to the Dask cluster at this address.
    dashboard : bool
        Work on a local Dask cluster, and print its dashboard's address.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the data or an option cannot be used. The message names the cause and a remedy.

    Examples
    --------
    >>> data = dgm.simulate(p=6, graph="band", degree=2).data
    >>> result = dgm.fit(data)
    >>> len(result.edges(threshold=0.9))
    5
    """
    settings = Settings.parse(data, method, seed, dict(options))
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
