"""A stored table is prepared once. Resumed runs and array tasks read that back."""

from dataclasses import asdict, replace

from dgm.data.store import is_store, open_store
from dgm.data.table import Column
from dgm.engine.files import load_arrays, load_record, save_arrays, save_record
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.model.rows import Rows
from dgm.model.terms import Terms
from dgm.prepare.account import Account
from dgm.prepare.rewriting import shareable

_RECORD, _ARRAYS = "preparation.json", "preparation.npz"
_STORES = {"nodes": "prepared", "residuals": "residuals"}


def load_prepared(job: Job) -> tuple[Dataset, Account] | None:
    """What `commit_prepared` was given, unless it was not stored or any part is lost."""
    if not (job.folder and job.table.path):
        return None
    record, arrays = load_record(job.folder / _RECORD), load_arrays(job.folder / _ARRAYS)
    if record is None or arrays is None:
        return None
    stores = {field: job.folder / f"{_STORES[field]}.zarr" for field in record["stored"]}
    if not all(map(is_store, stores.values())):
        return None
    tables = {field: open_store(path) for field, path in stores.items()}
    columns = tuple(Column(name, kind, tuple(levels)) for name, kind, levels in record["covariates"])
    covariates = Terms(arrays.pop("covariates"), columns)
    dataset = Dataset(tables.get("nodes", job.table), covariates, Rows(**arrays), tables.get("residuals"))
    return dataset, Account(**record["account"])


def commit_prepared(job: Job, dataset: Dataset, account: Account) -> tuple[Dataset, Account]:
    """The same dataset, where other processes can read it if they can read the data."""
    # New table objects let go of the samples that the stages cached.
    changed = {
        field: shareable(job, replace(table), name)
        for field, name in _STORES.items()
        if (table := getattr(dataset, field)) not in (None, job.table)
    }
    if job.folder and job.table.path:
        facts = {name: fact for name, fact in vars(dataset.rows).items() if fact is not None}
        save_arrays(job.folder / _ARRAYS, facts | {"covariates": dataset.covariates.cells})
        covariates = [(column.name, column.kind, column.levels) for column in dataset.covariates.columns]
        record = {"stored": list(changed), "covariates": covariates, "account": asdict(account)}
        save_record(job.folder / _RECORD, record)
    return replace(dataset, **changed), account  # type: ignore[arg-type]
