"""The text files of Tetrad: a covariance matrix, and prior knowledge."""

import re
from collections.abc import Iterator
from itertools import islice, permutations, product
from pathlib import Path

import numpy as np

from dgm.data.names import named
from dgm.data.options import ReadOptions
from dgm.data.readers.delimited import open_lines
from dgm.data.readers.sheet import Sheet
from dgm.data.readers.vocabulary import Vocabulary
from dgm.errors import InputError

_TIER = re.compile(r"(\d+)(\*?)(-?)")  # a star forbids arcs within it, and a dash those past the next
_ARCS = {"forbiddirect": "forbidden arc", "requiredirect": "required arc"}


def _fields(line: str) -> list[str]:
    return line.replace(",", " ").replace(";", " ").split()


def tetrad_covariance(path: Path, first: str, lines: Iterator[str], options: ReadOptions) -> Sheet | None:
    """The number of observations, the names, and a lower triangle; None if the file starts otherwise."""
    count = _fields(next(lines, "") if first.startswith("/covariance") else first)
    if len(count) != 1 or not count[0].isdecimal():
        return None
    start = list(map(_fields, islice(lines, 3)))
    if list(map(len, start[1:])) != [1, 2]:
        return None
    names, *rows = start + list(filter(None, map(_fields, lines)))
    if list(map(len, rows)) != list(range(1, len(names) + 1)):
        raise InputError(
            f"{path} starts as Tetrad's covariance matrices do, but does not hold the lower triangle for "
            f"{len(names):,} variables: one number, then two, and so on."
        )
    vocabulary, matrix = Vocabulary(options), np.empty((len(names), len(names)))
    for i, row in enumerate(rows):
        matrix[i, : i + 1] = matrix[: i + 1, i] = list(map(vocabulary.token, row))
    return Sheet(str(path), names, matrix, vocabulary, covariance_of=int(count[0]))


def is_tetrad_knowledge(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"/knowledge" in file.read(200).lower().replace(b"\xef\xbb\xbf", b"").split()[:1]


def tetrad_knowledge(path: Path, names: list[str]) -> Iterator[tuple[str, str, str, str, str]]:
    """Each statement's place, rule, source, target and value."""

    def matching(pattern: str) -> list[str]:
        return [names[j] for j in sorted(named([pattern], names))] or [pattern]

    with open_lines(path, None) as lines:
        rows = [(f"{path}, line {k}", line.partition("//")[0].split()) for k, line in enumerate(lines, 1)]
    section, tiers = "", []
    for where, words in [row for row in rows if row[1]][1:]:
        if len(words) == 1 and words[0].lower() in ("addtemporal", *_ARCS):
            section = words[0].lower()
        elif section == "addtemporal" and (tier := _TIER.fullmatch(words[0])):
            tiers.append((where, tier, [name for word in words[1:] for name in matching(word)]))
        elif section in _ARCS and len(words) == 2:
            pairs = product(*map(matching, words))
            yield from ((where, _ARCS[section], a, b, "") for a, b in pairs if a != b)
        else:
            raise InputError(
                f"{where} is neither a tier below addtemporal, nor two names below forbiddirect or "
                "requiredirect."
            )
    for where, tier, members in tiers:
        yield from ((where, "tier", name, "", tier[1]) for name in members)
        distant = [name for _, other, some in tiers if int(other[1]) > int(tier[1]) + 1 for name in some]
        forbidden = [
            *(permutations(members, 2) if tier[2] else ()),
            *product(members if tier[3] else (), distant),
        ]
        yield from ((where, "forbidden arc", a, b, "") for a, b in forbidden)
