"""What was submitted, as every job reads it back. It is plain JSON: no function is stored."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dgm.cluster.jobs import Jobs
from dgm.cluster.site import Site
from dgm.data.options import ReadOptions
from dgm.data.store import open_store
from dgm.data.table import Table
from dgm.engine.code import installed_code, require_code
from dgm.engine.files import load_record, save_record
from dgm.errors import InputError
from dgm.options import FILE, flag, specs
from dgm.pipeline.settings import Settings


def _file_options(settings: Settings) -> list[str]:
    groups = (settings.preparation, settings.options)
    return [name for group in groups for name, spec in specs(group).items() if spec.type is FILE]


def refuse_objects(settings: Settings) -> None:
    for name, value in settings.given.items():
        if callable(value) or (name in _file_options(settings) and not isinstance(value, str | Path)):
            raise InputError(
                f"A Slurm job cannot be handed a Python object. Give {flag(name)} as text or a file."
            )


@dataclass(frozen=True)
class Order:
    settings: Settings
    store: str  # relative to the run, or else as the user named it
    site: Site
    scheduler: str | None  # of a cluster that stands in for worker jobs
    copies: dict[str, str]  # of the options' files, relative to the run
    code: str = field(default_factory=installed_code)

    @classmethod
    def new(cls, jobs: Jobs, settings: Settings, store: str, site: Site, scheduler: str | None) -> "Order":
        """Options' files are copied, so that editing one cannot change a run that is under way."""
        copies = {}
        for name in _file_options(settings):
            if source := settings.given.get(name):
                (folder := jobs.folder / name).mkdir(parents=True, exist_ok=True)
                copy = Path(shutil.copy(Path(source).expanduser(), folder))
                copies[name] = str(copy.relative_to(jobs.run.path))
        return cls(settings, store, site, scheduler, copies)

    def save(self, jobs: Jobs) -> None:
        save_record(jobs.order, vars(self) | {"settings": self.settings.described(), "site": vars(self.site)})

    @classmethod
    def load(cls, jobs: Jobs) -> "Order | None":
        if (record := load_record(jobs.order)) is None:
            return None
        described = record["settings"]
        given: dict[str, Any] = described["options"]
        # What the files for reading said is in the store, so the nodes need not see them.
        read = {name: None for name, spec in specs(ReadOptions).items() if spec.type is FILE}
        copies = {name: jobs.run.path / copy for name, copy in record["copies"].items()}
        settings = Settings.parse(
            described["data"], described["method"], described["seed"], given | read | copies
        )
        record.update(settings=replace(settings, given=given), site=Site(**record["site"]))
        return cls(**record)

    def table(self, jobs: Jobs) -> Table:
        """The data, unless it or the run has changed since the order was given."""
        require_code(self.code)
        table = open_store(jobs.run.path / self.store)
        if vars(self.settings.fingerprint(table)) != (jobs.run.record() or {}).get("fingerprint"):
            raise InputError(f"{table.path} or the run's settings have changed since the job was submitted.")
        return table
