"""What was submitted, as every job reads it back. It is plain JSON: no function is stored."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dgm.cluster.jobs import Jobs
from dgm.cluster.site import Site
from dgm.data.store import open_store
from dgm.data.table import Table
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
    store: Path
    site: Site
    scheduler: str | None  # of a cluster that stands in for worker jobs

    def save(self, jobs: Jobs) -> None:
        """Options' files are copied, so that editing one cannot change a run that is under way."""
        copies = {}
        for name in _file_options(self.settings):
            if source := self.settings.given.get(name):
                (folder := jobs.folder / name).mkdir(parents=True)
                copies[name] = shutil.copy(Path(source).expanduser(), folder)
        record = {"store": str(self.store), "site": vars(self.site), "scheduler": self.scheduler}
        save_record(jobs.order, self.settings.described() | record | {"copies": copies})

    @classmethod
    def load(cls, jobs: Jobs) -> "Order | None":
        if (record := load_record(jobs.order)) is None:
            return None
        given: dict[str, Any] = record["options"]
        settings = Settings.parse(record["data"], record["method"], record["seed"], given | record["copies"])
        return cls(
            replace(settings, given=given), Path(record["store"]), Site(**record["site"]), record["scheduler"]
        )

    def table(self, jobs: Jobs) -> Table:
        """The data, unless it or the run has changed since the order was given."""
        table = open_store(self.store)
        if vars(self.settings.fingerprint(table)) != (jobs.run.record() or {}).get("fingerprint"):
            raise InputError(
                f"{self.store}, the run's settings or dgm has changed since the job was submitted."
            )
        return table
