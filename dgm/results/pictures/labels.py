"""The text that a picture puts at a variable, and the room that it takes."""

import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from scipy.spatial import KDTree

from dgm.data.table import Column

_LONGEST = 26


def _middle_cut(text: str, length: int = _LONGEST) -> str:
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"


def _shared_start(texts: set[str]) -> int:
    letters = list(zip(*texts, strict=False))
    return next((place for place, each in enumerate(letters) if len(set(each)) > 1), len(letters))


def one_line(text: str) -> str:
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def shortened(texts: Sequence[str]) -> list[str]:
    """Long texts lose their middles, unless that is where they differ."""
    texts = [one_line(text) for text in texts]
    short, alike = list(map(_middle_cut, texts)), defaultdict(list)
    for place, text in enumerate(short):
        alike[text].append(place)
    for places in alike.values():
        if len(distinct := {texts[place] for place in places}) > 1:
            start = _shared_start(distinct)
            end = _shared_start({text[::-1] for text in distinct})
            for place in places:
                differing = texts[place][max(start - 4, 0) : len(texts[place]) - max(end - 4, 0)]
                short[place] = f"{texts[place][:6]}…{_middle_cut(differing, 18)}…"
    return short


def node_texts(columns: Sequence[Column]) -> list[str]:
    """A short label, such as a gene's symbol, says more than a name. A survey's question would not fit."""
    return shortened(
        [column.label if 0 < len(column.label) <= _LONGEST else column.name for column in columns]
    )


@cache
def _letter_width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "mwMW…@%":
        return 1
    return 0.36 if letter in "fijlrtI.,:;'()/ -" else 0.7 if letter.isupper() else 0.62


def text_widths(texts: Iterable[str]) -> np.ndarray:
    """In ems, roughly, for a sans-serif font."""
    return np.array([sum(map(_letter_width, text)) for text in texts], float)


def pills(widths: np.ndarray) -> tuple[np.ndarray, float]:
    """The half widths and half height, in ems, of nodes that hold their text: circles, if all is short."""
    if (radius := max(widths.max() / 2 + 0.5, 1.1)) <= 1.6:
        return np.full(len(widths), radius), radius
    return np.maximum(widths / 2 + 0.55, 0.95), 0.95


def largest_em(points: np.ndarray, widths: np.ndarray) -> float:
    """The size of type, in the layout's units, up to which such nodes leave room for an edge between them."""
    half_width, half_height = pills(widths)
    near = KDTree(points).query(points, np.arange(2, min(len(points), 12) + 1))[1] if len(points) > 1 else []
    if not len(near):
        return 0.25
    dx, dy = np.abs(points[near] - points[:, None]).transpose(2, 0, 1)
    straight = half_width[near] + half_width[:, None] - 2 * half_height
    ems = np.geomspace(0.4, 0.01, 40).tolist()

    def fits(em: float) -> bool:
        return np.hypot(np.maximum(dx - em * straight, 0), dy).min() > em * (2 * half_height + 1.2)

    return [*ems, 0.0][bisect_left(ems, True, key=fits)]
