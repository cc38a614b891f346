"""Cells of any sort as float64 tokens, so that a whole block is handled at once whatever it holds.

A number stands for itself, NaN for a missing value, and a multiple of `WORD` for a piece of text.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgm.data.names import clean
from dgm.data.options import ReadOptions
from dgm.data.readers.numbers import parse_number, plain_numbers
from dgm.data.table import Label

LARGEST = 1e100  # numbers this large are refused, which frees the range above for words
WORD = 2.0**333

# What statistics packages and spreadsheets write for a missing value.
MARKERS = frozenset(
    {"na", "n/a", "nan", "null", "<na>", "nat", "?", ".", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# These mean a missing value among numbers, but may be a category among words.
PLACEHOLDERS = (
    MARKERS
    | {"*", "-", "--", "\u2013", "\u2014", ".."}
    | {"none", "missing", "unknown", "nd", "n.d.", "n.a."}
)


def _folded(texts: Sequence[str]) -> set[str]:
    return {clean(text).casefold() for text in texts}


class Vocabulary:
    """The words of one table, and the rules by which its text becomes tokens."""

    def __init__(self, options: ReadOptions) -> None:
        self.decimal, self._percent = options.decimal or "point", options.percent or "fraction"
        self.words: list[str] = []
        self._tokens: dict[str, float] = {}
        self._missing, self._zeros = _folded(options.missing), _folded(options.zero)
        self._markers = (MARKERS - _folded(options.not_missing)) | self._missing
        self.placeholders = set() if options.as_is else PLACEHOLDERS - _folded(options.not_missing)
        self.missing_numbers = self.numbers(options.missing)
        # The rest is by column. The labels that text would turn into something else, such as True or "007":
        self.typed: dict[int, dict[float, Label]] = defaultdict(dict)
        self.spelled: dict[int, dict[float, str]] = defaultdict(dict)  # how codes that look like numbers were
        self.largest_percent: dict[int, float] = defaultdict(float)

    def forget_columns(self) -> None:
        for by_column in (self.typed, self.spelled, self.largest_percent):
            by_column.clear()

    @property
    def last(self) -> float:
        """The largest token in use."""
        return WORD * len(self.words)

    def numbers(self, texts: Sequence[str]) -> list[float]:
        return [number for text in texts if (number := parse_number(text, self.decimal)) is not None]

    def label(self, token: float) -> str | int | float:
        if WORD <= token < np.inf:
            return self.words[int(token / WORD) - 1]
        return int(token) if token.is_integer() and abs(token) < 2**53 else token

    def token(self, text: str) -> float:
        word = text if text in self._tokens else clean(text)
        if word in self._tokens:
            return self._tokens[word]
        if word.casefold() in self._zeros:
            return 0.0
        if not word or word.casefold() in self._markers:
            return np.nan
        if (number := parse_number(word, self.decimal, self._percent)) is not None:
            return number if abs(number) < LARGEST else np.inf
        return self._word(word, word)

    def _word(self, key: str, word: str) -> float:
        if key not in self._tokens:
            self.words.append(word)
            self._tokens[key] = self.last
        return self._tokens[key]

    def _verbatim(self, text: str) -> float:
        """A word, whatever it looks like."""
        return self._word(f"\0{text}", text)  # no file's word is like this key

    def code(self, j: int, text: str) -> float:
        """The token of a code in column j, where 250.1 and 250.10 are not the same."""
        token, text = self.token(text), clean(text)
        if not token < WORD or token in self.missing_numbers or text.casefold() in self._zeros:
            return token
        if self.spelled[j].setdefault(token, text) != text:
            self.spelled[j][token := self._verbatim(text)] = text
        return token

    def typed_tokens(
        self, j: int, labels: Sequence[Any], *, codes: bool = False, declared: bool = False
    ) -> list[float]:
        """The tokens of Python objects in column j. A `declared` category is one even if called NA."""
        tokens, typed = [], self.typed[j]
        for label in labels:
            token = self.code(j, str(label)) if codes or declared else self.token(str(label))
            text = str(label)
            if token != token and declared and text.casefold() not in self._missing:
                typed[token := self._verbatim(text)] = text
            elif isinstance(label, bool) or (isinstance(label, str) and token < WORD and len(typed) < 1000):
                typed.setdefault(token, label)
            if text.endswith("%") and token < WORD:
                self.largest_percent[j] = max(self.largest_percent[j], abs(token))
            tokens.append(token)
        return tokens

    def tokens(self, cells: pa.Array, width: int, codes: Sequence[int] = ()) -> np.ndarray:
        """Rows of `width` cells. Arrow parses the plain numbers; Python sees only the distinct others."""
        plain = cells
        if self.decimal == "comma":  # a point must not pass for the decimal mark
            plain = pc.replace_substring(pc.replace_substring(cells, ".", "x"), ",", ".")
        is_plain, numbers = plain_numbers(plain, width)
        others = np.flatnonzero(~is_plain)
        tokens: np.ndarray = np.empty(len(cells))
        tokens[is_plain] = as_tokens(numbers)
        rest = cells.take(others).dictionary_encode()
        tokens[others] = np.array([self.token(text) for text in rest.dictionary.to_pylist()])[rest.indices]
        tokens = tokens.reshape(-1, width)
        if (percents := pc.ends_with(rest.dictionary, "%")).true_count:
            self._note_percents(tokens, others[np.asarray(percents.take(rest.indices))])
        for j in codes:
            column = cells[j::width].dictionary_encode()
            tokens[:, j] = np.array([self.code(j, text) for text in column.dictionary.to_pylist()])[
                column.indices
            ]
        return tokens

    def _note_percents(self, tokens: np.ndarray, positions: np.ndarray) -> None:
        positions = positions[tokens.flat[positions] < WORD]
        largest = np.zeros(tokens.shape[1])
        np.maximum.at(largest, positions % len(largest), np.abs(tokens.flat[positions]))
        for j in np.flatnonzero(largest).tolist():
            self.largest_percent[j] = max(self.largest_percent[j], largest[j])


def as_tokens(numbers: np.ndarray) -> np.ndarray:
    """Numbers that will stand beside words: those too large become infinite, and are refused later."""
    if max(-numbers.min(initial=0), numbers.max(initial=0)) < LARGEST:
        return numbers
    return np.where(np.abs(numbers) >= LARGEST, np.inf, numbers)
