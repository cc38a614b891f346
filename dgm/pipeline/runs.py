"""The beginning and the end of a fit that keeps its work in a folder."""

from typing import Any

from dgm.data.table import Table
from dgm.engine.run import Run
from dgm.methods.registry import METHODS
from dgm.model.statements import read_knowledge
from dgm.pipeline.checks import check_roles
from dgm.pipeline.settings import Settings
from dgm.results.result import Result


def open_run(run: Run, data: Any, settings: Settings, *, stored: bool) -> Table:
    """Read the data, into a store if it is to be `stored`, and tie the run to it and to the settings."""
    table = settings.read(data, run.incoming if stored else None)
    knowledge = read_knowledge(settings.preparation.knowledge, table)
    check_roles(table, knowledge, settings.preparation, METHODS[settings.method])  # bad input changes no run
    run.bind(settings.fingerprint(table))
    for note in table.notes:
        run.progress.write(note)
    return run.keep(table)


def conclude(run: Run, result: Result) -> None:
    result.save(run.path)
    run.progress.write(result.summary())
    run.finish(result.info)
