"""Find the column names among the first rows of a file: below titles, above units, or nowhere."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from dgm.data.names import numbered
from dgm.data.readers.labels import IDENTIFIER
from dgm.data.readers.numbers import parse_number
from dgm.data.readers.vocabulary import PLACEHOLDERS
from dgm.errors import InputError, listing

JUDGED_COLUMNS = 60  # enough to tell names from data
Row = list[str]


class Header(NamedTuple):
    names: list[str]  # "" for a column without one
    body: int  # the position of the first row of data
    line: int | None  # the position of the names, if there are any
    labels: Sequence[str] = ()  # a second header in sentences, such as a survey's questions


def _number(cell: str) -> float | None:
    number = parse_number(cell)
    return parse_number(cell, "comma") if number is None else number


def _is_blank(cell: str) -> bool:
    return not cell or cell.casefold() in PLACEHOLDERS


def _filled(row: Row) -> int:
    return len(row) - row.count("")


class _Body:
    """What the columns look like, judging by the rows at the end of the sample."""

    def __init__(self, rows: list[Row]) -> None:
        widths: Counter[int] = Counter()
        for row in rows:
            widths[len(row)] += _filled(row)
        self.width = max(reversed(widths), key=widths.__getitem__)
        self.rows = [row for row in rows if len(row) == self.width]
        self.used = [j for j, cells in enumerate(zip(*self.rows, strict=True)) if any(cells)]
        self.numeric: dict[int, list[float]] = {}
        self.labels: dict[int, Counter[str]] = {}
        for j in self.used[:JUDGED_COLUMNS]:
            upwards = (row[j] for row in reversed(self.rows) if not _is_blank(row[j]))
            last = list(islice(upwards, 12))[::-1]
            numbers = [number for cell in last if (number := _number(cell)) is not None]
            if numbers and 2 * len(numbers) >= len(last):
                self.numeric[j] = numbers
            elif 2 * len(counts := Counter([*last, *upwards])) <= counts.total() + 2:
                self.labels[j] = counts

    def likeness(self, row: Row) -> float:
        """The share of the cells of `row` that fit their columns. Identifiers say nothing."""
        if len(row) != self.width:
            return 0
        fits = [_number(row[j]) is not None for j in self.numeric if not _is_blank(row[j])]
        fits += [counts[row[j]] > 1 for j, counts in self.labels.items() if not _is_blank(row[j])]
        return sum(fits) / max(len(fits), 1)

    def holds_units(self, row: Row) -> bool:
        """Whether `row` has short words, or nothing, where the numbers should be."""
        if len(row) != self.width or self.likeness(row) > 0:
            return False
        written = [row[j] for j in self.numeric if row[j] and row[j].casefold() not in ("na", "nan")]
        return len(written) > 1 or (bool(written) and _filled(row) == 1)

    def holds_titles(self, row: Row) -> bool:
        """Whether `row` has words of its own in every column of a few categories."""
        if len(row) != self.width or self.likeness(row) > 0:
            return False
        few = [j for j, counts in self.labels.items() if 4 * len(counts) <= counts.total()]
        return len(few) > 2 and not any(_is_blank(row[j]) for j in few)

    def is_beyond(self, row: Row) -> bool:
        """Whether nearly all numbers of `row` lie far from those of their columns."""
        far = []
        for j, column in self.numeric.items():
            if (number := _number(row[j])) is not None and len(others := set(column) - {number}) > 2:
                low, high = min(others), max(others)
                far.append(max(low - number, number - high) > 5 * (high - low))
        return len(far) > 2 and sum(far) >= 0.8 * len(far)

    def is_named(self) -> bool:
        """Whether the first column could hold the rows' names."""
        first = [row[0] for row in self.rows[1:]]
        numbers = self.numeric.get(0, [])
        are_measured = any(number % 1 for number in numbers) and numbers != sorted(numbers)
        return not are_measured and all(first) and len(set(first)) == len(first)


def _is_data(row: Row, body: _Body, origin: str) -> bool:
    """Whether the first full row is an observation. Names can be numbers: years, wavelengths, gene IDs."""
    if body.likeness(row) < 1 or ((not row[0] or IDENTIFIER.fullmatch(row[0])) and body.is_named()):
        return False
    cells = [row[j] for j in body.numeric]
    numbers = [number for cell in cells if (number := _number(cell)) is not None]
    beyond = body.is_beyond(row)
    if len(set(row)) < len(row) or (any(number < 0 for number in numbers) and not beyond):
        return True
    rising = len(numbers) == len(cells) and all(a < b for a, b in pairwise(numbers))
    whole = all(number.is_integer() for number in numbers)
    whole_below = all(number.is_integer() for column in body.numeric.values() for number in column)
    if any(re.match(r"0\d", cell) for cell in cells) or (rising and len(numbers) >= 8):
        return False
    if numbers and whole and (not whole_below or (len(numbers) > 2 and numbers == list(range(len(numbers))))):
        return False
    if not whole and not beyond:
        return True
    raise InputError(
        f"The first row of {origin} ({listing(row, 4)}) may be column names or data. "
        "Say which, with --header 1 (the line of the names) or --header 0 (there are none)."
    )


def _names(row: Row, body: _Body) -> list[str]:
    names = [row[0].removeprefix("# "), *row[1:]]  # as numpy.savetxt writes them
    if names[0] == "#" and len(names) == body.width + 1:
        names = names[1:]
    first = [cells[0] for cells in body.rows]
    if len(names) == body.width - 1 and body.used[-1] == len(names) and len(set(first)) == len(first):
        names = ["", *names]  # R leaves the column of row names out of the header
    while len(names) > body.used[-1] + 1 and not names[-1]:
        names.pop()
    return names


def find_header(rows: list[Row], given: bool | None, origin: str, guessing: bool) -> Header:
    """`rows` are the first that are not blank. `given` says whether the first is the header, if known.

    If `guessing`, further headers below the names are skipped.
    """
    body = _Body(rows)
    if given is False:
        return Header(numbered(body.used[-1] + 1), 0, None)

    def is_sound(row: Row) -> bool:
        named = len(row) >= body.width and all(row[j] for j in body.used[1:])
        return named and not row[0].startswith(("# ", "```")) and row[0] != "#"

    at = 0
    while not given and at + 1 < len(rows) and not is_sound(rows[at]):
        sparse = 2 * _filled(rows[at]) < len(body.used) and body.likeness(rows[at]) < 1
        outdone = _filled(rows[at + 1]) >= _filled(rows[at]) and body.likeness(rows[at + 1]) <= 0.5
        if not (sparse or outdone or rows[at][0].startswith("```")):
            break
        at += 1
    if not given and len(rows) > at + 1 and _is_data(rows[at], body, origin):
        return Header(numbered(body.used[-1] + 1), at, None)
    names, below = _names(rows[at], body), rows[at + 1 : -1][:2]
    if len(below) == 2 and any(cell.startswith('{"ImportId"') for cell in below[1]):  # from Qualtrics
        return Header(names, at + 3, at, below[0])
    if guessing and below and (body.holds_units(below[0]) or body.holds_titles(below[0])):
        in_sentences = 2 * sum(cell.count(" ") > 1 for cell in below[0]) > len(below[0])
        return Header(names, at + 2, at, below[0] if in_sentences else ())
    return Header(names, at + 1, at)
