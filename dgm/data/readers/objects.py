"""DataFrames, arrays and AnnData become sheets."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.names import clean, named, numbered
from dgm.data.options import ReadOptions
from dgm.data.readers.dates import seconds_of
from dgm.data.readers.sheet import Declared, Sheet
from dgm.data.readers.vocabulary import Vocabulary, as_tokens
from dgm.data.spool import HELD_CELLS
from dgm.data.table import Lazy
from dgm.errors import InputError, listing

_SYMBOLS = re.compile(r"(gene|feature|hgnc)?[ ._]?(symbol|name)s?|label", re.IGNORECASE)  # columns of var


def _names(labels: Iterable[Any]) -> list[str]:
    return [clean("_".join(map(str, label)) if isinstance(label, tuple) else str(label)) for label in labels]


def _coded(j: int, cells: pd.Series, vocabulary: Vocabulary, verbatim: bool) -> tuple[np.ndarray, np.ndarray]:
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
    tokens = vocabulary.typed_tokens(j, labels.tolist(), codes=verbatim, declared=declared)
    return np.array([*tokens, np.nan]), codes


def _token_reader(
    frame: pd.DataFrame, vocabulary: Vocabulary, options: ReadOptions
) -> Callable[[slice], np.ndarray]:
    """From rows to their tokens. Labels are looked up once, however often the rows are read."""
    types = frame.dtypes.tolist()
    numeric = np.array([dtype.kind in "fiu" for dtype in types], bool)
    if numeric.all():
        nullable = {} if all(isinstance(dtype, np.dtype) for dtype in types) else {"na_value": np.nan}
        return lambda rows: frame.iloc[rows].to_numpy(float, **nullable)
    verbatim = named(options.categorical, _names(frame.columns))
    coded = {
        j: _coded(j, cells, vocabulary, j in verbatim)
        for j, (_, cells) in enumerate(frame.items())
        if not numeric[j]
    }

    def read(rows: slice) -> np.ndarray:
        numbers = frame.iloc[rows, numeric].to_numpy(float, na_value=np.nan)
        tokens = np.empty((len(numbers), len(types)), order="F")
        tokens[:, numeric] = as_tokens(numbers)
        for j, (distinct, codes) in coded.items():
            distinct.take(codes[rows], out=tokens[:, j], mode="wrap")
        return tokens

    return read


def frame_tokens(frame: pd.DataFrame, vocabulary: Vocabulary, options: ReadOptions) -> np.ndarray:
    return _token_reader(frame, vocabulary, options)(slice(None))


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
    is_numbered = isinstance(frame.index, pd.RangeIndex)
    if options.transpose and is_numbered and frame.size and frame.dtypes.iloc[0].kind == "O":
        frame = frame.iloc[:, 1:].set_axis(frame.iloc[:, 0].tolist())
    if options.transpose or (options.sample_sheet is not None and not is_numbered):
        row_names = _names(frame.index.tolist())
    vocabulary = Vocabulary(options)
    names, declared = describe_frame(frame, vocabulary)
    if frame.size <= HELD_CELLS or options.transpose:
        cells: Any = frame_tokens(frame, vocabulary, options)
    else:
        cells = Lazy(frame.shape, _token_reader(frame, vocabulary, options))
    about_rows = None if options.transpose else _index(frame.index, options, origin)
    return Sheet(origin, names, cells, vocabulary, row_names, declared, about_rows=about_rows)


def about_sheet(frame: pd.DataFrame, options: ReadOptions, origin: str) -> Sheet | None:
    """A frame of facts about another table's rows or columns."""
    if frame.empty:
        return None
    return from_frame(frame.reset_index(drop=True), replace(options, transpose=False), origin).held()


def _index(index: pd.Index, options: ReadOptions, origin: str) -> Sheet | None:
    """An index that has a name, or holds dates, says something about the rows."""
    if not (any(index.names) or isinstance(index, pd.DatetimeIndex)):
        return None
    levels = {name or "index": index.get_level_values(k) for k, name in enumerate(index.names)}
    return about_sheet(pd.DataFrame(levels), options, origin)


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


def require_layer(layer: str | None, layers: list[str | None], origin: str) -> None:
    """None stands for X."""
    if layer not in layers:
        others = [name for name in layers if name]
        remedy = f"--layer can be {listing(others)}." if others else "It has none: leave out --layer."
        raise InputError(f"{origin} has no {f'layer {layer!r}' if layer else 'matrix X'}. {remedy}")


def _distinct(names: list[str]) -> list[str]:
    """Gene symbols can repeat. The second TBCE becomes TBCE-1, as in Scanpy."""
    taken, numbers, distinct = set(names), dict[str, int](), []
    for name in names:
        new = name
        while name in numbers and new in taken:
            numbers[name] += 1
            new = f"{name}-{numbers[name]}"
        numbers.setdefault(name, 0)
        taken.add(new)
        distinct.append(new)
    return distinct


def from_anndata(data: Any, layer: str | None, options: ReadOptions, origin: str = "The AnnData") -> Sheet:
    """`data` needs only `X` and `var_names`."""
    layers, raw = dict(getattr(data, "layers", {})), getattr(data, "raw", None)
    parts = {"raw": raw, None: data}
    layers |= {name: part.X for name, part in parts.items() if part is not None and part.X is not None}
    require_layer(layer, list(layers), origin)
    genes = raw if layer == "raw" and raw is not None else data
    sheet, names = from_array(layers[layer], options, origin), _names(genes.var_names.tolist())
    sheet.names, sheet.has_layers = _distinct(names), True
    if renamed := [new for new, old in zip(sheet.names, names, strict=True) if new != old]:
        sheet.notes.append(f"Numbered the names that repeat: {listing(renamed)}.")
    var, obs = getattr(genes, "var", pd.DataFrame()), getattr(data, "obs", pd.DataFrame())
    if symbols := [name for name in var.columns if _SYMBOLS.fullmatch(str(name))]:
        labels = zip(sheet.names, var[symbols[0]].tolist(), strict=True)
        sheet.labels = {name: str(label) for name, label in labels if not pd.isna(label) and label != name}
    if options.transpose or options.sample_sheet is not None:
        sheet.row_names = _names(obs.index.tolist())
    sheet.about_rows = about_sheet(obs, options, f"obs of {origin}")
    sheet.about_columns = about_sheet(var, options, f"var of {origin}") if options.transpose else None
    return sheet


def from_object(data: Any, options: ReadOptions) -> Sheet:
    if isinstance(data, pd.DataFrame):
        return from_frame(data, options)
    if hasattr(data, "var_names"):
        return from_anndata(data, options.layer, options)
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
