"""A source as it was found: names and tokens, not yet typed or checked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dgm.data.readers.vocabulary import Vocabulary
from dgm.data.spool import HELD_CELLS
from dgm.data.table import Table, row_batches
from dgm.errors import InputError

MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 2_000_000


def require_size(origin: str, rows: int, columns: int) -> None:
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"{origin} has {count:,} {what}, and the limit is {limit:,}. Use a part of it.")


def dense(cells: Any) -> np.ndarray:
    """Any slice of a NumPy, sparse, Dask or zarr array, in the one form that the kernels take."""
    cells = cells.compute() if hasattr(cells, "compute") else cells
    cells = cells.toarray() if hasattr(cells, "toarray") else cells
    return np.require(np.asarray(cells), np.float64, ["C", "W"])


class Declared(NamedTuple):
    """What the source itself says of a column's type."""

    # "continuous", "ordinal", "nominal", "identifiers", "dates" (in seconds), or "text" that describes a row
    kind: str
    order: tuple[float, ...] = ()  # of its tokens


@dataclass
class Sheet:
    origin: str  # what messages call it
    names: list[str]
    cells: Any  # a two-dimensional array of tokens, in memory or not
    vocabulary: Vocabulary
    row_names: list[str] | None = None  # kept only for transposing, or for joining a sample sheet
    declared: dict[int, Declared] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # of the variables, by their names
    about_rows: "Sheet | None" = None  # such as AnnData's obs, with a row for each row...
    about_columns: "Sheet | None" = None  # ...or for each column
    annotations: Table | None = None  # those of a store, which are typed already
    has_layers: bool = False
    variables_in_rows: bool = False  # the format says so
    covariance_of: int | None = None  # likewise
    sentinels: dict[int, np.ndarray] = field(default_factory=dict)  # by column, numbers that mean missing

    def __post_init__(self) -> None:
        require_size(self.origin, *self.cells.shape)

    @property
    def n(self) -> int:
        return int(self.cells.shape[0])

    @property
    def is_sparse(self) -> bool:
        return getattr(self.cells, "format", None) == "csr"

    def title(self, j: int) -> str:
        return self.names[j] or f"column {j + 1}"

    def is_declared(self, j: int, kind: str) -> bool:
        return j in self.declared and self.declared[j].kind == kind

    def read(self, rows: slice) -> np.ndarray:
        block = dense(self.cells[rows, :])
        if self.vocabulary.missing_numbers or self.sentinels:
            block = np.where(np.isin(block, self.vocabulary.missing_numbers), np.nan, block)
        for j, codes in self.sentinels.items():
            block[np.isin(block[:, j], codes), j] = np.nan
        return block

    def split(self, rows: slice) -> list[slice]:
        """These rows, in parts that hold a bounded number of cells."""
        start, stop, _ = rows.indices(self.n)
        return [
            slice(start + part.start, start + part.stop)
            for part in row_batches(stop - start, len(self.names))
        ]

    def batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in self.split(slice(None)):
            yield rows, self.read(rows)

    def take_columns(self, which: Sequence[int]) -> np.ndarray:
        return np.vstack([block[:, which] for _, block in self.batches()])

    def held(self) -> "Sheet":
        """The same sheet, in memory if it is small, so that it is fetched or converted only once."""
        small = self.n * len(self.names) <= HELD_CELLS
        return replace(self, cells=dense(self.cells[:, :])) if small else self

    def with_rows(self, which: np.ndarray) -> "Sheet":
        """Some rows of a small sheet, in any order."""
        return replace(self, cells=dense(self.cells[:, :])[which], row_names=None, about_rows=None)
