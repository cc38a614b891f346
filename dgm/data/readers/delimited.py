"""Delimited text as people save it: any common separator, any line ends, perhaps compressed."""

import bz2
import csv
import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgm.data.names import clean
from dgm.errors import InputError

SEPARATORS = "\t;|,"  # ties go to the first, since commas also stand in numbers
BLOCK_CHARACTERS = 4_000_000
LONGEST_LINE = 64_000_000
_QUOTED = re.compile(r'"[^"]*"')
_HINT = re.compile(r'"?sep=(.)"?\s*$')  # the first line that Excel understands


class Lines(NamedTuple):
    """Consecutive rows of a file or a worksheet."""

    lines: np.ndarray  # where each row starts, counting from 1
    fields: pa.ListArray  # of strings

    @classmethod
    def of(cls, lines: Any, fields: list[list[str]]) -> "Lines":
        return cls(np.asarray(lines, np.int64), pa.array(fields, pa.list_(pa.string())))


def _open_zipped(path: Path, mode: str, encoding: str) -> TextIO:
    files = [member for member in zipfile.Path(path).iterdir() if member.is_file()]
    if len(files) != 1:
        raise InputError(f"{path} must hold exactly one file, outside any folder. Unpack the table first.")
    return files[0].open("r", encoding=encoding)


_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zipped}


@contextmanager
def open_lines(path: Path, encoding: str | None) -> Iterator[Iterator[str]]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding or "utf-8-sig") as file:
            yield iter(partial(file.readline, LONGEST_LINE), "")
    except UnicodeError:
        raise InputError(
            f"{path} is not {(encoding or 'UTF-8').upper()} text. Save it as UTF-8 (in Excel, "
            "'CSV UTF-8'). For a data table you can instead name its --encoding, such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _take(lines: Iterator[str], path: Path, at_least: int = 1) -> list[str]:
    """The next block of lines. Short ones are taken many at a time."""
    taken: list[str] = []
    characters, count = BLOCK_CHARACTERS, 1
    while (characters > 0 or len(taken) < at_least) and (some := list(islice(lines, count))):
        lengths = list(map(len, some))
        if max(lengths) == LONGEST_LINE:
            raise InputError(f"{path} has a line longer than the limit of {LONGEST_LINE:,} characters.")
        taken += some
        characters -= sum(lengths)
        count = max(1, min(2 * count, 256, characters // max(lengths)))
    return taken


def _separator(lines: list[str]) -> str:
    """The mark that most lines hold equally often, outside quotes; failing that, spaces."""
    bare = [line for line in _QUOTED.sub("q", "".join(lines[:100])).split("\n") if line.strip()]
    bare = [line for line in bare if not line.startswith("#")] or bare

    def support(mark: str) -> int:
        counts = Counter(count for line in bare if (count := line.count(mark)))
        return max(counts.values()) if 3 * counts.total() >= len(bare) > 0 else 0

    best = max(SEPARATORS, key=support)
    return best if support(best) else " "


def _closed(line: str) -> str:
    """Spaces after a line's last closing quote are no part of the field."""
    bare = line.rstrip(" \n")
    return bare + "\n" if bare.endswith('"') and bare.count('"') % 2 == 0 else line


def _split(
    lines: list[str], rest: Iterator[str], separator: str, first: int, path: Path
) -> tuple[Lines, int]:
    """The rows in `lines`, and how many lines they took: a quoted field may run on into `rest`."""
    if '"' not in "".join(lines):
        text = pa.array(lines, pa.string())
        if separator == " ":
            fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))
        else:
            fields = pc.split_pattern(pc.ascii_rtrim(text, "\n"), separator)
        return Lines(first + np.arange(len(lines)), fields), len(lines)
    source = map(str.strip if separator == " " else _closed, chain(lines, rest))
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    starts, rows = [], []
    try:
        while reader.line_num < len(lines):
            starts.append(first + reader.line_num)
            rows.append(next(reader) or [""])
    except csv.Error as error:
        raise InputError(
            f"{path}, line {starts[-1]:,}: a quotation mark is out of place ({error})."
        ) from None
    return Lines.of(starts, rows), reader.line_num


def read_blocks(
    path: Path, encoding: str | None = None, separator: str | None = None, start: int = 1
) -> tuple[str, Iterator[Lines]]:
    """The separator, and every row from the line `start` on, a bounded number at a time."""

    def parts() -> Iterator[Any]:
        with open_lines(path, encoding) as whole:
            rest = islice(whole, start - 1, None)
            lines, first = _take(rest, path, at_least=16), start
            if hint := lines and _HINT.match(lines[0]):
                lines, first = lines[1:], first + 1
            mark = separator or (hint[1] if hint else _separator(lines))
            yield mark
            while lines:
                rows, used = _split(lines, rest, mark, first, path)
                yield rows
                lines, first = _take(rest, path), first + used

    blocks = parts()
    return next(blocks), blocks


def read_rows(path: str | os.PathLike[str]) -> list[tuple[int, list[str]]]:
    """The line number and the cleaned fields of each row of a small file.

    Empty fields at the end of a row are cut. Blank rows, code fences and `# comments` are left out.
    """
    rows = []
    for block in read_blocks(Path(path))[1]:
        for line, raw in zip(block.lines.tolist(), block.fields.to_pylist(), strict=True):
            fields = [clean(field) for field in raw]
            while fields and not fields[-1]:
                fields.pop()
            if fields and fields[0] != "#" and not fields[0].startswith(("# ", "```")):
                rows.append((line, fields))
    return rows
