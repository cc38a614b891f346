"""Each format of file becomes a sheet."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from dgm.data.options import ReadOptions
from dgm.data.readers.delimited import read_blocks
from dgm.data.readers.objects import describe_frame, frame_tokens, from_array, from_frame
from dgm.data.readers.sheet import Declared, Sheet, require_size
from dgm.data.readers.text import read_text
from dgm.data.readers.vocabulary import Vocabulary
from dgm.data.spool import Mapped, spool
from dgm.data.store import DamagedStore
from dgm.data.table import BATCH_CELLS, Lazy, Table
from dgm.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNREAD = (".h5ad", ".h5", ".rds", ".rdata", ".rda", ".sav", ".dta", ".mat", ".mtx", ".npz", ".pkl", ".json")
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _npy(path: Path, options: ReadOptions) -> Sheet:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OSError) as error:
        raise InputError(f"Cannot read {path} as a NumPy array of numbers or text: {error}") from None
    sheet = from_array(array, options, str(path))
    if sheet.cells is array:
        order = "C" if array.flags.c_contiguous else "F"
        sheet.cells = Mapped(path.absolute(), array.shape, array.dtype, array.offset, order)
    return sheet


def _parquet(path: Path, options: ReadOptions, scratch: Path | None) -> Sheet:
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            require_size(str(path), file.metadata.num_rows, file.metadata.num_columns)
            rows = BATCH_CELLS // max(file.metadata.num_columns, 1)
            if options.transpose or file.metadata.num_rows <= max(rows, 2000):
                return from_frame(file.read().to_pandas(), options, str(path))
            vocabulary = Vocabulary(options)
            names, declared = describe_frame(next(file.iter_batches(1)).to_pandas(), vocabulary)
            blocks = (frame_tokens(part.to_pandas(), vocabulary) for part in file.iter_batches(rows))
            cells = spool(blocks, len(names), scratch)
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    return Sheet(str(path), names, cells, vocabulary, declared=declared)


def _zarr(path: Path, options: ReadOptions) -> Sheet:
    """An array that another program wrote, alone or as the one table of a group."""
    import zarr

    if (path / "values").is_dir() and (path / "variable").is_dir():
        raise DamagedStore(path, "its zarr.json is missing or unreadable")
    try:
        found = zarr.open(path, mode="r")
        arrays = dict(found.arrays()) if isinstance(found, zarr.Group) else {"": found}
    except (ValueError, TypeError, KeyError, FileNotFoundError):
        raise InputError(f"{path} is a folder, and not a readable zarr store. Name a file in it.") from None
    tables = [array for array in arrays.values() if array.ndim == 2 or len(arrays) == 1]
    if len(tables) != 1:
        raise InputError(f"{path} holds {len(tables)} two-dimensional arrays. Give the path of one.")
    array = tables[0]
    sheet = from_array(array, options, str(path))
    dimensions = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    if isinstance(dimensions, tuple | list):  # xarray keeps names in an array named after the dimension
        rows, columns = (list(map(str, np.asarray(arrays.get(name, [])[:]).tolist())) for name in dimensions)
        sheet.names, sheet.row_names = columns or sheet.names, rows
    if absent := array.nchunks - array.nchunks_initialized:
        sheet.notes.append(
            f"{absent:,} of the array's {array.nchunks:,} chunks are not stored, and hold its fill value, "
            f"{array.fill_value}. If they were lost instead, the result is wrong."
        )
    return sheet


def from_store(table: Table, options: ReadOptions) -> Sheet:
    """A stored table as a sheet again, so that its columns can be chosen or retyped."""
    vocabulary = Vocabulary(options)
    declared = {
        j: Declared(column.kind, tuple(vocabulary.typed_tokens(j, column.levels, declared=True)))
        for j, column in enumerate(table.columns)
    }
    tokens = {j: np.array([*about.order, np.nan]) for j, about in declared.items() if about.order}

    def decode(rows: slice) -> np.ndarray:
        block = table.read(rows)
        for j, order in tokens.items():
            block[:, j] = order[np.nan_to_num(block[:, j], nan=-1).astype(np.intp)]
        return block

    cells = Lazy(table.values.shape, decode)
    return Sheet(str(table.path), table.names.tolist(), cells, vocabulary, declared=declared)


def from_file(path: Path, options: ReadOptions, scratch: Path | None) -> Sheet:
    """Large files are spooled to a nameless file in `scratch`."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.is_dir():
        return _zarr(path, options)
    if suffix == ".npy":
        return _npy(path, options)
    if suffix in (".parquet", ".pq"):
        return _parquet(path, options, scratch)
    if suffix in UNREAD:
        raise InputError(
            f"dgm does not read {suffix} files such as {path}. Save the table as CSV, Excel, Parquet "
            "or .npy, or load it in Python and pass it to dgm.fit."
        )
    if suffix in WORKBOOKS:
        from dgm.data.readers.workbook import read_worksheet

        rows, notes = read_worksheet(path, options.sheet)
        sheet = read_text(iter([rows]), "", str(path), options, scratch)
    else:
        separator, blocks = read_blocks(path, options.encoding)
        sheet = read_text(blocks, separator, str(path), options, scratch)
        notes = [f"Fields are separated by {SEPARATORS.get(separator, separator)}."] * (separator != ",")
    sheet.notes[:0] = notes
    return sheet
