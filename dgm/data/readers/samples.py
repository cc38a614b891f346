"""Join a sample sheet to the data by the names of the rows."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dgm.data.names import clean
from dgm.data.readers.labels import IDENTIFIER, ROW_NAMES
from dgm.data.readers.numbers import parse_number
from dgm.data.readers.sheet import Declared, Sheet
from dgm.data.readers.vocabulary import WORD
from dgm.errors import InputError, listing

MOST_KEYS = 30  # columns that are tried


class Key(NamedTuple):
    """A way to name a sheet's rows."""

    column: int | None  # None for names that the sheet keeps apart
    title: str
    names: list[str]  # "" if missing
    is_evident: bool  # it holds text, or its place or its title says that it names the rows

    @property
    def is_count(self) -> bool:
        """Whether it numbers the rows in order, so that a match with another such is no evidence."""
        start = int(self.names[0] == "1")
        return all(name == str(start + i) for i, name in enumerate(self.names))


def _comparable(name: str) -> str:
    """A spreadsheet turns the name 01005 into 1005, in one file and not in the other."""
    number = parse_number(name) if name[:1].isdigit() and len(name) < 16 else None
    return clean(name) if number is None else repr(number).removesuffix(".0")


def _keys(sheet: Sheet, shared: set[str]) -> Iterator[Key]:
    if sheet.row_names:
        yield Key(None, "the row names", list(map(_comparable, sheet.row_names)), True)
    has_text = np.count_nonzero(sheet.read(slice(0, 10)) >= WORD, axis=0)
    evident = {
        j
        for j, name in enumerate(sheet.names)
        if has_text[j] or IDENTIFIER.fullmatch(name) or (j == 0 and ROW_NAMES.fullmatch(name))
    }
    tried = sorted(evident | {j for j, name in enumerate(sheet.names) if name in shared})[:MOST_KEYS]
    for j, tokens in zip(tried, sheet.take_columns(tried).T if tried else (), strict=True):
        names = [str(sheet.vocabulary.label(token)) if token == token else "" for token in tokens.tolist()]
        yield Key(j, repr(sheet.title(j)), names, j in evident)


def _merit(ours: Key, theirs: Key) -> tuple[bool, bool, bool, int, int]:
    """Larger for a likelier pair of keys."""
    known = set(theirs.names) - {""}
    common = known.intersection(ours.names)
    if not (ours.is_evident or ours.title == theirs.title) or 2 * len(known) < len(theirs.names):
        common = set()
    by_position = ours.is_count and theirs.is_count
    covered = sum(name in common for name in ours.names)
    return bool(common), not by_position, ours.is_evident, len(common), covered


def join(sheet: Sheet, samples: Sheet) -> Sheet:
    """The sample sheet with a row for each of the data's. In both, the column of names is marked."""
    shared = set(sheet.names) & set(samples.names)
    our_keys = list(_keys(sheet, shared))
    their_keys = list(_keys(samples, shared | set(samples.names[:1]))) if samples.n else []
    if not our_keys or not their_keys:
        raise InputError(
            f"{samples.origin if our_keys else sheet.origin} has no named rows, so --sample-sheet cannot be "
            "joined. Give both files a column that names the rows, under the same title."
        )
    ours, theirs = max(((a, b) for a in our_keys for b in their_keys), key=lambda pair: _merit(*pair))
    if not _merit(ours, theirs)[0]:
        raise InputError(
            f"{samples.origin} names none of the rows of {sheet.origin}. It has "
            f"{listing(their_keys[0].names, 3)}, and the data has {listing(our_keys[0].names, 3)}. "
            "If the samples are the data's columns, add --transpose."
        )
    times, needed = Counter(filter(None, theirs.names)), dict.fromkeys(ours.names)
    if absent := [name for name in needed if not times[name]]:
        raise InputError(
            f"{samples.origin} lacks these rows of the data in {theirs.title}: {listing(absent)}. "
            "Add them there, or take them out of the data."
        )
    if repeated := [name for name in needed if times[name] > 1]:
        raise InputError(
            f"{samples.origin} has these rows more than once: {listing(repeated)}. Keep one of each."
        )
    row = {name: i for i, name in enumerate(theirs.names)}
    joined = samples.with_rows(np.array([row[name] for name in ours.names]))
    joined.notes = [
        f"Joined the sample sheet: its {theirs.title.removeprefix('the ')} to {ours.title} of the data."
    ]
    for side, key in ((sheet, ours), (joined, theirs)):
        if key.column is not None:
            side.declared[key.column] = Declared("identifiers")
    return joined
