"""What the names and the words of a column suggest: identifiers, quantities, or spellings of a category."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from dgm.data.names import plain_word

# What R, readr and pandas call a column of row names once they have read it back.
ROW_NAMES = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1|row\.?names|__index_level_\d+__", re.IGNORECASE)
_NUMBERED = "sample|subject|patient|participant|respondent|donor|record|row|user|gene|entrez(gene)?|probe"
IDENTIFIER = re.compile(
    rf"(?i:(.*[\W_])?id|({_NUMBERED})([\W_]*(id|no|nr|number|code))?[\W_]*|barcode)|.*[a-z]I[dD]"
)
_SIGNS = str.maketrans("+\u2212\u2013", ".--")  # the point follows the hyphen
_QUANTITY = re.compile(r"([<>~(\u2264\u2265]?)\s*[-+]?\d[\d.,]*(\s*[^\d\s]{1,8}|)")


def are_quantities(words: Sequence[str]) -> bool:
    """Whether the words are numbers with the same decoration, such as a unit."""
    forms = Counter(match.groups() for word in words if (match := _QUANTITY.fullmatch(word)))
    return 2 * max(forms.values(), default=0) > len(words)


def natural(label: Any) -> tuple[Any, ...]:
    """A sort key: numbers first, then words whatever their case, with s2 before s10 and - before +."""
    if not isinstance(label, str):
        return 0, label
    parts = re.split(r"([0-9]{1,18})", label.casefold().translate(_SIGNS))
    return 1, [int(part) if k % 2 else part for k, part in enumerate(parts)], label


def spellings(counts: dict[str, int]) -> tuple[dict[str, str], list[str]]:
    """The commonest spelling of each word that has another, and the look-alikes that were kept apart.

    'yes', 'Yes', 'YES' and 'yes.' are one category. The genotypes 'AA', 'Aa' and 'aa' are three.
    """
    groups = defaultdict(list)
    plain = {word: plain_word(word) for word in counts}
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
