"""The beginning and the end of a fit that keeps its work in a folder."""

from pathlib import Path
from typing import Any

from dgm.data.table import Table
from dgm.engine.fingerprint import Fingerprint
from dgm.engine.run import Run
from dgm.errors import InputError, log
from dgm.methods.registry import METHODS
from dgm.pipeline.checks import check_roles
from dgm.pipeline.settings import Settings
from dgm.pipeline.versions import STAGES
from dgm.results.overwriting import find_inputs
from dgm.results.result import Result, load


def _finished_by(run: Run, settings: Settings) -> Fingerprint | None:
    """The run's fingerprint, if it is finished and its command had the same options, with the same files."""
    if run.state()["state"] != "finished" or not (record := run.record()):
        return None
    try:
        command = load(run.path, edges_only=True).settings
    except InputError:  # the result is lost, and has to be written again
        return None
    before, now = Fingerprint.stored(record["fingerprint"]), settings.fingerprint(None)
    same_files = all(now.settings.get(name) == before.settings.get(name) for name in settings.given)
    return before if same_files and command | {"data": settings.source} == settings.described() else None


def _is_read_otherwise(run: Run, settings: Settings, before: Fingerprint) -> bool:
    """Whether only dgm's way of reading can have changed: the files are untouched since it read them."""
    if before.stages.get("reading") == STAGES["reading"] or settings.source is None:
        return False
    started = (run.state().get("round") or {}).get("started", 0)
    same_name = load(run.path, edges_only=True).settings["data"] == settings.source
    paths = map(Path, find_inputs(settings.described()))
    return same_name and all(
        path.is_file() and max(path.stat().st_mtime, path.stat().st_ctime) < started for path in paths
    )


def _left_as_it_is(run: Run) -> Result:
    log.warning(
        f"{run.path} is finished, and is left as it is. This version of dgm has other defaults or arithmetic "
        "than the one that made it: to fit the data again, choose another --out."
    )
    return load(run.path)


def open_run(run: Run, data: Any, settings: Settings, *, stored: bool) -> Table | Result:
    """Read the data, into a store if it is to be `stored`, and tie the run to it and to the settings.

    If the same command finished the run, and only dgm has changed since, its result stands and is returned.
    """
    before = _finished_by(run, settings)
    if before and _is_read_otherwise(run, settings, before):
        return _left_as_it_is(run)
    table = settings.read(data, run.incoming if stored else None)
    fingerprint, own_store = settings.fingerprint(table), run.path / "data.zarr"
    if before and fingerprint != before and fingerprint.has_data_of(before):
        return _left_as_it_is(run)
    if table.path == run.incoming and Path(settings.source or "").expanduser().resolve() == own_store:
        raise InputError(f"This fit would replace {own_store}, which is its input. Choose another --out.")
    knowledge = settings.knowledge(table)
    check_roles(table, knowledge, settings.preparation, METHODS[settings.method])  # bad input changes no run
    run.bind(fingerprint)
    for note in table.notes:
        run.progress.write(note)
    return run.keep(table)


def conclude(run: Run, result: Result) -> None:
    result.save(run.path)
    run.progress.write(result.summary())
    run.finish(result.info)
