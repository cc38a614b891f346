"""Files that are either whole or absent."""

import json
import os
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from dgm.errors import InputError

Arrays = dict[str, np.ndarray]

FORMAT_VERSION = 2  # of a run folder and the records in it
CHECKSUM_BYTES = 4


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write under another name, then rename. If `durable`, wait for the disk in between."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _checksum(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    crc, step = 0, 1 << 22
    for start in range(0, size, step):
        crc = zlib.crc32(file.read(min(step, size - start)), crc)
    return crc.to_bytes(CHECKSUM_BYTES)


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file followed by its CRC-32, which exposes a power cut without a wait for the disk."""
    with atomic_write(path, durable=False) as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.write(_checksum(file, file.tell()))


def load_arrays(path: Path) -> Arrays | None:
    """The arrays, or None if the file is missing, cut or corrupt."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return None
    with file:
        size = file.seek(0, os.SEEK_END) - CHECKSUM_BYTES
        if size <= 0 or _checksum(file, size) != file.read():
            return None
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            return dict(archive)


def save_record(path: Path, record: Mapping[str, Any], *, durable: bool = True) -> None:
    with atomic_write(path, durable=durable) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1).encode())


def load_record(path: Path) -> dict[str, Any] | None:
    """What `save_record` wrote, or None if the file is missing or is anything else."""
    try:
        record = json.loads(path.read_bytes())
        newer = record.pop("format_version") > FORMAT_VERSION
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        return None
    if newer:
        raise InputError(f"{path} was written by a newer version of dgm. Upgrade dgm to use it.")
    return record
