"""The two kinds of zarr (version 3) array that a store holds: cells and names, each chunk with its CRC-32C.

The zarr library reads them too. It takes three times as long, and its import longer than a small fit.
Reading raises FileNotFoundError or ValueError for an array that is damaged, or is stored in another way.
"""

import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

METADATA = "zarr.json"
_WORD = struct.Struct("<I")
_CHECKED = {"name": "crc32c"}
# The library reads a lost chunk as the fill value, so that is one which no table holds.
_CELLS = "float64", "Infinity", {"name": "bytes", "configuration": {"endian": "little"}}
_NAMES = "string", "", {"name": "vlen-utf8", "configuration": {}}


def _layout(kind: tuple[Any, ...], shape: Sequence[int], chunk: Sequence[int]) -> dict[str, Any]:
    data_type, fill, codec = kind
    return {
        "shape": list(shape),
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunk)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": fill,
        "codecs": [codec, _CHECKED],
    }


def write_node(path: Path, node_type: str, **metadata: Any) -> None:
    path.mkdir(parents=True, exist_ok=True)
    (path / METADATA).write_text(json.dumps({"zarr_format": 3, "node_type": node_type, **metadata}))


def _shapes(path: Path, kind: tuple[Any, ...]) -> tuple[Any, Any]:
    """Of the array, and of a chunk."""
    found = json.loads((path / METADATA).read_bytes())
    try:
        shape, chunk = found["shape"], found["chunk_grid"]["configuration"]["chunk_shape"]
        if all(found[name] == value for name, value in _layout(kind, shape, chunk).items()):
            return tuple(shape), tuple(chunk)
    except (KeyError, TypeError):
        pass
    raise ValueError(f"{path} has another layout")


def _write_chunk(path: Path, content: np.ndarray) -> bytes:
    checksum = _WORD.pack(google_crc32c.value(content))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines([content.data, checksum])
    return checksum


def _read_chunk(path: Path, content: np.ndarray) -> None:
    with path.open("rb") as file:
        size = file.readinto(content.data)
        if size != content.nbytes or file.read() != _WORD.pack(google_crc32c.value(content)):
            raise ValueError(f"{path} is cut or corrupt")


def write_names(path: Path, names: Sequence[str]) -> None:
    """The array, like its dimension, is named after its folder."""
    shape = [len(names)]
    write_node(path, "array", **_layout(_NAMES, shape, shape), dimension_names=[path.name])
    parts = [_WORD.pack(len(text)) + text for text in map(str.encode, names)]
    _write_chunk(path / "c/0", np.frombuffer(_WORD.pack(len(parts)) + b"".join(parts), np.uint8))


def read_names(path: Path) -> list[str]:
    _shapes(path, _NAMES)
    _read_chunk(path / "c/0", chunk := np.empty((path / "c/0").stat().st_size - _WORD.size, np.uint8))
    content, names, stop = chunk.tobytes(), [], _WORD.size
    while stop < len(content):
        start = stop + _WORD.size
        stop = start + _WORD.unpack_from(content, stop)[0]
        names.append(content[start:stop].decode())
    return names


def _overlaps(wanted: range, size: int) -> list[tuple[int, slice, slice]]:
    """The chunks of this `size` that a range meets: each one's number, its part, and that part's place."""
    found = []
    for number in range(wanted.start // size, -(-wanted.stop // size)) if wanted else ():
        origin = number * size
        start, stop = max(wanted.start, origin), min(wanted.stop, origin + size)
        found.append(
            (number, slice(start - origin, stop - origin), slice(start - wanted.start, stop - wanted.start))
        )
    return found


@dataclass(frozen=True)
class Grid:
    """An array of cells."""

    path: Path
    shape: tuple[int, int]
    chunk: tuple[int, int]

    @classmethod
    def open(cls, path: Path) -> "Grid":
        return cls(path, *_shapes(path, _CELLS))

    @classmethod
    def create(cls, path: Path, shape: tuple[int, int], chunk: tuple[int, int], across: str) -> "Grid":
        write_node(path, "array", **_layout(_CELLS, shape, chunk), dimension_names=["observation", across])
        return cls(path, shape, chunk)

    def _parts(self, rows: range, columns: range) -> list[tuple[Path, Any, Any]]:
        pairs = product(_overlaps(rows, self.chunk[0]), _overlaps(columns, self.chunk[1]))
        return [(self.path / f"c/{i}/{j}", (a, b), (c, d)) for (i, a, c), (j, b, d) in pairs]

    def write(self, start: int, block: np.ndarray) -> bytes:
        """Whole rows, from the `start` of a chunk to the end of one. Returns their chunks' checksums."""
        chunk, checksums = np.empty(self.chunk, "<f8"), b""
        for path, part, place in self._parts(range(start, start + len(block)), range(self.shape[1])):
            if block[place].shape != self.chunk:
                chunk.fill(np.inf)
            chunk[part] = block[place]
            checksums += _write_chunk(path, chunk)
        return checksums

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        """The slices have no step."""
        rows, columns = (range(size)[part] for size, part in zip(self.shape, key, strict=True))
        assert rows.step == columns.step == 1
        cells, chunk = np.empty((len(rows), len(columns))), np.empty(self.chunk, "<f8")
        for path, part, place in self._parts(rows, columns):
            _read_chunk(path, chunk)
            cells[place] = chunk[part]
        return cells
