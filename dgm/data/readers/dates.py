"""Dates and times: recognising them, and turning them into seconds since 1970."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from dgm.errors import InputError

_DATED = re.compile(r"(?i:(.*[\W_])?(date|datetime|timestamp|dob)([\W_].*)?)|.*[a-z]Date")
_SERIAL_DAYS, _DIGITS = (7_000, 70_000), (19_000_101, 21_001_231)  # a spreadsheet's; such as 20240131
_SECONDS, _MILLISECONDS = (1e8, 5e9), (1e11, 5e12)
_SERIAL_1970 = 25_569
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m|z|utc|[-+]\d\d:?\d\d)?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d-(0\d|1[012])"
    rf"|\d\d?[- ]{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T, ]+{_TIME})?|{_TIME}",
    re.IGNORECASE,
)
_SHORT_FIRST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?!\d)(.*)")


def are_dates(words: Sequence[str]) -> bool:
    return 2 * sum(bool(_DATE.fullmatch(word)) for word in words) > len(words)


def are_date_numbers(name: str, numbers: Iterable[float]) -> bool:
    return bool(_DATED.fullmatch(name)) and any(
        all(low <= number <= high for number in numbers)
        for low, high in (_SERIAL_DAYS, _DIGITS, _SECONDS, _MILLISECONDS)
    )


def seconds_of(dates: pd.Series) -> np.ndarray:
    """A time with no zone is taken as UTC."""
    since = pd.to_datetime(dates, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return since.dt.total_seconds().to_numpy(float, na_value=np.nan)


def seconds_of_numbers(numbers: np.ndarray) -> np.ndarray:
    typical = np.median(numbers)
    if typical <= _SERIAL_DAYS[1]:
        return np.round((numbers - _SERIAL_1970) * 86_400, 3)
    if typical <= _DIGITS[1]:
        digits = pd.Series(numbers.astype(np.int64).astype(str))
        return seconds_of(pd.to_datetime(digits, format="%Y%m%d", errors="coerce"))
    return numbers if typical <= _SECONDS[1] else numbers / 1000


def _evident_order(dates: list[re.Match[str]]) -> str:
    """The one order of day, month and year that fits all of these dates."""
    first, second = (np.array([int(date[k]) for date in dates]) for k in (1, 3))
    _, mark, _, year, _ = dates[0].groups()
    fits = {
        "dmy": second.max() <= 12,
        "mdy": first.max() <= 12 and (first != second).any() and (mark != "." or second.max() > 12),
        "ymd": len(year) == 2 and mark == "-" and second.max() <= 12,
    }
    if sum(fits.values()) != 1:
        raise InputError(
            f"dates such as {dates[0][0]!r} do not show the order of day, month and year. "
            "Give it with --date-order dmy, mdy or ymd"
        )
    return max(fits, key=fits.__getitem__)


def _year_first(word: str, order: str) -> str:
    if re.match(r"\d\d?:", word):
        return f"1970-01-01 {word}"
    if not (date := _SHORT_FIRST.fullmatch(word)):
        return word
    part = dict(zip(order, (int(date[k]) for k in (1, 3, 4)), strict=True))
    if part["y"] < 100:
        part["y"] += 2000 if part["y"] < 69 else 1900  # as POSIX reads two digits
    return f"{part['y']}-{part['m']:02}-{part['d']:02}{date[5]}" if part["m"] <= 12 else ""


def seconds_of_words(words: Sequence[str], order: str | None) -> np.ndarray:
    """NaN for a word that is no date. `order` is that of day, month and year, if the user gave it."""
    if not order and (short := [date for word in words if (date := _SHORT_FIRST.fullmatch(word))]):
        order = _evident_order(short)
    texts = pd.Series([_year_first(word, order or "") for word in words], dtype=object)
    seconds = seconds_of(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")).copy()
    rest = [k for k in np.flatnonzero(np.isnan(seconds)).tolist() if _DATE.fullmatch(words[k])]
    if rest:  # the general parser is a hundred times slower
        seconds[rest] = seconds_of(pd.to_datetime(texts[rest], format="mixed", utc=True, errors="coerce"))
    return seconds
