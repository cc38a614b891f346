"""Turn whatever the user passed as data into a table."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.options import ReadOptions
from dgm.data.store import is_store, open_store, write_store
from dgm.data.table import Column, Table
from dgm.options import parse


def _typed(name: str, cells: pd.Series) -> tuple[Column, np.ndarray]:
    numeric = pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells)
    if numeric and cells.iloc[:200].nunique() > 10:
        return Column(name), cells.to_numpy(float)
    codes, levels = pd.factorize(cells, sort=True)
    if numeric and len(levels) != 2 and (len(levels) > 10 or len(levels) < 2 or (levels % 1).any()):
        return Column(name), cells.to_numpy(float)
    column = Column(
        name, "binary" if len(levels) == 2 else "ordinal" if numeric else "nominal", tuple(levels.tolist())
    )
    return column, np.where(codes < 0, np.nan, codes)


def open_table(data: Any, options: ReadOptions, store: Path | None = None) -> Table:
    """Read `data`. Given `store`, the table returned is on disk: there, unless `data` is a store."""
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        if is_store(path):
            return open_store(path)
        data = np.load(path) if path.suffix == ".npy" else pd.read_csv(path, keep_default_na=False)
    if isinstance(data, np.ndarray):
        data = pd.DataFrame(data, columns=[f"v{j}" for j in range(data.shape[1])])
    columns, values = zip(*(_typed(str(name), cells) for name, cells in data.items()), strict=True)
    table = Table(np.column_stack(values), columns, covariance_of=options.covariance)
    return write_store(table, store) if store else table


def import_data(data: Any, store: str | os.PathLike[str], **options: Any) -> None:
    """Write `data` to a chunked store, for many fits."""
    open_table(data, parse(ReadOptions, options), Path(store))
