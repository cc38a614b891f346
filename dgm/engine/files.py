"""Files that are either whole or absent."""

import os
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

Arrays = dict[str, np.ndarray]


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Write under another name, flush to the disk, then rename."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> Arrays | None:
    """The arrays, or None if the file is missing, cut or fails its checksums."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
        return None
