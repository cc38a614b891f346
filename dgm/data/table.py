"""The data as every method sees it."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dgm.data.cache import Cached

Kind = Literal["continuous", "binary", "ordinal", "nominal"]
Label = str | int | float | bool

BATCH_CELLS = 4_000_000  # 32 MB of float64


@dataclass(frozen=True)
class Column:
    """A variable. Unless it is continuous, a cell holds the position of its label in `levels`.

    A binary column has any two values. An ordinal one has a few, in rising order.
    """

    name: str
    kind: Kind = "continuous"
    levels: tuple[Label, ...] = ()
    # If a continuous column was transformed: (original, stored) values, rising in both.
    knots: tuple[tuple[float, float], ...] = ()
    label: str = ""  # for people to read: a probe's gene symbol, or an item's question
    # Why the reader took an annotation for no variable: "identifiers", "identifiers or free text",
    # "row names", "many categories" (all nominal, with no levels), "dates" (in seconds) or "row numbers".
    content: str = ""
    declared_levels: tuple[Label, ...] = ()  # if the source declares levels that no row has: all of them
    # The share of its variance that the cells leave out. It shrinks its correlations, with no noise added.
    unseen: float = 0.0
    level_of: str = ""  # if it is the 0/1 column of one level of a category, the category's name


def row_batches(n: int, p: int) -> list[slice]:
    """Consecutive rows that hold a bounded number of cells."""
    step = max(1, BATCH_CELLS // max(p, 1))
    return [slice(start, min(start + step, n)) for start in range(0, n, step)]


@dataclass(frozen=True)
class Lazy:
    """Cells that are too many to hold, and are made when they are read."""

    shape: tuple[int, int]
    rows: Callable[[slice], np.ndarray]  # all columns of a bounded range of rows

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        start, stop, _ = key[0].indices(self.shape[0])
        parts = row_batches(stop - start, self.shape[1])
        if len(parts) == 1:
            return self.rows(slice(start, stop))[:, key[1]]
        cells = np.empty((max(stop - start, 0), len(range(self.shape[1])[key[1]])))
        for part in parts:
            cells[part] = self.rows(slice(start + part.start, start + part.stop))[:, key[1]]
        return cells

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:, :],)  # another process cannot reach the source


class Digest:
    """SHA-256 of a table's description and cells, the same however the table arrived."""

    def __init__(self, table: "Table") -> None:
        about = [(column.name, column.kind, column.levels, column.knots) for column in table.columns]
        self._hash = hashlib.sha256(json.dumps([about, table.covariance_of]).encode())

    def add(self, block: np.ndarray) -> None:
        canonical = block + 0.0  # one zero...
        canonical[np.isnan(canonical)] = np.nan  # ...and one NaN
        self._hash.update(canonical.data)

    def __str__(self) -> str:
        return self._hash.hexdigest()


@dataclass(eq=False)
class Table(Cached):
    """Observations in rows, as float64 with NaN for a missing value, in memory or in a zarr store."""

    values: Any  # a NumPy array, `Lazy` or `store.Stored`; read it through `read` or `batches`
    columns: tuple[Column, ...]
    covariance_of: int | None = None  # if set, `values` is the p x p covariance of this many rows
    notes: tuple[str, ...] = ()  # how the input was read, for the user
    # Columns about the rows that are not variables, such as identifiers and dates. They are held in memory.
    annotations: "Table | None" = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.values, self.columns, self.covariance_of, self.notes, self.annotations)

    @property
    def n(self) -> int:
        return self.covariance_of or int(self.values.shape[0])

    @property
    def p(self) -> int:
        return len(self.columns)

    @property
    def path(self) -> Path | None:
        """The store that holds the table, if any."""
        return getattr(self.values, "path", None)

    @property
    def held(self) -> np.ndarray | None:
        """All the cells, if they are kept in memory."""
        return self.values if isinstance(self.values, np.ndarray) else getattr(self.values, "held", None)

    @cached_property
    def digest(self) -> str:
        if self.path:
            return self.values.digest
        digest = Digest(self)
        for _, block in self.batches():
            digest.add(block)
        return str(digest)

    @cached_property
    def names(self) -> np.ndarray:
        return np.array([column.name for column in self.columns], dtype=object)

    @cached_property
    def kinds(self) -> np.ndarray:
        return np.array([column.kind for column in self.columns])

    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        """A block of cells, in C order. It may be a view: do not write to it."""
        return np.ascontiguousarray(self.values[rows, columns], dtype=np.float64)

    def batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        """All columns, a bounded number of rows at a time."""
        for rows in row_batches(self.values.shape[0], self.p):
            yield rows, self.read(rows)


def side_by_side(*tables: Table | None) -> Table | None:
    """The columns of some small tables with the same rows. Of two with one name, the first stays."""
    found: dict[str, tuple[Column, np.ndarray]] = {}
    for table in filter(None, tables):
        for column, cells in zip(table.columns, table.read().T, strict=True):
            found.setdefault(column.name, (column, cells))
    if not found:
        return None
    columns, cells = zip(*found.values(), strict=True)
    return Table(np.column_stack(cells), columns)
