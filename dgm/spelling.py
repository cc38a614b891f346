"""Messages write options as flags. A Python caller reads them as keywords."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

CHOICES: set[str] = set()  # every word that some option takes as its value

_PROSE = {"and", "or", "all"}  # choices too, but after a flag they are the sentence going on
_VALUE = r"\w+(?:[.-]\w+)*"
_FLAG = re.compile(
    rf"`[^`]*`|(?<![\w'\"/-])--(?P<name>[a-z][a-z\d-]*)(?P<rest>(?: {_VALUE}(?:(?:,| or) {_VALUE})*)?)"
)
_NUMBER = re.compile(r"\d[\d.]*(e-?\d+)?")
_flags = False


@contextmanager
def as_flags(flags: bool = True) -> Iterator[None]:
    """For the whole process, since a command's threads write messages too."""
    global _flags
    before, _flags = _flags, flags
    try:
        yield
    finally:
        _flags = before


def either(command: str, python: str) -> str:
    """For advice that differs by more than an option's spelling."""
    return command if _flags else python


def _keyword(found: re.Match[str]) -> str:
    if not found["name"]:  # a quoted command
        return found[0]
    name, parts = found["name"].replace("-", "_"), re.split(r"(, | or )", found["rest"][1:])
    if _NUMBER.fullmatch(parts[0]):
        return f"{name}={found['rest'][1:]}"
    words = CHOICES - _PROSE
    if parts[0] in words:
        return f"{name}=" + "".join(f'"{part}"' if part in words else part for part in parts)
    return f"`{name}`{found['rest']}"


def in_keywords(message: str) -> str:
    return _FLAG.sub(_keyword, message)


def spelled(message: str) -> str:
    """The message as the caller would type its options: `--max-depth 2`, or `max_depth=2`."""
    return message if _flags else in_keywords(message)
