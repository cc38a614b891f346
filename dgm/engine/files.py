"""Files that are either whole or absent."""

import errno
import json
import os
import shutil
import struct
import tempfile
import time
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from dgm.errors import InputError

T = TypeVar("T")
Arrays = dict[str, np.ndarray]

FORMAT_VERSION = 2  # of a run folder and the records in it
CHECKSUM_BYTES = 4
STALE_TRIES = 8
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LENGTHS_AT = 26  # in a zip member's header: those of the two fields between it and the contents


def _unless_missing(read: Callable[[], T]) -> T | None:
    """NFS fails a read with ESTALE once another node has replaced the file, so open it again."""
    for attempt in range(STALE_TRIES):
        try:
            return read()
        except (FileNotFoundError, NotADirectoryError):
            break
        except OSError as error:
            if error.errno != errno.ESTALE or attempt == STALE_TRIES - 1:
                raise
            time.sleep(0.01 * 2**attempt)
    return None


def read_text(path: Path) -> str:
    """Of a log, which may not exist."""
    return _unless_missing(lambda: path.read_text(encoding="utf-8", errors="replace")) or ""


def list_folder(path: Path) -> list[str]:
    """The names in a folder, if it exists. Listing also makes NFS forget that a file was not there before."""
    return _unless_missing(lambda: [entry.name for entry in path.iterdir()]) or []


def remove(path: Path) -> None:
    """On NFS a file that is open somewhere lingers under another name, and its folder stays."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def is_full(folder: Path) -> bool:
    """Only a write shows that a quota is spent, and NFS refuses one only when it reaches the server."""
    try:
        with tempfile.TemporaryFile(dir=folder, prefix=".", suffix=".partial") as file:
            file.write(os.urandom(1_000_000))  # zeros could be compressed away
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return error.errno in NO_ROOM
    return False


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
    crc, step = 0, 1 << 18  # stays in the cache
    for start in range(0, size, step):
        crc = zlib.crc32(file.read(min(step, size - start)), crc)
    return crc.to_bytes(CHECKSUM_BYTES)


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file followed by its CRC-32, which exposes a power cut without a wait for the disk."""
    with atomic_write(path, durable=False) as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.write(_checksum(file, file.tell()))


def _members(file: IO[bytes]) -> Iterator[tuple[str, np.ndarray]]:
    """Straight from the file. `np.load` would check every byte again, and copy it twice."""
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            file.seek(member.header_offset + _LENGTHS_AT)
            file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
            yield member.filename.removesuffix(".npy"), np.lib.format.read_array(file, allow_pickle=False)


def load_arrays(path: Path) -> Arrays | None:
    """The arrays, or None if the file is missing, cut or corrupt."""

    def read() -> Arrays | None:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END) - CHECKSUM_BYTES
            if size <= 0 or _checksum(file, size) != file.read():
                return None
            return dict(_members(file))

    return _unless_missing(read)


def stored_checksum(path: Path) -> bytes | None:
    """What `save_arrays` put at the end of a file. It changes only with the contents."""

    def read() -> bytes:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - CHECKSUM_BYTES))
            return file.read()

    return _unless_missing(read)


def save_record(path: Path, record: Mapping[str, Any], *, durable: bool = True) -> None:
    with atomic_write(path, durable=durable) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, **record}).encode())


def load_record(path: Path) -> dict[str, Any] | None:
    """What `save_record` wrote, or None if the file is missing or is anything else."""
    try:
        record = json.loads(_unless_missing(path.read_bytes) or b"")
        newer = record.pop("format_version") > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    if newer:
        raise InputError(f"{path} was written by a newer version of dgm. Upgrade dgm to use it.")
    return record
