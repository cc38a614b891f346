"""A stored table is prepared once. Resumed runs and array tasks read back what the stages made of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from dgm.data.moments import moments
from dgm.data.store import is_store, open_store
from dgm.data.table import Column, Table
from dgm.engine.files import list_folder, load_arrays, load_record, save_arrays, save_record
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.model.rows import Rows
from dgm.model.terms import Terms
from dgm.prepare.account import Account
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import shareable

PREPARED = "prepared"  # the commit that follows the last stage

Stage = Callable[[Context, Dataset], Dataset]


def _opened(data: Table) -> dict[Path, Table]:
    """For `data.cached`. An array task comes by here in every round, and reads each store only once."""
    return {}


class Commits:
    """Datasets in a job's folder. Each names its tables, so one that a stage leaves alone is stored once."""

    def __init__(self, job: Job) -> None:
        self.job, self.folder = job, job.folder if job.table.path else None
        self.tables = {"": job.table}  # by the names of their stores
        self.saved: dict[str, tuple[Dataset, Account]] = {}

    def load(self, name: str = PREPARED) -> tuple[Dataset, Account] | None:
        """What `save` was given, unless it was not stored or any part is lost."""
        if name in self.saved:
            return self.saved[name]
        if not self.folder or f"{name}.json" not in list_folder(self.folder):
            return None
        if (record := load_record(self.folder / f"{name}.json")) is None:
            return None
        opened = self.job.table.cached(_opened)
        for store in set(record["tables"].values()) - set(self.tables):
            if not is_store(path := self.folder / f"{store}.zarr"):
                return None
            self.tables[store] = opened[path] = opened.get(path) or open_store(path)
        if (arrays := load_arrays(self.folder / f"{name}.npz")) is None:
            return None
        columns = tuple(Column(name, kind, tuple(levels)) for name, kind, levels in record["covariates"])
        covariates = Terms(arrays.pop("covariates"), columns)
        tables = {field: self.tables[store] for field, store in record["tables"].items()}
        return Dataset(tables["nodes"], covariates, Rows(**arrays), tables.get("residuals")), Account(
            **record["account"]
        )

    def _store(self, table: Table, name: str) -> str:
        known = next((store for store, stored in self.tables.items() if stored is table), None)
        if known is None:  # a new table object lets go of the samples that the stages cached
            self.tables[name] = shareable(self.job, replace(table), name)
            self.tables[name].inherit(table, profile, moments)
        return name if known is None else known

    def save(self, dataset: Dataset, account: Account, name: str = PREPARED) -> tuple[Dataset, Account]:
        """The same dataset, where other processes can read it if they can read the data."""
        stores = {"nodes": self._store(dataset.nodes, name)}
        if dataset.residuals:
            stores["residuals"] = self._store(dataset.residuals, f"{name}-residuals")
        if self.folder:
            facts = {name: fact for name, fact in vars(dataset.rows).items() if fact is not None}
            save_arrays(self.folder / f"{name}.npz", facts | {"covariates": dataset.covariates.cells})
            covariates = [(column.name, column.kind, column.levels) for column in dataset.covariates.columns]
            record = {"tables": stores, "covariates": covariates, "account": vars(account)}
            save_record(self.folder / f"{name}.json", record)
        tables = {field: self.tables[store] for field, store in stores.items()}
        self.saved[name] = replace(dataset, nodes=tables["nodes"], residuals=tables.get("residuals")), account
        return self.saved[name]

    def run(self, stages: Sequence[Stage], context: Context, dataset: Dataset) -> Dataset:
        """Each stage in turn, unless their outcome is committed. That is done if other processes need it."""
        name = f"after-{stages[-1].__name__}"
        if committed := self.load(name):
            vars(context.account).update(vars(committed[1]))
            return committed[0]
        for stage in stages:
            dataset = stage(context, dataset)
        return self.save(dataset, context.account, name)[0] if self.job.executor.distributed else dataset
