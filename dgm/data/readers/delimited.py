"""Delimited text as people save it: any common separator, any line ends, perhaps compressed."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections import Counter, deque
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
_HINT = re.compile(r'"?sep=(.)"?[^\S\n]*(\n|$)')  # the first line that Excel understands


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
def _opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding or "utf-8-sig") as file:
            yield file
    except UnicodeError:
        raise InputError(
            f"{path} is not {(encoding or 'UTF-8').upper()} text. Save it as UTF-8 (in Excel, "
            "'CSV UTF-8'). For a data table you can instead name its --encoding, such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _lines(file: TextIO) -> Iterator[str]:
    return iter(partial(file.readline, LONGEST_LINE), "")


@contextmanager
def open_lines(path: Path, encoding: str | None) -> Iterator[Iterator[str]]:
    with _opened(path, encoding) as file:
        yield _lines(file)


def _take(file: TextIO, path: Path, more: int = 0) -> str:
    """The next block of whole lines, and some `more`."""
    parts = [file.read(BLOCK_CHARACTERS)]
    begun = len(parts[0]) - parts[0].rfind("\n") - 1
    for line in islice(_lines(file), 1 + more):
        if begun + len(line) >= LONGEST_LINE:
            raise InputError(f"{path} has a line longer than the limit of {LONGEST_LINE:,} characters.")
        parts.append(line)
        begun = 0
    return "".join(parts)


def _separator(text: str) -> str:
    """The mark that most of the first lines hold equally often, outside quotes; failing that, spaces."""
    first = "\n".join(text.split("\n", 100)[:100])
    bare = [line for line in _QUOTED.sub("q", first).split("\n") if line.strip()]
    bare = [line for line in bare if not line.startswith("#")] or bare

    def support(mark: str) -> int:
        counts = Counter(line.count(mark) for line in bare if mark in line)
        return max(counts.values()) if 3 * counts.total() >= len(bare) > 0 else 0

    best = max(SEPARATORS, key=support)
    return best if support(best) else " "


def _closed(line: str) -> str:
    """Spaces after a line's last closing quote are no part of the field."""
    bare = line.rstrip(" \n")
    return bare + "\n" if bare.endswith('"') and bare.count('"') % 2 == 0 else line


def _unquoted(text: str, separator: str) -> str:
    """Drop the quotes if none is needed, as with the names that R writes. That spares the slow parser."""
    ends = re.escape(separator) + "\n"
    inside = r'[^"\s]+' if separator == " " else f'[^"{ends}]*'
    if '"' in text and 2 * len(re.findall(f'"(?<![^{ends}]"){inside}"(?![^{ends}])', text)) == text.count(
        '"'
    ):
        return text.replace('"', "")
    return text


def _split(text: str, file: TextIO, separator: str, first: int, path: Path) -> tuple[Lines, int]:
    """The rows in `text`, and how many lines they took: a quoted field may run on into the `file`."""
    if '"' not in (bare := _unquoted(text, separator)):
        rows = pa.array(bare.split("\n")[: -1 if text.endswith("\n") else None], pa.string())
        if separator == " ":
            fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(rows))
        else:
            fields = pc.split_pattern(rows, separator)
        return Lines(first + np.arange(len(rows)), fields), len(rows)
    lines = io.StringIO(text).readlines()
    source = map(str.strip if separator == " " else _closed, chain(lines, _lines(file)))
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
        with _opened(path, encoding) as file:
            deque(islice(_lines(file), start - 1), 0)
            text, first = _take(file, path, more=15), start  # enough lines to find the header among
            if hint := _HINT.match(text):
                text, first = text[hint.end() :], first + 1
            mark = separator or (hint[1] if hint else _separator(text))
            yield mark
            while text:
                rows, used = _split(text, file, mark, first, path)
                yield rows
                text, first = _take(file, path), first + used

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
