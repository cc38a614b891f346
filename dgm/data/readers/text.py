"""Rows of text, from a delimited file or a worksheet, become a sheet."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgm.data.names import clean
from dgm.data.options import ReadOptions
from dgm.data.readers.delimited import Rows
from dgm.data.readers.header import find_header
from dgm.data.readers.sheet import Sheet, require_size
from dgm.data.readers.vocabulary import LARGEST, WORD, Vocabulary, decimal_mark, parse_number
from dgm.data.spool import spool
from dgm.errors import InputError

SAMPLE_CELLS = 5_000
SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


def _from_line(rows: Rows, line: int) -> Rows:
    start = int(np.searchsorted(rows.lines, line))
    return Rows(rows.lines[start:], rows.fields[start:])


def _sample(rows: Rows) -> tuple[list[int], list[list[str]]]:
    """The first rows that are not blank, and their lines."""
    lines, sample, cells = [], [], 0
    for line, fields in zip(rows.lines.tolist(), rows.fields, strict=True):
        if any(row := pc.ascii_trim_whitespace(fields.values).to_pylist()):
            lines.append(line)
            sample.append(row)
            cells += len(row)
        if cells > SAMPLE_CELLS and len(sample) >= 16:
            break
    return lines, sample


def _rectangle(rows: Rows, width: int, origin: str) -> pa.Array:
    """The trimmed cells of the rows that hold data, `width` to a row."""
    cells = pc.ascii_trim_whitespace(rows.fields.flatten())
    lengths = rows.fields.value_lengths().to_numpy()
    filled = pc.binary_length(cells).to_numpy() > 0
    if (lengths == width).all() and filled.reshape(-1, width).any(axis=1).all():
        return cells
    starts, so_far = np.cumsum(lengths) - lengths, np.concatenate([[0], np.cumsum(filled)])
    until_end, until_width = so_far[starts + lengths], so_far[starts + np.minimum(lengths, width)]
    keep = until_end > so_far[starts]
    for i in np.flatnonzero(keep & ((lengths < width) | (until_end > until_width))):
        first = cells[starts[i]].as_py()
        if not first.startswith(("#", "```")):
            raise InputError(
                f"{origin} is ragged: line {rows.lines[i]:,}, which starts {first[:30]!r}, has "
                f"{lengths[i]:,} fields where the header has {width:,}. Correct or delete that line. "
                "If the column names are further down, give their line with --header."
            )
        keep[i] = False
    return cells.take((starts[keep, None] + np.arange(width)).ravel())


def _is_summary(last: np.ndarray, earlier: np.ndarray, sums: np.ndarray, vocabulary: Vocabulary) -> bool:
    """Whether the last row is labelled as a total or a mean, or holds the sums of the rows above."""
    first = int(np.argmax(last == last))
    if WORD <= last[first] < np.inf and last[first] not in earlier[:, first]:
        return str(vocabulary.label(last[first])).casefold().rstrip(":") in SUMMARIES
    numeric = np.abs(last) < LARGEST
    total, above = last[numeric], sums[numeric] - last[numeric]
    beyond = np.abs(above) > np.fmax.reduce(np.abs(earlier[:, numeric]), axis=0, initial=0)
    matches = np.abs(total - above) <= 1e-3 * np.abs(above)
    return len(earlier) > 5 and (beyond & matches).sum() >= max(2, 0.8 * beyond.sum())


def read_text(
    blocks: Iterator[Rows], separator: str, origin: str, options: ReadOptions, scratch: Path | None
) -> Sheet:
    for block in blocks:
        block = _from_line(block, options.header or 1)
        lines, sample = _sample(block)
        if sample:
            break
    else:
        raise InputError(f"{origin} is empty{f' from line {options.header} on' if options.header else ''}.")
    header = find_header(sample, None if options.header is None else options.header > 0, origin)
    width, notes = len(header.names), []
    require_size(origin, 0, 0 if options.transpose else width)
    if header.line is None:
        notes.append("There is no header, so the columns are called v0, v1 and so on.")
    elif header.line:
        notes.append(f"The column names are on line {lines[header.line]:,}; the lines above were skipped.")
    if header.units:
        notes.append(f"Skipped line {lines[header.body - 1]:,}, which holds units or a second header.")

    body = _from_line(block, lines[header.body - 1] + 1 if header.body else 0)
    parts = (_rectangle(rows, width, origin) for rows in chain([body], blocks))
    first = next(parts)
    decimal = options.decimal or decimal_mark(first, separator, origin)
    vocabulary = Vocabulary(replace(options, decimal=decimal))
    if decimal == "comma":
        notes.append("Numbers have decimal commas.")

    leading = [parse_number(row[0], decimal) for row in sample[header.body :]]
    are_names = None in leading or (header.line is not None and all(x is None or x % 1 == 0 for x in leading))
    skip = int(options.transpose and are_names)
    row_names: list[str] = []
    sums = np.zeros(width - skip)

    def tokens() -> Iterator[np.ndarray]:
        for cells in chain([first], parts):
            if skip:
                row_names.extend(map(clean, cells[::width].to_pylist()))
                require_size(origin, 0, len(row_names))
                cells = cells.filter(np.arange(len(cells)) % width > 0)
            part = vocabulary.tokens(cells).reshape(-1, len(sums))
            sums[:] += part.sum(axis=0, where=np.abs(part) < LARGEST)
            yield part

    if width == skip:
        raise InputError(
            f"{origin} has only one column. Its separator must be a comma, semicolon, tab or bar."
        )
    cells = spool(tokens(), width - skip, scratch)
    n = cells.shape[0]
    tail = cells[max(n - 50, 0) : n, :]
    if n > 1 and not options.covariance and _is_summary(tail[-1], tail[:-1], sums, vocabulary):
        cells = cells[:-1] if isinstance(cells, np.ndarray) else replace(cells, shape=(n - 1, width - skip))
        notes.append("Left out the last row, which holds totals or means.")
    names = [clean(name) for name in header.names[skip:]]
    return Sheet(origin, names, cells, vocabulary, row_names[: cells.shape[0]], notes=notes)
