"""Rows of text, from a delimited file or a worksheet, become a sheet."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgm.data.names import clean, named
from dgm.data.options import ReadOptions
from dgm.data.readers.delimited import Lines
from dgm.data.readers.header import find_header
from dgm.data.readers.numbers import decimal_mark, parse_number
from dgm.data.readers.sheet import Sheet, require_size
from dgm.data.readers.summaries import Summaries
from dgm.data.readers.vocabulary import Vocabulary
from dgm.data.spool import spool
from dgm.errors import InputError

SAMPLE_CELLS = 5_000


def _from_line(rows: Lines, line: int) -> Lines:
    start = int(np.searchsorted(rows.lines, line))
    return Lines(rows.lines[start:], rows.fields[start:])


def _sample(rows: Lines) -> tuple[list[int], list[list[str]]]:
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


def _rectangle(rows: Lines, width: int, origin: str, keep_empty: bool) -> pa.Array:
    """The trimmed cells of the rows that hold data, `width` to a row."""
    cells = pc.ascii_trim_whitespace(rows.fields.flatten())
    lengths = rows.fields.value_lengths().to_numpy()
    filled = pc.binary_length(cells).to_numpy() > 0
    if (lengths == width).all() and filled.reshape(-1, width).any(axis=1).all():
        return cells
    starts, so_far = np.cumsum(lengths) - lengths, np.concatenate([[0], np.cumsum(filled)])
    until_end, until_width = so_far[starts + lengths], so_far[starts + np.minimum(lengths, width)]
    keep = (until_end > so_far[starts]) | (keep_empty & (lengths >= width))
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


def _is_one_of_many(titles: list[str]) -> bool:
    """Whether the first title differs from another only by a number, as those of samples do."""
    first, *others = (re.sub(r"\d+", "0", title) for title in titles)
    return first in others


def read_text(
    blocks: Iterator[Lines],
    separator: str,
    origin: str,
    options: ReadOptions,
    scratch: Path | None,
    *,
    plain: bool = False,
) -> Sheet:
    """A `plain` table has a name for each row and each column, and nothing else besides its values."""
    for block in blocks:
        block = _from_line(block, options.header or 1)
        lines, sample = _sample(block)
        if sample:
            break
    else:
        raise InputError(f"{origin} is empty{f' from line {options.header} on' if options.header else ''}.")
    guessing = not (plain or options.as_is)
    header = find_header(sample, None if options.header is None else options.header > 0, origin, guessing)
    width, notes = len(header.names), []
    require_size(origin, 0, 0 if options.transpose else width)
    if header.line is None:
        notes.append("There is no header, so the columns are called v0, v1 and so on.")
    elif header.line:
        notes.append(f"The column names are on line {lines[header.line]:,}; the lines above were skipped.")
    if header.line is not None:
        skipped = lines[header.line + 1 : header.body]
        notes += [f"Skipped line {line:,}, which holds units or a second header." for line in skipped]

    body = _from_line(block, lines[header.body - 1] + 1 if header.body else 0)
    parts = (_rectangle(rows, width, origin, options.keeps_empty_rows) for rows in chain([body], blocks))
    first = next(parts)
    decimal = options.decimal or decimal_mark(first, width, separator, origin)
    vocabulary = Vocabulary(replace(options, decimal=decimal))
    if decimal == "comma":
        notes.append("Numbers have decimal commas.")

    leading = [parse_number(row[0], decimal) for row in sample[header.body :]]
    are_named = plain or None in leading or not header.names[0]
    are_numbered = all(x is not None and x % 1 == 0 for x in leading) and not _is_one_of_many(header.names)
    skip = int(options.transpose and (are_named or are_numbered))
    if skip and not are_named:
        notes.append(f"Took the whole numbers under {header.names[0]!r} for the variables' names.")
    names = [clean(name) for name in header.names[skip:]]
    if not names:
        raise InputError(
            f"{origin} has only one column. Its separator must be a comma, semicolon, tab or bar."
        )
    codes = [] if options.transpose else sorted(named(options.categorical, names))
    row_names: list[str] = []
    summaries = Summaries(vocabulary)

    def tokens() -> Iterator[np.ndarray]:
        for cells in chain([first], parts):
            if skip:
                row_names.extend(map(clean, cells[::width].to_pylist()))
                require_size(origin, 0, len(row_names))
                cells = cells.filter(np.arange(len(cells)) % width > 0)
            part = vocabulary.tokens(cells, len(names), codes)
            summaries.add(part)
            yield part

    cells = spool(tokens(), len(names), scratch)
    n = cells.shape[0]
    if guessing and not options.covariance and (count := summaries.count(cells[max(n - 60, 0) : n, :])):
        shape = n - count, len(names)
        cells = cells[:-count] if isinstance(cells, np.ndarray) else replace(cells, shape=shape)
        notes.append(f"Left out the totals, means or the like at the end: {count} of the {n:,} rows.")
    labels = {
        name: clean(text) for name, text in zip(names, header.labels[skip:], strict=False) if text != name
    }
    return Sheet(origin, names, cells, vocabulary, row_names[: cells.shape[0]], notes=notes, labels=labels)
