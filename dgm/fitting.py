"""The main job: from data and settings to a result."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from dgm.data.knowledge import read_knowledge
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.data.table import Table
from dgm.engine.executors import Executor, Threads
from dgm.engine.fingerprint import Fingerprint
from dgm.engine.job import Job
from dgm.engine.progress import Progress
from dgm.engine.resources import allocated_cores, serial_blas
from dgm.engine.run import Run
from dgm.errors import DgmWarning, InputError
from dgm.methods.registry import METHODS
from dgm.options import COUNT, choice, convert, flag, parse, specs
from dgm.prepare.options import PrepareOptions
from dgm.prepare.pipeline import check, estimate
from dgm.results.result import Result

SMALL_FILE_BYTES = 32_000_000  # a smaller file is quicker to read again than to store


@dataclass(frozen=True)
class Settings:
    """Everything besides the data that decides the result."""

    method: str
    seed: int
    reading: ReadOptions
    preparation: PrepareOptions
    options: Any
    given: dict[str, Any]  # the options that the user set, checked
    source: str | None  # the data's path, as it was typed

    @classmethod
    def parse(cls, data: Any, method: str, seed: int, options: dict[str, Any]) -> "Settings":
        method = convert("method", choice(*METHODS), method)
        groups = (ReadOptions, PrepareOptions, METHODS[method].options)
        known = [name for group in groups for name in specs(group)]
        options = {name: value for name, value in options.items() if value is not None}
        if unknown := [name for name in options if name not in known]:
            raise InputError(_not_taken(method, unknown))
        parsed: list[Any] = [parse(group, options) for group in groups]
        reading, preparation, own = parsed
        given = {name: getattr(group, name) for group in parsed for name in specs(group) if name in options}
        source = os.fspath(data) if isinstance(data, str | os.PathLike) else None
        seed = convert("seed", click.IntRange(min=0), seed)
        return cls(method, seed, reading, preparation, own, given, source)

    def fingerprint(self, table: Table) -> Fingerprint:
        """How the data was read is left out, since its digest covers that."""
        version = METHODS[self.method].version
        return Fingerprint.of(
            table.digest, version, self.preparation, self.options, method=self.method, seed=self.seed
        )

    def described(self) -> dict[str, Any]:
        """As JSON, for the result to show. An object given in place of a file appears as its type."""
        options = {name: _plain(value) for name, value in self.given.items()}
        return {"method": self.method, "seed": self.seed, "data": self.source, "options": options}

    def job(self, table: Table, executor: Executor, folder: Path | None, progress: Progress) -> Job:
        knowledge = read_knowledge(self.preparation.knowledge, table)
        return Job(table, self.seed, knowledge, executor, folder, progress)

    def solve(self, job: Job) -> Result:
        """Run the method from the top. Units that `job.folder` holds are read back."""
        with serial_blas(), job.progress.shown():
            found, prepared = estimate(job, self.preparation, METHODS[self.method], self.options)
            return Result.build(found, prepared, self.described())


def _not_taken(method: str, names: list[str]) -> str:
    own = ", ".join(map(flag, specs(METHODS[method].options)))
    takers = [other for other in METHODS if set(names) <= set(specs(METHODS[other].options))]
    remedy = f"Use --method {' or '.join(takers)}." if takers else "`dgm fit --help` lists all options."
    refused = ", ".join(map(flag, names))
    return f"The method {method} does not take {refused}. Its own options are {own}. {remedy}"


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float) else f"<{type(value).__name__}>"


def _is_small(data: Any) -> bool:
    """Whether the data is in memory already, or can safely be."""
    if isinstance(data, str | os.PathLike):
        return Path(data).is_file() and Path(data).stat().st_size < SMALL_FILE_BYTES
    return isinstance(data, pd.DataFrame | np.ndarray) and not isinstance(data, np.memmap)


def open_run(run: Run, data: Any, settings: Settings, *, stored: bool) -> Table:
    """Read the data, into a store if it is to be `stored`, and tie the run to it and to the settings."""
    table = open_table(data, settings.reading, run.incoming if stored else None)
    knowledge = read_knowledge(settings.preparation.knowledge, table)
    check(table, knowledge, settings.preparation, METHODS[settings.method])  # bad input changes no run
    run.bind(settings.fingerprint(table))
    for note in table.notes:
        run.progress.write(note)
    return run.keep(table)


def conclude(run: Run, result: Result) -> None:
    result.save(run.path)
    run.progress.write(result.summary())
    run.finish(result.info)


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
        else:
            table = open_table(data, settings.reading)
        with _executor(progress, workers, cluster) as executor:
            result = settings.solve(settings.job(table, executor, run.units if run else None, progress))
        if run:
            conclude(run, result)
    for message in result.estimate.warnings:
        warnings.warn(message, DgmWarning, stacklevel=2)
    return result
