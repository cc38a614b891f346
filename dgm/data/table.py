"""The data as every method sees it."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any, Literal, TypeVar

import numpy as np

T = TypeVar("T")

Kind = Literal["continuous", "binary", "ordinal", "nominal"]
Label = str | int | float | bool

BATCH_CELLS = 4_000_000  # 32 MB of float64


@dataclass(frozen=True)
class Column:
    """A variable. Unless it is continuous, a cell holds the position of its label in `levels`.

    A binary column has any two values. An ordinal one has a few whole numbers, in rising order.
    """

    name: str
    kind: Kind = "continuous"
    levels: tuple[Label, ...] = ()


@dataclass(eq=False)
class Table:
    """Observations in rows, as float64 with NaN for a gap, in memory or in a zarr store."""

    values: Any  # a NumPy or zarr array; read it through `read` or `batches`
    columns: tuple[Column, ...]
    digest: str = ""  # of the contents; set for a stored table
    path: Path | None = None  # of the store
    covariance_of: int | None = None  # if set, `values` is the p x p covariance of this many rows
    notes: tuple[str, ...] = ()  # how the input was read, for the user
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _lock: RLock = field(default_factory=RLock, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.values, self.columns, self.digest, self.path, self.covariance_of, self.notes)

    @property
    def n(self) -> int:
        return self.covariance_of or int(self.values.shape[0])

    @property
    def p(self) -> int:
        return len(self.columns)

    @cached_property
    def names(self) -> np.ndarray:
        return np.array([column.name for column in self.columns], dtype=object)

    @cached_property
    def kinds(self) -> np.ndarray:
        return np.array([column.kind for column in self.columns])

    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        """A block of cells. It may be a view: do not write to it."""
        return np.asarray(self.values[rows, columns])

    def batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        """All columns, a bounded number of rows at a time."""
        step = max(1, BATCH_CELLS // self.p)
        for start in range(0, self.values.shape[0], step):
            rows = slice(start, min(start + step, self.values.shape[0]))
            yield rows, self.read(rows)

    def cached(self, build: Callable[["Table"], T]) -> T:
        """`build(self)`, computed once per process and shared by its threads."""
        with self._lock:
            if build not in self._cache:
                self._cache[build] = build(self)
            return self._cache[build]
