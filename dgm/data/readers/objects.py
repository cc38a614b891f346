"""DataFrames, arrays and AnnData become sheets."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.names import clean, numbered
from dgm.data.options import ReadOptions
from dgm.data.readers.dates import seconds_of
from dgm.data.readers.sheet import Declared, Sheet
from dgm.data.readers.vocabulary import Vocabulary, as_tokens
from dgm.data.spool import HELD_CELLS
from dgm.data.table import Lazy
from dgm.errors import InputError


def _names(labels: Iterable[Any]) -> list[str]:
    return [clean("_".join(map(str, label)) if isinstance(label, tuple) else str(label)) for label in labels]


def _coded(j: int, cells: pd.Series, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    """A column that does not hold plain numbers, as its distinct tokens and each row's place among them."""
    if declared := isinstance(cells.dtype, pd.CategoricalDtype):
        codes, labels = cells.array.codes, cells.dtype.categories
    elif cells.dtype.kind == "c":
        raise InputError(f"The column {cells.name!r} holds complex numbers. Use their real part or modulus.")
    elif cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy(float, na_value=np.nan), np.arange(len(cells))
    elif cells.dtype.kind == "M":
        return seconds_of(cells), np.arange(len(cells))
    else:
        try:
            codes, labels = pd.factorize(cells)
        except (TypeError, NotImplementedError):
            raise InputError(f"The column {cells.name!r} holds lists or the like. Leave it out.") from None
        codes = codes.astype(np.min_scalar_type(-len(labels) - 1))
    return np.array([*vocabulary.typed_tokens(j, labels.tolist(), declared=declared), np.nan]), codes


def _token_reader(frame: pd.DataFrame, vocabulary: Vocabulary) -> Callable[[slice], np.ndarray]:
    """From rows to their tokens. Labels are looked up once, however often the rows are read."""
    types = frame.dtypes.tolist()
    numeric = np.array([dtype.kind in "fiu" for dtype in types], bool)
    if numeric.all():
        gaps = {} if all(isinstance(dtype, np.dtype) for dtype in types) else {"na_value": np.nan}
        return lambda rows: frame.iloc[rows].to_numpy(float, **gaps)
    coded = {j: _coded(j, cells, vocabulary) for j, (_, cells) in enumerate(frame.items()) if not numeric[j]}

    def read(rows: slice) -> np.ndarray:
        numbers = frame.iloc[rows, numeric].to_numpy(float, na_value=np.nan)
        tokens = np.empty((len(numbers), len(types)), order="F")
        tokens[:, numeric] = as_tokens(numbers)
        for j, (distinct, codes) in coded.items():
            distinct.take(codes[rows], out=tokens[:, j], mode="wrap")
        return tokens

    return read


def frame_tokens(frame: pd.DataFrame, vocabulary: Vocabulary) -> np.ndarray:
    return _token_reader(frame, vocabulary)(slice(None))


def describe_frame(frame: pd.DataFrame, vocabulary: Vocabulary) -> tuple[list[str], dict[int, Declared]]:
    """The names of the columns, and what their dtypes declare: dates, or categories in some order."""
    declared = {
        j: Declared(
            "ordinal" if dtype.ordered else "nominal",
            tuple(vocabulary.typed_tokens(j, dtype.categories.tolist(), declared=True)),
        )
        for j, dtype in enumerate(frame.dtypes.tolist())
        if isinstance(dtype, pd.CategoricalDtype)
    }
    declared |= {j: Declared("dates") for j, dtype in enumerate(frame.dtypes.tolist()) if dtype.kind == "M"}
    return _names(frame.columns.tolist()), declared


def from_frame(frame: pd.DataFrame, options: ReadOptions, origin: str = "The DataFrame") -> Sheet:
    row_names = None
    if options.transpose:
        if isinstance(frame.index, pd.RangeIndex) and frame.size and frame.dtypes.iloc[0].kind == "O":
            frame = frame.iloc[:, 1:].set_axis(frame.iloc[:, 0].tolist())
        row_names = _names(frame.index.tolist())
    vocabulary = Vocabulary(options)
    names, declared = describe_frame(frame, vocabulary)
    if frame.size <= HELD_CELLS or options.transpose:
        cells: Any = frame_tokens(frame, vocabulary)
    else:
        cells = Lazy(frame.shape, _token_reader(frame, vocabulary))
    return Sheet(origin, names, cells, vocabulary, row_names, declared)


def from_array(array: Any, options: ReadOptions, origin: str = "The array") -> Sheet:
    """Anything with a shape that can be sliced: NumPy, SciPy sparse, Dask or zarr."""
    dtype = np.dtype(array.dtype)
    if dtype.names and len(array.shape) == 1:
        return from_frame(pd.DataFrame(array[:]), options, origin)
    if len(array.shape) != 2:
        raise InputError(f"{origin} has the shape {array.shape}. It needs two dimensions: rows and columns.")
    if dtype.kind not in "fiub":
        cells = np.asarray(array[:, :])
        frame = pd.DataFrame(cells.astype(str) if dtype.kind == "S" else cells, copy=False)
        frame = frame.set_axis(numbered(len(frame))).set_axis(numbered(frame.shape[1]), axis=1)
        return from_frame(frame, options, origin)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(float), np.nan)
    cells = array.tocsr() if hasattr(array, "tocsr") else array
    return Sheet(origin, numbered(array.shape[1]), cells, Vocabulary(options))


def from_object(data: Any, options: ReadOptions) -> Sheet:
    if isinstance(data, pd.DataFrame):
        return from_frame(data, options)
    if hasattr(data, "var_names") and data.X is not None:
        sheet = from_array(data.X, options, "The AnnData")
        sheet.names = _names(data.var_names.tolist())
        sheet.row_names = _names(data.obs_names.tolist()) if options.transpose else None
        return sheet
    if hasattr(data, "to_pandas"):  # Arrow, Polars and xarray
        return from_object(data.to_pandas(), options)
    if hasattr(data, "compute_chunk_sizes") and np.isnan(data.shape).any():  # a filtered Dask array
        data = data.copy().compute_chunk_sizes()
    if hasattr(data, "shape") and hasattr(data, "dtype"):
        return from_array(data, options)
    try:
        if isinstance(data, dict):
            return from_frame(pd.DataFrame(data), options, "The dict")
        if isinstance(data, list | tuple):
            return from_array(np.array(data), options, "The list")
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The {type(data).__name__} is not a table: {error}") from None
    raise InputError(f"Cannot read a {type(data).__name__} as data. Pass a DataFrame, an array or a path.")
