"""Decide which columns are variables, and of what kind."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from dgm.data.names import clean, named
from dgm.data.options import ReadOptions
from dgm.data.readers import dates, labels
from dgm.data.readers.sheet import Sheet
from dgm.data.readers.survey import FEW, NUMBERS, WORDS, Survey, count_tokens
from dgm.data.readers.vocabulary import WORD
from dgm.data.table import Column, Kind, Label
from dgm.errors import InputError, listing

MAX_LEVELS = 250
COUNTED = 5_000  # distinct labels, beyond which a column is surely no category
SMALLEST = 1e-100


@dataclass
class Typing:
    """The variables, by their position in the sheet."""

    columns: dict[int, Column] = field(default_factory=dict)
    codes: dict[int, dict[float, float]] = field(default_factory=dict)  # the cell that a token becomes
    left_out: dict[int, str] = field(default_factory=dict)  # what each of the other columns holds
    used_orders: set[str] = field(default_factory=set)  # of those given as --levels
    # For the notes:
    merged: dict[str, str] = field(default_factory=dict)
    apart: set[str] = field(default_factory=set)
    placeholders: set[str] = field(default_factory=set)  # the words that were taken as missing
    has_named_rows: bool = False
    unreadable: list[str] = field(default_factory=list)


class _TypeInference:
    def __init__(self, sheet: Sheet, found: Survey, options: ReadOptions, needed: Collection[int]) -> None:
        self.sheet, self.found, self.options, self.needed = sheet, found, options, needed
        self.typing, names = Typing(), sheet.names
        continuous, categorical = named(options.continuous, names), named(options.categorical, names)
        if both := [names[j] for j in sorted(continuous & categorical)]:
            raise InputError(f"{listing(both)}: both --continuous and --categorical.")
        self.forced = {j: about.kind.replace("dates", "continuous") for j, about in sheet.declared.items()}
        self.forced |= dict.fromkeys(continuous, "continuous") | dict.fromkeys(categorical, "nominal")
        in_full = {part for entry in options.columns for part in (entry, *map(clean, entry.split(",")))}
        self.wanted = continuous | categorical | {j for j, name in enumerate(names) if name in in_full}

    def error(self, j: int, fault: str) -> InputError:
        return InputError(f"The column {self.sheet.title(j)!r} of {self.sheet.origin} {fault}")

    def tokens(self, j: int, sort: int) -> dict[float, int]:
        count = self.found.distinct[j, sort]
        seen, times = self.found.seen[j, sort, :count], self.found.times[j, sort, :count]
        return dict(zip(seen.tolist(), times.tolist(), strict=True))

    def not_a_number(self, j: int, word: str) -> InputError:
        cells = self.sheet.take_columns([j])[:, 0]
        row = int(np.argmax(cells == self.sheet.vocabulary.token(word)))
        return self.error(
            j,
            f"should hold numbers, but its row {row + 1:,} holds {word[:40]!r}. Write plain numbers, name "
            "that value in --missing, or name the column in --categorical or --drop. (--decimal sets the "
            "decimal mark, and --header the line of the names.)",
        )

    def check_numbers(self, j: int) -> None:
        found = self.found
        if found.first_infinite[j] >= 0:
            raise self.error(
                j,
                f"has an infinite value (or one beyond 1e100) in row {found.first_infinite[j] + 1:,}. "
                "Correct it, or leave the cell empty.",
            )
        if 0 < found.high[j] - found.low[j] < SMALLEST:
            raise self.error(j, "varies by less than 1e-100. Change its unit, or take its logarithm.")
        percent = self.sheet.vocabulary.largest_percent.get(j, np.inf)
        if max(-found.low[j], found.high[j]) > percent and not self.options.percent:
            raise self.error(
                j,
                "has some numbers with a percent sign and some without. Say whether 12% is 12 or 0.12, with "
                "--percent whole or --percent fraction.",
            )

    def check_none(self, j: int, words: Collection[str]) -> None:
        """Beside 1, 2 and 3 children, "none" may be an answer."""
        low, high = self.found.low[j], self.found.high[j]
        for word in words:
            if word.casefold() == "none" and (low == 1 or 0 < low <= high / 2):
                raise self.error(
                    j,
                    f"has {word!r} among numbers above 0, so it may mean zero or a missing value. "
                    f"Say which, with --zero {word} or --missing {word}.",
                )

    def numbers_are(self, j: int, numbers: dict[float, int]) -> str | None:
        """Why a column of numbers is no variable, if so."""
        name, found, n = self.sheet.names[j], self.found, self.sheet.n
        if dates.are_date_numbers(name, numbers):
            return "dates"
        if found.fractional[j] or len(numbers) < 3:
            return None
        span = found.high[j] - found.low[j] + 1
        if not found.falls[j] and found.missing[j] <= n / 10:
            consecutive = span <= n and (n > FEW or (j == 0 and n > 4 and min(numbers) in (0, 1)))
            if consecutive or (j == 0 and n > 2 * FEW and span < 2 * n):  # perhaps after filtering
                return "row numbers"
        many = len(numbers) > min(FEW, n / 2)
        return "identifiers" if many and labels.IDENTIFIER.fullmatch(name) else None

    def words_are(self, j: int, numbers: dict[float, int], words: dict[str, int]) -> str | None:
        """Why a column with text is no variable, if so."""
        cells, sample = self.sheet.n - self.found.missing[j], list(words)[:100]
        mostly_text = 2 * self.found.words[j] > cells
        if mostly_text and dates.are_dates(sample):
            return "dates"
        distinct = len(words) + len(numbers)
        many = distinct > COUNTED or 2 * distinct > cells + 2 or distinct == cells > 2
        if (many or distinct > FEW) and labels.IDENTIFIER.fullmatch(self.sheet.names[j]):
            return "identifiers"
        if (many or distinct > MAX_LEVELS) and labels.are_quantities(sample):
            raise self.not_a_number(j, sample[0])
        return "identifiers or free text" if many and mostly_text else None

    def is_no_variable(self, j: int, numbers: dict[float, int], words: dict[str, int]) -> str | None:
        is_leading = not self.typing.columns
        is_measured = self.found.fractional[j] and self.found.falls[j]  # R's time series have rising names
        if is_leading and labels.ROW_NAMES.fullmatch(self.sheet.names[j]) and not is_measured:
            return "row names"
        if self.sheet.is_declared(j, "dates"):
            reason: str | None = "dates"
        elif words:
            reason = self.words_are(j, numbers, words)
        else:
            reason = None if j in self.forced else self.numbers_are(j, numbers)
        if not (reason and self.options.as_is) or j in self.needed:
            return reason
        if words:
            raise self.error(
                j, f"seems to hold {reason}, and --as-is drops nothing. Name it in --drop or --categorical."
            )
        return None

    def labels_of(self, j: int, tokens: Collection[float], words: dict[str, int]) -> dict[float, Label]:
        vocabulary = self.sheet.vocabulary
        label_of: dict[float, Label] = dict(zip(tokens, map(vocabulary.label, tokens), strict=True))
        if (spelled := vocabulary.spelled.get(j)) and max(spelled) >= WORD:  # two codes spell one number
            return {token: spelled.get(token, label) for token, label in label_of.items()}
        if not words or j in self.sheet.declared:
            return label_of
        merged, apart = labels.spellings(words)
        self.typing.merged |= merged
        self.typing.apart.update(apart)
        return {token: merged.get(str(label), label) for token, label in label_of.items()}

    def categories(self, j: int, tokens: Collection[float], words: dict[str, int]) -> str | None:
        """Type a column of categories, or say why it is left out."""
        about, missing = self.sheet.declared.get(j), self.sheet.vocabulary.missing_numbers
        declared = (
            [token for token in about.order if token == token and token not in missing] if about else []
        )
        label_of = self.labels_of(j, [*tokens, *declared], words)
        seen = {label_of[token] for token in tokens}
        if len(seen) > MAX_LEVELS:
            if j in self.needed:
                return "many categories"
            raise self.error(
                j,
                f"has more than {MAX_LEVELS} categories, which is the limit. "
                "Merge the rare ones, or name the column in --subject, --covariates or --drop.",
            )
        if declared and set(tokens) <= set(declared):
            levels = list(dict.fromkeys(label_of[token] for token in declared))
        else:
            levels = sorted(seen, key=labels.natural if words else None)
        shown = {level: level for level in levels}
        if typed := self.sheet.vocabulary.typed.get(j):
            shown |= {label_of[token]: label for token, label in typed.items() if token in label_of}
        ordered = self.forced[j] == "ordinal" if j in self.forced else not words
        for text in self.options.levels:
            order = {clean(part).casefold(): k for k, part in enumerate(text.split(","))}
            rank = {x: order.get(str(shown[x]).casefold(), order.get(str(x).casefold(), -1)) for x in levels}
            if all(rank[level] >= 0 for level in seen):
                levels, ordered = sorted((x for x in levels if rank[x] >= 0), key=rank.__getitem__), True
                self.typing.used_orders.add(text)
        position = {level: float(k) for k, level in enumerate(x for x in levels if x in seen)}
        kind: Kind = "binary" if len(seen) == 2 else "ordinal" if ordered else "nominal"
        self.typing.columns[j] = Column(
            self.sheet.names[j],
            kind,
            tuple(shown[level] for level in position),
            declared_levels=tuple(shown[x] for x in levels) if len(seen) < len(levels) <= MAX_LEVELS else (),
        )
        self.typing.codes[j] = {token: position[label_of[token]] for token in tokens}
        return None

    def placeholders(self, j: int, words: Collection[str], has_numbers: bool) -> set[str]:
        """The words that stand for a missing value in this column."""
        placeholders = {word for word in words if word.casefold() in self.sheet.vocabulary.placeholders}
        is_numeric = (has_numbers or len(words) < 2) and self.forced.get(j) in (None, "continuous")
        if is_numeric and len(placeholders) == len(words):
            self.check_none(j, words)
            return placeholders
        has_stars = sum("*" in word for word in words) > 1  # as in *, ** and ***
        return set() if has_stars or j in self.sheet.declared else placeholders & {"*"}  # Tetrad's marker

    def column(self, j: int, counted: dict[float, int] | None) -> str | None:
        """Type one column, or say why it is left out."""
        found, forced, vocabulary = self.found, self.forced.get(j), self.sheet.vocabulary
        if self.sheet.is_declared(j, "identifiers"):
            return "identifiers"
        self.check_numbers(j)
        numbers = {token: times for token, times in (counted or {}).items() if token < WORD}
        numbers = numbers or self.tokens(j, NUMBERS)
        texts = {token: times for token, times in (counted or self.tokens(j, WORDS)).items() if token >= WORD}
        if texts:
            missing = self.placeholders(j, [str(vocabulary.label(token)) for token in texts], bool(numbers))
            self.typing.placeholders |= missing
            texts = {token: times for token, times in texts.items() if vocabulary.label(token) not in missing}
        words = {str(vocabulary.label(token)): times for token, times in texts.items()}
        if not numbers and not words:
            return "empty"
        if j not in self.wanted and (reason := self.is_no_variable(j, numbers, words)):
            self.typing.has_named_rows |= j == 0 and bool(words) and reason != "dates"
            return reason
        cells = self.sheet.n - found.missing[j]
        real = [word for word in words if word.casefold() not in vocabulary.placeholders]
        few = len(numbers) <= 2 or (len(numbers) <= min(FEW, cells / 2) and not found.fractional[j])
        if real and numbers and found.words[j] <= max(1, cells / 100):
            few = False  # a slip of the pen, not a category
        if forced != "continuous" and (forced or few):
            return self.categories(j, [*numbers, *texts], words)
        if real:
            raise self.not_a_number(j, real[0])
        self.typing.columns[j] = Column(self.sheet.names[j])
        return None

    def plain(self) -> list[bool]:
        """Which columns are measurements beyond doubt. In a wide table, that spares most of the work."""
        found = self.found
        plain = (found.distinct[:, NUMBERS] > FEW) & found.fractional & found.falls & (found.words == 0)
        plain &= (found.low < 7_000) & (found.first_infinite < 0) & (found.high - found.low >= SMALLEST)
        plain[[*self.forced, *self.sheet.vocabulary.largest_percent]] = False
        return plain.tolist()

    def settle_constants(self) -> None:
        """A constant column takes the sort of the others, so that it never makes a table mixed."""
        typing = self.typing
        if any(column.kind == "continuous" for column in typing.columns.values()):
            for j, column in typing.columns.items():
                if len(column.levels) == 1:
                    typing.columns[j] = Column(column.name)
                    typing.codes[j] = {token: token * (token < WORD) for token in typing.codes[j]}


def decide(
    sheet: Sheet,
    found: Survey,
    chosen: list[int],
    options: ReadOptions,
    needed: Collection[int],
    strict: bool,
) -> Typing:
    """Type the `chosen` columns. Unless `strict`, a faulty one is an error only if it is `needed`."""
    inference = _TypeInference(sheet, found, options, needed if strict else chosen)
    typing, plain, many = inference.typing, inference.plain(), found.distinct > FEW
    floors = dict.fromkeys(np.intersect1d(chosen, np.flatnonzero(many[:, WORDS])).tolist(), WORD)
    floors |= {j: -np.inf for j, kind in inference.forced.items() if kind != "continuous" and many[j].any()}
    counted = count_tokens(sheet, floors, COUNTED)
    for j in chosen:
        try:
            if plain[j]:
                typing.columns[j] = Column(sheet.names[j])
            elif (reason := inference.column(j, counted.get(j))) and (sheet.names[j] or reason != "empty"):
                typing.left_out[j] = reason
        except InputError:
            if strict or j in needed:
                raise
            typing.unreadable.append(sheet.title(j))
        if strict and not sheet.names[j] and j in typing.columns:
            raise InputError(
                f"Column {j + 1:,} of {sheet.origin} has values but no name. Name it or delete it. "
                "If the column names are on another line, give it with --header."
            )
    inference.settle_constants()
    return typing
