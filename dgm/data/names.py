"""Column names: making them, checking them, and finding those that an option means."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import translate

from dgm.errors import InputError, listing


def clean(text: str) -> str:
    """A name or label without surrounding spaces, and with accents in their composed form."""
    return unicodedata.normalize("NFC", text.strip().strip("\0\ufeff"))


def plain_word(text: str) -> str:
    """Without what typing adds to a word: a full stop, or full-width letters."""
    return unicodedata.normalize("NFKC", text).removesuffix(".")


def numbered(count: int) -> list[str]:
    return [f"v{j}" for j in range(count)]


def require_distinct(names: Sequence[str], origin: str) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(
            f"{origin} has duplicate column names: {listing(repeated)}. Give each column its own name. "
            "If these are not the names, give their line with --header (0 for none)."
        )


def find(entries: Iterable[str], names: Sequence[str]) -> dict[str, list[int]]:
    """The positions that each name or pattern stands for. A real name wins over its commas and stars."""
    entries = [clean(entry) for entry in entries]
    positions: dict[str, list[int]] = {}
    for j, name in enumerate(names if entries else ()):
        positions.setdefault(name, []).append(j)
    found = {}
    for entry in entries:
        for part in [entry] if entry in positions else filter(None, map(clean, entry.split(","))):
            if part in positions:
                found[part] = positions[part]
            else:
                pattern = re.compile(translate(part))
                found[part] = [j for j, name in enumerate(names) if pattern.match(name)]
    return found


def named(entries: Iterable[str], names: Sequence[str]) -> set[int]:
    """The positions that any of these names or patterns stands for."""
    return {j for positions in find(entries, names).values() for j in positions}


def select(entries: Iterable[str], names: Sequence[str], flag: str) -> set[int]:
    """The positions of the columns that an option names. One that names nothing is an error."""
    found = find(entries, names)
    for entry, positions in found.items():
        if not positions:
            spellings = {name.casefold(): name for name in names}
            close = [spellings[name] for name in difflib.get_close_matches(entry.casefold(), spellings)]
            hint = f"Did you mean {listing(close)}?" if close else f"The columns are {listing(names)}."
            raise InputError(f"{flag}: there is no column {entry!r}. {hint}")
    return {j for positions in found.values() for j in positions}
