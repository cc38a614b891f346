"""A table on disk: a chunked, checksummed zarr group that xarray can open."""

import errno
import hashlib
import json
import math
import os
import shutil
import uuid
from dataclasses import dataclass, field, replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from dgm.data.chunks import METADATA, Grid, read_names, write_names, write_node
from dgm.data.spool import HELD_CELLS
from dgm.data.table import BATCH_CELLS, Column, Digest, Table
from dgm.errors import InputError

FORMAT_VERSION = 2  # version 1 had no annotations, labels or declared levels
_PREPARED = ("unseen", "level_of")  # what the preparation may say of a column
CHUNK_CELLS = 500_000


class DamagedStore(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"The store {path} is damaged ({cause}). Delete it, and import the data again.")
        self.details = path, str(cause)

    def __reduce__(self) -> tuple[Any, ...]:
        return DamagedStore, self.details


@dataclass
class Stored:
    """The cells of a store. Unless they are many, they are read only once. It pickles as a handle."""

    path: Path
    shape: tuple[int, int]
    digest: str
    part: str = "values"
    _held: np.ndarray | None = field(default=None, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.path, self.shape, self.digest, self.part)

    @property
    def held(self) -> np.ndarray | None:
        if self._held is None and self.shape[0] * self.shape[1] <= HELD_CELLS:
            self._held = self._read(np.s_[:, :])
        return self._held

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        return self._read(key) if self.held is None else self.held[key]

    def _read(self, key: tuple[slice, slice]) -> np.ndarray:
        try:
            return Grid.open(self.path / self.part)[key]
        except FileNotFoundError as error:
            raise DamagedStore(self.path, "a chunk is missing") from error
        except ValueError as error:
            raise DamagedStore(self.path, "a chunk is cut or corrupt") from error


