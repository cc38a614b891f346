"""A source as it was found: names and tokens, not yet typed or checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dgm.data.names import find, numbered
from dgm.data.readers.vocabulary import Vocabulary
from dgm.data.spool import HELD_CELLS
from dgm.data.table import Lazy, Table, row_batches
from dgm.errors import InputError

MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 2_000_000


def require_size(origin: str, rows: int, columns: int) -> None:
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"{origin} has {count:,} {what}, and the limit is {limit:,}. Use a part of it.")


def _dense(cells: Any) -> np.ndarray:
    """Any slice of a NumPy, sparse, Dask or zarr array, in the one form that the kernels take."""
    cells = cells.compute() if hasattr(cells, "compute") else cells
    cells = cells.toarray() if hasattr(cells, "toarray") else cells
    return np.require(np.asarray(cells), np.float64, ["C", "W"])


class Declared(NamedTuple):
    """What the source itself says of a column's type."""

    kind: str  # "continuous", "ordinal", "nominal", or "dates" for seconds since 1970
    order: tuple[float, ...] = ()  # of its tokens


@dataclass
class Sheet:
    origin: str  # what messages call it
    names: list[str]
    cells: Any  # a two-dimensional array of tokens, in memory or not
    vocabulary: Vocabulary
    row_names: list[str] | None = None  # kept only for transposing
    declared: dict[int, Declared] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    annotations: Table | None = None  # those that the source keeps apart from its variables

    def __post_init__(self) -> None:
        require_size(self.origin, *self.cells.shape)

    @property
    def n(self) -> int:
        return int(self.cells.shape[0])

    def title(self, j: int) -> str:
        return self.names[j] or f"column {j + 1}"

    def is_declared(self, j: int, kind: str) -> bool:
        return j in self.declared and self.declared[j].kind == kind

    def read(self, rows: slice) -> np.ndarray:
        block = _dense(self.cells[rows, :])
        gaps = self.vocabulary.gap_numbers
        return np.where(np.isin(block, gaps), np.nan, block) if gaps else block

    def batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in row_batches(self.n, len(self.names)):
            yield rows, self.read(rows)

    def held(self) -> "Sheet":
        """The same sheet, in memory if it is small, so that it is fetched or converted only once."""
        small = self.n * len(self.names) <= HELD_CELLS
        return replace(self, cells=_dense(self.cells[:, :])) if small else self

    def transposed(self, drop: tuple[str, ...]) -> tuple["Sheet", tuple[str, ...]]:
        """Rows become columns. Also returns those entries of `drop` that named none of the old columns."""
        found = find(drop, self.names)
        kept = np.setdiff1d(np.arange(len(self.names)), [j for some in found.values() for j in some])
        cells = Lazy((len(kept), self.n), lambda rows: self._columns(kept[rows]))
        self.vocabulary.typed.clear()  # it spoke of the old columns
        notes = [*self.notes, "Transposed the table: each of its rows is a variable."]
        sheet = Sheet(self.origin, self.row_names or numbered(self.n), cells, self.vocabulary, notes=notes)
        return sheet, tuple(entry for entry, some in found.items() if not some)

    def _columns(self, which: np.ndarray) -> np.ndarray:
        return _dense(self.cells[:, which[0] : which[-1] + 1]).T[which - which[0]]
