"""Turn whatever the user passed as data into a checked, typed table, and say how it was read."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from dgm.data.names import clean, require_distinct
from dgm.data.options import ReadOptions, changed, refuse_unused
from dgm.data.readers.files import from_file, from_store
from dgm.data.readers.objects import from_object
from dgm.data.readers.records import file_rows
from dgm.data.readers.sheet import Sheet
from dgm.data.readers.tabulate import Roles, tabulate
from dgm.data.readers.transposition import transposed
from dgm.data.readers.vocabulary import WORD
from dgm.data.store import is_store, open_store, require_free, write_store
from dgm.data.table import Table
from dgm.errors import InputError, log
from dgm.keywords import ReadKeywords, spelled_out
from dgm.options import flag, parse, specs

OF_FILES = ("header", "sheet", "encoding")


def _path(data: Any) -> Path | None:
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) else None


def _sheet(data: Any, options: ReadOptions, scratch: Path | None = None) -> Sheet:
    if not (path := _path(data)):
        refuse_unused(options, OF_FILES, "with data that is not in a file")
        sheet = from_object(data, options)
    elif is_store(path):
        of_text = ("decimal", "percent", "date_order", "zero", "not_missing", "sample_sheet")
        refuse_unused(options, OF_FILES + of_text, "with a store, only in `dgm import`")
        sheet = from_store(open_store(path), options)
    else:
        sheet = from_file(path, options, scratch)
    if not sheet.has_layers:
        refuse_unused(options, ("layer",), "with data that is not AnnData")
    return sheet


def _sample_sheet(options: ReadOptions) -> Sheet | None:
    """It is read with those options that speak of values, and not of the data's layout."""
    if (source := options.sample_sheet) is None:
        return None
    shared = ("categorical", "missing", "not_missing", "zero", "percent", "decimal", "sample_sheet")
    reading = ReadOptions(**{name: getattr(options, name) for name in shared})
    return _sheet(source, replace(reading, encoding=options.encoding) if _path(source) else reading)


def _labels(source: Any) -> dict[str, str]:
    """From the first two columns of a file, or from a mapping or a Series."""
    if source is None:
        return {}
    if path := _path(source):
        pairs = [row[:2] for _, row in file_rows(path) if len(row) > 1]
    elif isinstance(source, Mapping | pd.Series):
        pairs = [[name, label] for name, label in source.items() if not pd.isna(label)]
    else:
        raise InputError(f"--labels is a file, a dict or a Series, not a {type(source).__name__}.")
    if not pairs:
        raise InputError("--labels needs two columns: a variable's name, and its label.")
    return {clean(str(name)): clean(str(label)) for name, label in pairs if label != "NA"}


def _read(data: Any, options: ReadOptions, scratch: Path | None, roles: Roles) -> Table:
    if (path := _path(data)) and is_store(path):
        table = open_store(path)
        options = replace(options, covariance=options.covariance or table.covariance_of)
        if set(changed(options)) <= {"as_is", "covariance"} and options.covariance == table.covariance_of:
            return table
    # Subjects, like categories, are told apart by how they are written.
    reading = replace(options, categorical=(*options.categorical, *roles.get("subject", ())))
    samples, labels = _sample_sheet(reading), _labels(options.labels)
    return tabulate(_sheet(data, reading, scratch), options, roles, samples, labels)


def open_table(
    data: Any, options: ReadOptions, store: Path | None = None, roles: Roles | None = None
) -> Table:
    """Read `data`. Given `store`, the table returned is on disk: there, unless `data` is a store.

    A column that `roles` names ends up in the table or among its annotations, whatever it holds.
    """
    if store:
        require_free(store)
        store.parent.mkdir(parents=True, exist_ok=True)
    table = _read(data, options, store and store.parent, roles or {})
    for note in table.notes:
        log.info(note)
    return write_store(table, store) if store and not table.path else table


def read_frame(data: Any, options: ReadOptions) -> pd.DataFrame:
    """Every row and every named column, untyped: numbers as floats, words as text, and NaN if missing."""
    sheet = _sheet(data, options)
    if options.transpose or sheet.variables_in_rows:
        sheet, _ = transposed(sheet, options)
    require_distinct(list(filter(None, sheet.names)), sheet.origin)
    columns = {}
    for j, (name, tokens) in enumerate(zip(sheet.names, sheet.read(slice(None)).T, strict=True)):
        typed = sheet.vocabulary.spelled[j] | sheet.vocabulary.typed[j]
        if typed or ((tokens >= WORD) & np.isfinite(tokens)).any():
            codes, distinct = pd.factorize(tokens)
            labels = [typed.get(token, sheet.vocabulary.label(token)) for token in distinct.tolist()]
            tokens = np.array([*labels, np.nan], object)[codes]
        columns[name] = tokens
    return pd.DataFrame(columns).drop(columns="", errors="ignore")


@spelled_out(ReadOptions)
def import_data(data: Any, store: str | os.PathLike[str], **options: Unpack[ReadKeywords]) -> None:
    """Read and check a large table once, and save it as a store that `fit` opens quickly.

    Parameters
    ----------
    data : DataFrame, array, AnnData or path
        Anything that `fit` reads.
    store : path
        Where the zarr store goes. Another table that is there is never replaced.

    Examples
    --------
    >>> dgm.import_data(dgm.simulate(p=6).data, "data.zarr", drop="v5")
    >>> dgm.fit("data.zarr", "inverse").p
    5
    """
    if unknown := [flag(name) for name in options if name not in specs(ReadOptions)]:
        raise InputError(f"Importing does not take {', '.join(unknown)}.")
    path = Path(store).expanduser()
    table = open_table(data, parse(ReadOptions, options), path)
    if table.path != path.absolute():
        write_store(table, path)
    log.info(f"Wrote {path}.")
