"""A table on disk: a chunked, checksummed zarr group that xarray can open.

zarr is imported only when a store is used, since that takes longer than a small fit.
"""

import errno
import hashlib
import json
import os
import shutil
import uuid
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dgm.data.spool import HELD_CELLS
from dgm.data.table import BATCH_CELLS, Column, Digest, Table
from dgm.errors import InputError

FORMAT_VERSION = 2  # version 1 had no annotations, labels or declared levels
_PREPARED = ("unseen", "level_of")  # what the preparation may say of a column
CHUNK_CELLS = 500_000
# zarr reads a lost chunk as the fill value, so the fill value is one that no table holds.
LOST = np.inf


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
    held: np.ndarray | None = field(default=None, init=False, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.path, self.shape, self.digest, self.part)

    @cached_property
    def _array(self) -> Any:
        import zarr

        return zarr.open_array(self.path / self.part, mode="r")

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        if self.held is None and self.shape[0] * self.shape[1] <= HELD_CELLS:
            self.held = self._read(np.s_[:, :])
        return self._read(key) if self.held is None else self.held[key]

    def _read(self, key: tuple[slice, slice]) -> np.ndarray:
        try:
            cells = self._array[key]
        except (ValueError, TypeError, KeyError, FileNotFoundError) as error:
            raise DamagedStore(self.path, "a chunk is cut or corrupt") from error
        if (cells == LOST).any():
            raise DamagedStore(self.path, "a chunk is missing")
        return cells


def _description(path: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((path / "zarr.json").read_bytes())["attributes"]["dgm"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def is_store(path: Path) -> bool:
    return _description(path) is not None


def _checksum(about: dict[str, Any], shape: tuple[int, ...], names: list[str]) -> str:
    return hashlib.sha256(json.dumps([about, shape, names], sort_keys=True).encode()).hexdigest()


def _open_annotations(cells: Stored, about: dict[str, Any]) -> Table:
    columns = tuple(
        Column(name, kind, tuple(levels), content=content) for name, kind, levels, content in about["columns"]
    )
    return Table(replace(cells, part="annotations")[:, :], columns)


def open_store(path: Path) -> Table:
    import zarr

    about = _description(path)
    if about is None:
        raise DamagedStore(path, "its zarr.json is missing or unreadable")
    version, checksum = about.get("format_version"), about.pop("checksum", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"The store {path} has format {version}, and this dgm reads up to {FORMAT_VERSION}. Upgrade dgm."
        )
    try:
        shape = zarr.open_array(path / "values", mode="r").shape
        names = np.asarray(zarr.open_array(path / "variable", mode="r")[:]).tolist()
    except (ValueError, TypeError, KeyError, FileNotFoundError) as error:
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
    cells = Stored(path.absolute(), (shape[0], shape[1]), about["digest"])
    annotations = _open_annotations(cells, about["annotations"]) if about.get("annotations") else None
    return Table(cells, tuple(columns), about["covariance_of"], tuple(about["notes"]), annotations)


def _write(table: Table, path: Path) -> None:
    import zarr
    from zarr.codecs import Crc32cCodec

    n, p = shape = table.values.shape
    rows = min(n, max(1, BATCH_CELLS // p))  # a batch is then a whole number of chunks
    across = -(-rows * p // CHUNK_CELLS)
    group = zarr.create_group(path)
    common: dict[str, Any] = {"compressors": Crc32cCodec(), "config": {"write_empty_chunks": True}}
    chunks, dimensions = (rows, -(-p // across)), ("observation", "variable")
    values = group.create_array(
        "values",
        shape=shape,
        dtype="f8",
        chunks=chunks,
        fill_value=LOST,
        dimension_names=dimensions,
        **common,
    )
    digest = Digest(table)
    for part, block in table.batches():
        values[part] = block
        digest.add(block)
    names = group.create_array(
        "variable", shape=(p,), dtype=str, chunks=(p,), dimension_names=["variable"], **common
    )
    names[:] = table.names
    if annotations := table.annotations:
        group.create_array(
            "annotations",
            data=annotations.read(),
            chunks=(min(n, max(1, CHUNK_CELLS // annotations.p)), annotations.p),
            fill_value=LOST,
            dimension_names=("observation", "annotation"),
            **common,
        )
    about = {
        "format_version": FORMAT_VERSION,
        "digest": str(digest),
        "covariance_of": table.covariance_of,
        "notes": table.notes,
        "typed": [
            (j, column.kind, column.levels, column.knots)
            for j, column in enumerate(table.columns)
            if column.levels or column.knots
        ],
        **{f: [(j, vars(c)[f]) for j, c in enumerate(table.columns) if vars(c)[f]] for f in _PREPARED},
        "labels": [(j, column.label) for j, column in enumerate(table.columns) if column.label],
        "declared_levels": [(j, c.declared_levels) for j, c in enumerate(table.columns) if c.declared_levels],
        "annotations": annotations
        and {
            "digest": annotations.digest,
            "columns": [(c.name, c.kind, c.levels, c.content) for c in annotations.columns],
        },
    }
    group.update_attributes({"dgm": about | {"checksum": _checksum(about, shape, table.names.tolist())}})
    for file in path.rglob("*"):  # zarr never flushes to the disk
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


def write_store(table: Table, path: Path) -> Table:
    """Store the table, wholly or not at all. Only a damaged or poorer copy of it is ever replaced."""
    require_free(path)
    path = path.absolute()
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        _write(table, partial)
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
    return open_store(path)
