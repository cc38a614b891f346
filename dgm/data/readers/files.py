"""Each format of file becomes a sheet."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from dgm.data.options import ReadOptions
from dgm.data.readers.arrays import from_npy, from_zarr
from dgm.data.readers.cells import from_10x_folder, from_h5, matrices_in
from dgm.data.readers.delimited import read_blocks
from dgm.data.readers.dialects import from_dialect
from dgm.data.readers.objects import describe_frame, frame_tokens, from_frame
from dgm.data.readers.packages import READSTAT, from_arff, from_readstat
from dgm.data.readers.sheet import Declared, Sheet, require_size
from dgm.data.readers.text import read_text
from dgm.data.readers.vocabulary import Vocabulary
from dgm.data.readers.workbook import read_worksheet
from dgm.data.spool import spool
from dgm.data.subsets import recoded
from dgm.data.table import BATCH_CELLS, Table
from dgm.errors import InputError, listing

READERS = {".npy": from_npy, ".h5ad": from_h5, ".h5": from_h5, ".arff": from_arff}
READERS |= dict.fromkeys(READSTAT, from_readstat)
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNREAD = (".rds", ".rdata", ".rda", ".mat", ".mtx", ".loom", ".npz", ".pkl", ".json")
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _parquet(path: Path, options: ReadOptions, scratch: Path | None) -> Sheet:
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            require_size(str(path), file.metadata.num_rows, file.metadata.num_columns)
            rows = BATCH_CELLS // max(file.metadata.num_columns, 1)
            named_rows = options.transpose or options.sample_sheet is not None
            if named_rows or file.metadata.num_rows <= max(rows, 2000):
                return from_frame(file.read().to_pandas(), options, str(path))
            vocabulary = Vocabulary(options)
            names, declared = describe_frame(next(file.iter_batches(1)).to_pandas(), vocabulary)
            blocks = (frame_tokens(part.to_pandas(), vocabulary, options) for part in file.iter_batches(rows))
            cells = spool(blocks, len(names), scratch)
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    return Sheet(str(path), names, cells, vocabulary, declared=declared)


def from_store(table: Table, options: ReadOptions) -> Sheet:
    """A stored table as a sheet again, so that its columns can be chosen or retyped."""
    vocabulary = Vocabulary(options)
    declared, tokens = {}, {}
    for j, column in enumerate(table.columns):
        order = vocabulary.typed_tokens(j, column.declared_levels or column.levels, declared=True)
        declared[j] = Declared(column.kind, tuple(order))
        if order:
            tokens[j] = np.array([*vocabulary.typed_tokens(j, column.levels, declared=True), np.nan])
    return Sheet(
        str(table.path),
        table.names.tolist(),
        recoded(table, tokens),
        vocabulary,
        declared=declared,
        labels={column.name: column.label for column in table.columns if column.label},
        annotations=table.annotations,
    )


def _folder(path: Path, options: ReadOptions) -> Sheet:
    matrices = matrices_in(path)
    if len(matrices) > 1:
        names = sorted(matrix.name for matrix in matrices)
        raise InputError(f"{path} holds several matrices: {listing(names)}. Name one.")
    return from_10x_folder(matrices[0], options) if matrices else from_zarr(path, options)


def from_file(path: Path, options: ReadOptions, scratch: Path | None) -> Sheet:
    """Large files are spooled to a nameless file in `scratch`."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.is_dir():
        return _folder(path, options)
    if path.name.endswith(("matrix.mtx", "matrix.mtx.gz")):
        return from_10x_folder(path, options)
    if suffix in READERS:
        return READERS[suffix](path, options)
    if suffix in (".parquet", ".pq"):
        return _parquet(path, options, scratch)
    if suffix in UNREAD:
        raise InputError(
            f"dgm does not read {suffix} files such as {path}. Save the table as CSV, Excel, Parquet "
            "or .npy, or load it in Python and pass it to dgm.fit."
        )
    if suffix in WORKBOOKS:
        rows, notes = read_worksheet(path, options.sheet, options.keeps_empty_rows)
        sheet = read_text(iter([rows]), "", str(path), options, scratch)
    elif dialect := from_dialect(path, options, scratch):
        return dialect
    else:
        separator, blocks = read_blocks(path, options.encoding)
        sheet = read_text(blocks, separator, str(path), options, scratch)
        notes = (
            [] if separator == "," else [f"Fields are separated by {SEPARATORS.get(separator, separator)}."]
        )
    sheet.notes[:0] = notes
    return sheet
