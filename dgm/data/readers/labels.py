"""What the names and the words of a column suggest: identifiers, dates, or spellings of a category."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

# What R, readr and pandas call a column of row names once they have read it back.
ROW_NAMES = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1|row\.?names|__index_level_\d+__", re.IGNORECASE)
_NUMBERED = "sample|subject|patient|participant|respondent|donor|record|row|user|gene|entrez(gene)?|probe"
IDENTIFIER = re.compile(
    rf"(?i:(.*[\W_])?id|({_NUMBERED})([\W_]*(id|no|nr|number|code))?[\W_]*|barcode)|.*[a-z]I[dD]"
)
_DATED = re.compile(r"(?i:(.*[\W_])?(date|datetime|timestamp|dob)([\W_].*)?)|.*[a-z]Date")
# Spreadsheet serial numbers, digits such as 20240131, and seconds or milliseconds since 1970.
_DATE_NUMBERS = ((7_000, 70_000), (19_000_101, 21_001_231), (1e8, 5e9), (1e11, 5e12))
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m|z|utc|[-+]\d\d:?\d\d)?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d-(0\d|1[012])"
    rf"|\d\d?[- ]{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T, ]+{_TIME})?|{_TIME}",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"([<>~(\u2264\u2265]?)\s*[-+]?\d[\d.,]*(\s*[^\d\s]{1,8}|)")


def are_dates(words: Sequence[str]) -> bool:
    return 2 * sum(bool(_DATE.fullmatch(word)) for word in words) > len(words)


def are_date_numbers(name: str, numbers: Iterable[float]) -> bool:
    return bool(_DATED.fullmatch(name)) and any(
        all(low <= number <= high for number in numbers) for low, high in _DATE_NUMBERS
    )


def are_quantities(words: Sequence[str]) -> bool:
    """Whether the words are numbers with the same decoration, such as a unit."""
    forms = Counter(match.groups() for word in words if (match := _QUANTITY.fullmatch(word)))
    return 2 * max(forms.values(), default=0) > len(words)


def natural(label: Any) -> tuple[Any, ...]:
    """A sort key: numbers first, then words whatever their case, with s2 before s10."""
    if not isinstance(label, str):
        return 0, label
    parts = re.split(r"([0-9]{1,18})", label.casefold())
    return 1, [int(part) if k % 2 else part for k, part in enumerate(parts)], label


def spellings(counts: dict[str, int]) -> tuple[dict[str, str], list[str]]:
    """The commonest spelling of each word that has another, and the look-alikes that were kept apart.

    'yes', 'Yes', 'YES' and 'yes.' are one category. The genotypes 'AA', 'Aa' and 'aa' are three.
    """
    groups = defaultdict(list)
    plain = {word: unicodedata.normalize("NFKC", word).removesuffix(".") for word in counts}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        groups[plain[word].casefold()].append(word)
    merged: dict[str, str] = {}
    apart = []
    for key, words in groups.items():
        forms = {plain[word] for word in words}
        is_word = len(set(key)) > 2 or key in ("no", "on", "off", "ok")
        if len(forms) == 1 or (is_word and forms <= {key, key.upper(), key.capitalize(), key.title()}):
            merged |= dict.fromkeys(words[1:], words[0])
        else:
            apart += words
    return merged, apart