def _description(path: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((path / METADATA).read_bytes())["attributes"]["dgm"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def is_store(path: Path) -> bool:
    return _description(path) is not None


def stored_digest(path: Path) -> str | None:
    return (_description(path) or {}).get("digest")


def _checksum(about: dict[str, Any], shape: tuple[int, ...], names: list[str]) -> str:
    return hashlib.sha256(json.dumps([about, shape, names], sort_keys=True).encode()).hexdigest()


def _open_annotations(cells: Stored, about: dict[str, Any]) -> Table:
    columns = tuple(
        Column(name, kind, tuple(levels), content=content) for name, kind, levels, content in about["columns"]
    )
    return Table(replace(cells, part="annotations")[:, :], columns)


def open_store(path: Path) -> Table:
    about = _description(path)
    if about is None:
        raise DamagedStore(path, "its zarr.json is missing or unreadable")
    version, checksum = about.get("format_version"), about.pop("checksum", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"The store {path} has format {version}, and this dgm reads up to {FORMAT_VERSION}. Upgrade dgm."
        )
    try:
        shape, names = Grid.open(path / "values").shape, read_names(path / "variable")
    except (ValueError, FileNotFoundError) as error:
        raise DamagedStore(path, "its description is unreadable") from error
    if checksum != _checksum(about, shape, names):
        raise DamagedStore(path, "its description fails the checksum")
    columns = [Column(name) for name in names]
    for j, kind, levels, knots in about["typed"]:
        columns[j] = Column(names[j], kind, tuple(levels), tuple(map(tuple, knots)))
    for j, label in about.get("labels", ()):
        columns[j] = replace(columns[j], label=label)
    for name in _PREPARED:
        for j, value in about.get(name, ()):
            columns[j] = replace(columns[j], **{name: value})
    for j, levels in about.get("declared_levels", ()):
        columns[j] = replace(columns[j], declared_levels=tuple(levels))
    cells = Stored(path.absolute(), shape, about["digest"])
    annotations = _open_annotations(cells, about["annotations"]) if about.get("annotations") else None
    return Table(cells, tuple(columns), about["covariance_of"], tuple(about["notes"]), annotations)


def _write_cells(table: Table, path: Path, derived: bool) -> str:
    """Returns the digest."""
    n, p = table.values.shape
    rows = min(n, max(1, BATCH_CELLS // p))  # a batch is then a whole number of chunks
    if n * p <= HELD_CELLS:  # it is read at once, so its last chunks need not be padded out
        rows = math.ceil(n / math.ceil(n / rows))
    width = math.ceil(p / math.ceil(rows * p / CHUNK_CELLS))
    values = Grid.create(path / "values", (n, p), (rows, width), "variable")
    blocks = ((start, table.read(slice(start, min(start + rows, n)))) for start in range(0, n, rows))
    if derived:
        return hashlib.sha256(b"".join(starmap(values.write, blocks))).hexdigest()
    digest = Digest(table)
    for start, block in blocks:
        values.write(start, block)
        digest.add(block)
    return str(digest)


def _write(table: Table, path: Path, derived: bool) -> None:
    digest, names = _write_cells(table, path, derived), table.names.tolist()
    write_names(path / "variable", names)
    if annotations := table.annotations:
        n, p = annotations.values.shape
        chunk = min(n, max(1, CHUNK_CELLS // p)), p
        Grid.create(path / "annotations", (n, p), chunk, "annotation").write(0, annotations.read())
    about = {
        "format_version": FORMAT_VERSION,
        "digest": digest,
        "covariance_of": table.covariance_of,
        "notes": table.notes,
        "typed": [
            (j, column.kind, column.levels, column.knots)
            for j, column in enumerate(table.columns)
            if column.levels or column.knots
        ],
        **{f: [(j, fact) for j, c in enumerate(table.columns) if (fact := getattr(c, f))] for f in _PREPARED},
        "labels": [(j, column.label) for j, column in enumerate(table.columns) if column.label],
        "declared_levels": [(j, c.declared_levels) for j, c in enumerate(table.columns) if c.declared_levels],
        "annotations": annotations
        and {
            "digest": annotations.digest,
            "columns": [(c.name, c.kind, c.levels, c.content) for c in annotations.columns],
        },
    }
    about["checksum"] = _checksum(about, table.values.shape, names)
    write_node(path, "group", attributes={"dgm": about})
    for file in path.rglob("*"):
        if file.is_file():
            with file.open("r+b") as opened:
                os.fsync(opened.fileno())


def is_intact(path: Path) -> bool:
    """Whether every chunk of the store can be read."""
    try:
        for _ in open_store(path).batches():
            pass
    except DamagedStore:
        return False
    return True


def require_free(path: Path) -> None:
    """Refuse a path that holds anything but an empty folder or a store."""
    if path.exists() and not is_store(path) and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not a dgm store. Choose another name.")


def _differences(new: Path, old: Path) -> set[str]:
    """Whether the new store has "added" parts that the old one lacks, or "changed" some that it has."""
    now, before = _description(new) or {}, _description(old) or {}
    parts = [
        part
        for part in ("digest", "annotations", "labels", "declared_levels")
        if (now.get(part) or None) != (before.get(part) or None)
    ]
    return {"changed" if before.get(part) or part == "digest" else "added" for part in parts}


def write_store(table: Table, path: Path, *, derived: bool = False) -> Table:
    """Store the table, wholly or not at all. Only a damaged or poorer copy of it is ever replaced.

    A `derived` table identifies no run, so its chunks' checksums serve as its digest. It stays in memory.
    """
    require_free(path)
    path = path.absolute()
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        _write(table, partial, derived)
        if is_store(path):
            if _differences(partial, path) - {"added"}:
                raise InputError(f"{path} already holds another table. Delete it, or choose another name.")
            if _differences(partial, path) or not is_intact(path):
                shutil.rmtree(path)
        try:
            partial.rename(path)
        except OSError as error:  # the same table is there already, perhaps from a concurrent job
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST) or _differences(partial, path):
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    if not derived:
        return open_store(path)
    shape = table.values.shape
    held = table.read() if table.held is not None and shape[0] * shape[1] <= HELD_CELLS else None
    return replace(table, values=Stored(path, shape, str(stored_digest(path)), _held=held))
