"""Rows that are too many for memory wait in a file."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

HELD_CELLS = 16_000_000  # more than this stay on disk while they are read


@dataclass
class Mapped:
    """An array in a file. Each read maps it anew, so that the pages read do not pile up in memory."""

    file: Path | IO[bytes]
    shape: tuple[int, ...]
    dtype: Any = np.float64
    offset: int = 0
    order: Any = "C"

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        cells = np.memmap(self.file, self.dtype, "r", self.offset, self.shape, self.order)
        return np.array(cells[key], np.float64, order="C")


def spool(blocks: Iterable[np.ndarray], width: int, folder: Path | None) -> np.ndarray | Mapped:
    """Stack blocks of rows in memory or, once they are many, in a nameless file in `folder`."""
    blocks = iter(blocks)
    held, count = [np.empty((0, width))], 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count * width > HELD_CELLS:
            break
    else:
        return np.concatenate(held)
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (it lives as long as the array)
    while held:
        file.write(np.ascontiguousarray(held.pop(0)).data)
    for block in blocks:
        file.write(np.ascontiguousarray(block).data)
        count += len(block)
    file.flush()
    return Mapped(file, (count, width))
