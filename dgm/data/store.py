"""A table on disk: a chunked, checksummed zarr group."""

import hashlib
from dataclasses import astuple
from pathlib import Path

import zarr
from zarr.codecs import Crc32cCodec

from dgm.data.table import Column, Table

FORMAT_VERSION = 1


def is_store(path: Path) -> bool:
    return (path / "zarr.json").is_file()


def write_store(table: Table, path: Path) -> Table:
    group = zarr.create_group(path, overwrite=True)
    array = group.create_array(
        "values", shape=table.values.shape, dtype="f8", chunks=(1024, 1024), compressors=Crc32cCodec()
    )
    digest = hashlib.sha256(repr((table.columns, table.covariance_of)).encode())
    for rows, block in table.batches():
        array[rows] = block
        digest.update(block.tobytes())
    group.update_attributes(
        {
            "format_version": FORMAT_VERSION,
            "columns": [astuple(column) for column in table.columns],
            "digest": digest.hexdigest(),
            "covariance_of": table.covariance_of,
        }
    )
    return open_store(path)


def open_store(path: Path) -> Table:
    group = zarr.open_group(path, mode="r")
    about = group.attrs.asdict()
    columns = tuple(Column(name, kind, tuple(levels)) for name, kind, levels in about["columns"])
    return Table(group["values"], columns, about["digest"], path.absolute(), about["covariance_of"])
