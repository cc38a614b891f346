"""Cells of any sort as float64 tokens, so that a whole block is handled at once whatever it holds.

A number stands for itself, NaN for a gap, and a multiple of `WORD` for a piece of text.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgm.data.names import clean
from dgm.data.options import ReadOptions
from dgm.data.table import Label
from dgm.errors import InputError

LARGEST = 1e100  # numbers this large are refused, which frees the range above for words
WORD = 2.0**333

# What statistics packages and spreadsheets write for a gap.
GAPS = frozenset(
    {"na", "n/a", "nan", "null", "<na>", "nat", "?", ".", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# These mean a gap among numbers, but may be a category among words.
PLACEHOLDERS = GAPS | {
    "-",
    "--",
    "\u2013",
    "\u2014",
    "..",
    "none",
    "missing",
    "unknown",
    "nd",
    "n.d.",
    "n.a.",
}

_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SPECIAL = r"(?i:[-+]?inf(?:inity)?)"
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}%s\d{3}"  # a decimal mark or a thousands mark
_NUMBER = re.compile(f"{_PLAIN}|{_SPECIAL}", re.ASCII)
_GROUPED = {
    "point": re.compile(r"[-+]?[1-9]\d{0,2}([, '\u2019]\d{3})+(\.\d*)?", re.ASCII),
    "comma": re.compile(r"[-+]?[1-9]\d{0,2}([. '\u2019]\d{3})+(,\d*)?", re.ASCII),
}


def _whole(cells: pa.Array, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def decimal_mark(cells: pa.Array, separator: str, origin: str) -> str:
    """The decimal mark that most of `cells` use, of those that can be read only one way."""
    with_comma = cells.filter(pc.match_substring(cells, ","))
    if not len(with_comma):
        return "point"

    def votes(among: pa.Array, mark: str, other: str) -> int:
        fits = _whole(among, rf"[-+\x{{2212}}]?[\d{other} \x{{a0}}\x{{202f}}]*{mark}\d+([eE][-+]?\d+)?%?")
        return pc.sum(pc.and_not(fits, _whole(among, _EITHER_WAY % mark))).as_py() or 0

    commas, points = votes(with_comma, ",", "."), votes(cells, r"\.", ",")
    unclear = with_comma.filter(_whole(with_comma, _EITHER_WAY % ","))
    if not commas and not points and len(unclear) and separator != ",":
        raise InputError(
            f"{origin} has numbers such as {unclear[0].as_py()!r}, whose comma may mark decimals or "
            "thousands. Say which, with --decimal comma or --decimal point."
        )
    return "comma" if commas > points else "point"


def parse_number(text: str, decimal: str = "point") -> float | None:
    """A number as a spreadsheet may show it: with thousands marks, a currency or a percent sign."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip("$\u20ac\u00a3 ")
    text = text.replace("-$", "-", 1)
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if grouped := _GROUPED[decimal].fullmatch(text):
        text = text.replace(grouped[1][0], "")
    if decimal == "comma":
        text = text.replace(",", ".")
    return float(text) / divisor if _NUMBER.fullmatch(text) else None


class Vocabulary:
    """The words of one table, and the rules by which its text becomes tokens."""

    def __init__(self, options: ReadOptions) -> None:
        self.decimal = options.decimal or "point"
        self.words: list[str] = []
        self._tokens: dict[str, float] = {}
        # By column, the labels of a typed source that text would turn into something else: True, or "007".
        self.typed: dict[int, dict[float, Label]] = {}
        self._gaps = {clean(marker).casefold() for marker in options.missing} or GAPS
        numbers = (parse_number(marker, self.decimal) for marker in options.missing)
        self.gap_numbers = [number for number in numbers if number is not None]

    @property
    def last(self) -> float:
        """The largest token in use."""
        return WORD * len(self.words)

    def label(self, token: float) -> str | int | float:
        if token >= WORD:
            return self.words[int(token / WORD) - 1]
        return int(token) if token.is_integer() and abs(token) < 2**53 else token

    def token(self, text: str) -> float:
        word = text if text in self._tokens else clean(text)
        if word in self._tokens:
            return self._tokens[word]
        if not word or word.casefold() in self._gaps:
            return np.nan
        if (number := parse_number(word, self.decimal)) is not None:
            return number if abs(number) < LARGEST else np.inf
        return self._word(word)

    def _word(self, word: str) -> float:
        self.words.append(word)
        self._tokens[word] = self.last
        return self.last

    def typed_tokens(self, j: int, labels: Sequence[Any], *, declared: bool = False) -> list[float]:
        """The tokens of Python objects in column j. A `declared` category is no gap, even if called NA."""
        tokens, typed = [], self.typed.setdefault(j, {})
        for label in labels:
            token = self.token(text := str(label))
            if token != token and declared and self._gaps is GAPS:
                token = self._tokens.get(f"\0{text}") or self._word(f"\0{text}")  # no file's word is like it
                typed[token] = text
            elif isinstance(label, bool) or (isinstance(label, str) and token < WORD and len(typed) < 1000):
                typed.setdefault(token, label)
            tokens.append(token)
        return tokens

    def tokens(self, cells: pa.Array) -> np.ndarray:
        """Arrow parses the plain numbers; only the distinct cells among the rest are seen by Python."""
        plain = cells
        if self.decimal == "comma":  # a point must not pass for the decimal mark
            plain = pc.replace_substring(pc.replace_substring(cells, ".", "x"), ",", ".")
        # Looking at the characters is four times quicker than the pattern, and fails only on such as dates.
        numeric = pc.equal(pc.binary_length(pc.ascii_trim(plain, "0123456789+-.eE")), 0)
        numeric = pc.and_(numeric, pc.greater(pc.binary_length(plain), 0))
        try:
            numbers = pc.cast(plain.filter(numeric), pa.float64())
        except pa.ArrowInvalid:
            numeric = _whole(plain, _PLAIN)
            numbers = pc.cast(plain.filter(numeric), pa.float64())
        tokens, where = np.empty(len(cells)), numeric.to_numpy(zero_copy_only=False)
        tokens[where] = as_tokens(numbers.to_numpy())
        rest = cells.filter(pc.invert(numeric)).dictionary_encode()
        tokens[~where] = np.array([self.token(text) for text in rest.dictionary.to_pylist()])[rest.indices]
        return tokens


def as_tokens(numbers: np.ndarray) -> np.ndarray:
    """Numbers that will stand beside words: those too large become infinite, and are refused later."""
    return np.where(np.abs(numbers) >= LARGEST, np.inf, numbers)
