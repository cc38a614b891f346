"""Decide which columns are variables, and of what kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dgm.data.names import clean, find, select
from dgm.data.options import ReadOptions
from dgm.data.readers import dates, labels
from dgm.data.readers.sheet import Sheet
from dgm.data.readers.survey import FEW, NUMBERS, WORDS, Survey, count_tokens
from dgm.data.readers.vocabulary import PLACEHOLDERS, WORD
from dgm.data.table import Column, Kind, Label
from dgm.errors import InputError, listing

MAX_LEVELS = 250
COUNTED = 5_000  # distinct labels, beyond which a column is surely no category

# The columns that the user named for each role: "subject", "time", "groups" or "covariates".
Roles = Mapping[str, Sequence[str]]


@dataclass
class Typing:
    """The variables, by their position in the sheet."""

    columns: dict[int, Column] = field(default_factory=dict)
    codes: dict[int, dict[float, float]] = field(default_factory=dict)  # the cell that a token becomes
    left_out: dict[int, str] = field(default_factory=dict)  # what each of the other columns holds
    needed: set[int] = field(default_factory=set)  # the columns that have a role, such as --time
    merged: dict[str, str] = field(default_factory=dict)
    apart: set[str] = field(default_factory=set)
    row_name: str | None = None  # that of the first row, if a first column of text was left out


class _Typist:
    def __init__(self, sheet: Sheet, found: Survey, options: ReadOptions, roles: Roles) -> None:
        names, self.as_is = sheet.names, options.as_is
        named = {role: set().union(*find(entries, names).values()) for role, entries in roles.items()}
        self.sheet, self.found, self.typing = sheet, found, Typing(needed=set().union(*named.values()))
        self.subjects = named.get("subject", set())
        continuous = select(options.continuous, names, "--continuous")
        categorical = select(options.categorical, names, "--categorical")
        if both := continuous & categorical:
            raise InputError(
                f"{listing(names[j] for j in sorted(both))}: both --continuous and --categorical."
            )
        self.forced = {j: about.kind.replace("dates", "continuous") for j, about in sheet.declared.items()}
        self.forced |= dict.fromkeys(continuous, "continuous") | dict.fromkeys(categorical, "nominal")
        self.retyped = continuous | categorical
        self.orders = [[clean(part).casefold() for part in order.split(",")] for order in options.levels]
        self.unused_orders = dict(enumerate(options.levels))

    def tokens(self, j: int, sort: int) -> dict[float, int]:
        count = self.found.distinct[j, sort]
        seen, times = self.found.seen[j, sort, :count], self.found.times[j, sort, :count]
        return dict(zip(seen.tolist(), times.tolist(), strict=True))

    def refuse(self, j: int, word: str) -> InputError:
        row = next(
            rows.start + int(at[0])
            for rows, block in self.sheet.batches()
            if len(at := np.flatnonzero(block[:, j] == self.sheet.vocabulary.token(word)))
        )
        return InputError(
            f"The column {self.sheet.names[j]!r} of {self.sheet.origin} should hold numbers, but its row "
            f"{row + 1:,} holds {word[:40]!r}. Write plain numbers, mark that value as a gap with --missing, "
            "or name the column in --categorical or --drop. (--decimal sets the decimal mark, and --header "
            "the line of the names.)"
        )

    def numbers_are(self, j: int, numbers: dict[float, int]) -> str | None:
        """Why a column of numbers is no variable, if so."""
        name, found, n = self.sheet.names[j], self.found, self.sheet.n
        if dates.are_date_numbers(name, numbers):
            return "dates"
        if found.fractional[j] or len(numbers) < 3:
            return None
        span = found.last[j] - found.seen[j, NUMBERS, 0] + 1
        if not found.falls[j] and found.gaps[j] <= n / 10:
            consecutive = span <= n and (n > FEW or (j == 0 and n > 4 and min(numbers) in (0, 1)))
            if consecutive or (j == 0 and n > 2 * FEW and span < 2 * n):  # perhaps after filtering
                return "row numbers"
        many = len(numbers) > min(FEW, n / 2)
        return "identifiers" if many and labels.IDENTIFIER.fullmatch(name) else None

    def words_are(self, j: int, numbers: dict[float, int], words: dict[str, int]) -> str | None:
        """Why a column with text is no variable, if so."""
        cells, sample = self.sheet.n - self.found.gaps[j], list(words)[:100]
        mostly_text = 2 * self.found.words[j] > cells
        if mostly_text and dates.are_dates(sample):
            return "dates"
        distinct = len(words) + len(numbers)
        many = distinct > COUNTED or 2 * distinct > cells + 2 or distinct == cells > 2
        if (many or distinct > FEW) and labels.IDENTIFIER.fullmatch(self.sheet.names[j]):
            return "identifiers"
        if (many or distinct > MAX_LEVELS) and labels.are_quantities(sample):
            raise self.refuse(j, sample[0])
        return "identifiers or free text" if many and mostly_text else None

    def is_no_variable(self, j: int, numbers: dict[float, int], words: dict[str, int]) -> str | None:
        is_leading = not self.typing.columns
        if is_leading and labels.ROW_NAMES.fullmatch(self.sheet.names[j]) and not self.found.fractional[j]:
            return "row names"
        if self.sheet.is_declared(j, "dates"):
            reason: str | None = "dates"
        elif words:
            reason = self.words_are(j, numbers, words)
        else:
            reason = None if j in self.forced else self.numbers_are(j, numbers)
        if not (reason and self.as_is) or j in self.typing.needed:
            return reason
        if words:
            raise InputError(
                f"The column {self.sheet.names[j]!r} of {self.sheet.origin} seems to hold {reason}, and "
                "--as-is leaves nothing out. Name it in --drop or --categorical."
            )
        return None

    def categories(self, j: int, counts: dict[float, int], words: dict[str, int]) -> str | None:
        name, vocabulary = self.sheet.names[j], self.sheet.vocabulary
        declared = self.sheet.declared.get(j)
        merged, apart = labels.spellings(words) if words and not declared else ({}, [])
        self.typing.merged |= merged
        self.typing.apart.update(apart)
        label_of: dict[float, Label] = {}
        for token in counts:
            label = vocabulary.label(token)
            label_of[token] = merged.get(label, label) if isinstance(label, str) else label
        levels = sorted(set(label_of.values()), key=labels.natural)
        if len(levels) > MAX_LEVELS:
            if j in self.typing.needed:
                return "many categories"
            raise InputError(
                f"The column {name!r} has more than {MAX_LEVELS} categories, which is the limit. "
                "Merge the rare ones, or name the column in --subject, --covariates or --drop."
            )
        ordered = self.forced[j] == "ordinal" if j in self.forced else not words
        if declared and set(counts) <= set(declared.order):
            levels = [label_of[token] for token in dict.fromkeys(declared.order) if token in label_of]
        for k, order in enumerate(self.orders):
            if all(str(level).casefold() in order for level in levels):
                levels, ordered = sorted(levels, key=lambda level: order.index(str(level).casefold())), True
                self.unused_orders.pop(k, None)
        kind: Kind = "binary" if len(levels) == 2 else "ordinal" if ordered else "nominal"
        position = {level: float(k) for k, level in enumerate(levels)}
        typed = {label_of.get(token): label for token, label in vocabulary.typed.get(j, {}).items()}
        self.typing.columns[j] = Column(name, kind, tuple(typed.get(level, level) for level in levels))
        self.typing.codes[j] = {token: position[label] for token, label in label_of.items()}
        return None

    def column(self, j: int, counted: dict[float, int] | None, wanted: bool) -> str | None:
        """Type one column, or say why it is left out. A `wanted` one was named by the user."""
        name, found, forced = self.sheet.names[j], self.found, self.forced.get(j)
        numbers = {token: times for token, times in (counted or {}).items() if token < WORD}
        numbers = numbers or self.tokens(j, NUMBERS)
        texts = {token: times for token, times in (counted or self.tokens(j, WORDS)).items() if token >= WORD}
        words = {str(self.sheet.vocabulary.label(token)): times for token, times in texts.items()}
        real = [word for word in words if word.casefold() not in PLACEHOLDERS]
        if not real and (numbers or len(words) < 2) and forced in (None, "continuous"):
            texts, words = {}, {}
        if not numbers and not words:
            return "empty"
        if j in self.subjects:
            return "identifiers"
        if not wanted and j not in self.retyped and (reason := self.is_no_variable(j, numbers, words)):
            if j == 0 and words and reason != "dates":
                self.typing.row_name = str(self.sheet.vocabulary.label(found.seen[j, WORDS, 0]))
            return reason
        cells = self.sheet.n - found.gaps[j]
        few = len(numbers) <= 2 or (len(numbers) <= min(FEW, cells / 2) and not found.fractional[j])
        if real and numbers and found.words[j] <= max(1, cells / 100):
            few = False  # a slip of the pen, not a category
        if forced == "continuous" or not (forced or few):
            if real:
                raise self.refuse(j, real[0])
            self.typing.columns[j] = Column(name)
            return None
        return self.categories(j, numbers | texts, words)

    def settle_constants(self) -> None:
        """A constant column takes the sort of the others, so that it never makes a table mixed."""
        typing = self.typing
        if any(column.kind == "continuous" for column in typing.columns.values()):
            for j, column in typing.columns.items():
                if len(column.levels) == 1:
                    typing.columns[j] = Column(column.name)
                    typing.codes[j] = {token: token * (token < WORD) for token in typing.codes[j]}


def decide(sheet: Sheet, found: Survey, chosen: list[int], options: ReadOptions, roles: Roles) -> Typing:
    """Type the `chosen` columns of the sheet."""
    typist, names = _Typist(sheet, found, options, roles), sheet.names
    typing = typist.typing
    if (infinite := found.first_infinite[chosen] >= 0).any():
        j = chosen[np.argmax(infinite)]
        raise InputError(
            f"The column {names[j]!r} of {sheet.origin} has an infinite value (or one beyond 1e100) in row "
            f"{found.first_infinite[j] + 1:,}. Correct it, or leave the cell empty."
        )
    many = found.distinct > FEW
    floors = dict.fromkeys(np.intersect1d(chosen, np.flatnonzero(many[:, WORDS])).tolist(), WORD)
    floors |= {j: -np.inf for j, kind in typist.forced.items() if kind != "continuous" and many[j].any()}
    counted = count_tokens(sheet, floors, COUNTED)
    wanted = {part for entry in options.columns for part in (entry, *map(clean, entry.split(",")))}
    plain = (many[:, NUMBERS] & found.fractional & (found.words == 0)).tolist()
    dated = (found.seen[:, NUMBERS, 0] >= 7_000).tolist()
    for j in chosen:
        if plain[j] and not dated[j] and j not in typist.forced and j not in typist.subjects:
            typing.columns[j] = Column(names[j])
        elif (reason := typist.column(j, counted.get(j), names[j] in wanted)) and (
            names[j] or reason != "empty"
        ):
            typing.left_out[j] = reason
        if not names[j] and j in typing.columns:
            raise InputError(
                f"Column {j + 1:,} of {sheet.origin} has values but no name. Name it or delete it. "
                "If the column names are on another line, give it with --header."
            )
    if order := next(iter(typist.unused_orders.values()), None):
        raise InputError(f"--levels {order!r} does not cover the labels of any column. List all of them.")
    typist.settle_constants()
    return typing
