"""Arrays on disk: NumPy's files, and the zarr stores of other programs."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from dgm.data.options import ReadOptions
from dgm.data.readers.cells import from_anndata_group
from dgm.data.readers.objects import from_array
from dgm.data.readers.sheet import Sheet
from dgm.data.spool import Mapped
from dgm.data.store import DamagedStore
from dgm.errors import InputError


def from_npy(path: Path, options: ReadOptions) -> Sheet:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OSError) as error:
        raise InputError(f"Cannot read {path} as a NumPy array of numbers or text: {error}") from None
    sheet = from_array(array, options, str(path))
    if sheet.cells is array:
        order = "C" if array.flags.c_contiguous else "F"
        sheet.cells = Mapped(path.absolute(), array.shape, array.dtype, array.offset, order)
    return sheet


class _Unpacked:
    """An array that xarray wrote, under the CF conventions for missing and packed values."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        fill = array.metadata.fill_value if array.metadata.zarr_format == 2 else array.attrs.get("_FillValue")
        if isinstance(fill, str):  # in format 3, the bytes of a double
            fill = np.frombuffer(base64.b64decode(fill), "<f8")
        marks = [mark for mark in (fill, array.attrs.get("missing_value")) if mark is not None]
        self.missing = np.hstack([[], *marks]).astype(array.dtype)

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        packed, attrs = self.array[key], self.array.attrs
        cells = np.where(np.isin(packed, self.missing), np.nan, packed.astype(float))
        return cells * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0)


def from_zarr(path: Path, options: ReadOptions) -> Sheet:
    """AnnData, or an array: alone, or as the one table of a group."""
    import zarr

    if (path / "values").is_dir() and (path / "variable").is_dir() and not (path / ".zgroup").exists():
        raise DamagedStore(path, "its zarr.json is missing or unreadable")
    try:
        found = zarr.open(path, mode="r")
        arrays = dict(found.arrays()) if isinstance(found, zarr.Group) else {"": found}
    except (ValueError, TypeError, KeyError, FileNotFoundError):
        raise InputError(f"{path} is a folder, and not a readable zarr store. Name a file in it.") from None
    if isinstance(found, zarr.Group) and "obs" in found and "var" in found and "var" not in arrays:
        return from_anndata_group(found, path, options)
    tables = [array for array in arrays.values() if array.ndim == 2 or len(arrays) == 1]
    if len(tables) != 1:
        raise InputError(f"{path} holds {len(tables)} two-dimensional arrays. Give the path of one.")
    array = tables[0]
    sheet = from_array(array, options, str(path))
    dimensions = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    if isinstance(dimensions, tuple | list):  # xarray keeps names in an array named after the dimension
        rows, columns = (list(map(str, np.asarray(arrays.get(name, [])[:]).tolist())) for name in dimensions)
        sheet.names, sheet.row_names = columns or sheet.names, rows
        if sheet.cells is array:
            sheet.cells = _Unpacked(array)
    if absent := array.nchunks - array.nchunks_initialized:
        sheet.notes.append(
            f"{absent:,} of the array's {array.nchunks:,} chunks are not stored, and hold its fill value, "
            f"{array.fill_value}. If they were lost instead, the result is wrong."
        )
    return sheet
