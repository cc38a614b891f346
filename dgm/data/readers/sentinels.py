"""Numbers such as -999 that stand for a missing value, known by lying far from all the others."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dgm.data.readers.sheet import Sheet
from dgm.data.readers.survey import Survey
from dgm.data.readers.vocabulary import LARGEST

_NINES = [10.0**k - 1 for k in range(1, 10)] + [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 9.99, 9.999]
# These go with the nines, to tell "refused" from "not asked".
_COMPANIONS = [66, 77, 88, 96, 97, 98, 666, 777, 888, 996, 997, 998, 7777, 8888, 9996, 9997, 9998]
CODES = np.outer([1, -1], _NINES).ravel()
FAMILY = np.r_[CODES, _COMPANIONS, np.negative(_COMPANIONS), -7, -8]
ODDS = 20  # a code must end this many times more columns than its neighbours do


def is_among(numbers: np.ndarray, codes: np.ndarray | Sequence[float]) -> np.ndarray:
    """In single precision, which a source may have."""
    with np.errstate(over="ignore"):
        return np.isin(numbers.astype(np.float32), np.asarray(codes, np.float32))


def _suspects(ends: np.ndarray) -> np.ndarray:
    """The columns that end in a code. Of many columns of counts, some do by chance."""
    suspect = is_among(ends, CODES)
    for code in np.unique(ends[suspect]):
        near = (np.abs(ends - code) <= 0.25 * abs(code)) & (ends != code) & (ends == np.rint(ends))
        if (ends == code).sum() < ODDS * near.sum() / (0.5 * abs(code)):
            suspect[ends == code] = False
    return suspect


def _ends(sheet: Sheet, columns: list[int]) -> list[Counter[float]]:
    """How often each column's least and greatest numbers occur, as far in as codes can reach."""
    tallies, reach = [Counter[float]() for _ in columns], len(FAMILY) // 2 + 1
    for _, block in sheet.batches():
        for tally, cells in zip(tallies, block[:, columns].T, strict=True):
            values, times = np.unique(cells[np.abs(cells) < LARGEST], return_counts=True)
            ends = np.delete([values, times], slice(reach, -reach), axis=1)
            tally.update(dict(ends.T.tolist()))
    return tallies


def far_codes(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Those of a column's sorted values that are codes, and that the others come nowhere near."""
    coded = is_among(values, FAMILY) & (values != 9)
    if (~coded).sum() < 2:
        return values[:0]
    low, high = values[~coded][[0, -1]]
    distance = np.maximum(low - values, values - high)
    far = (distance > 2 * (high - low)) & (np.abs(values) > 2 * max(-low, high))
    wrong_sign = (low >= 0) & (values < 0) & ((times > 1) | (values <= -99))
    return values[coded & (far | wrong_sign)]


def _off_the_scale(values: np.ndarray) -> np.ndarray:
    """The 9, and any 7 and 8, that a gap parts from a scale such as 1 to 5."""
    scale, codes = np.split(values, [np.argmax(np.diff(values, prepend=values[0]) > 1)])
    is_scale = len(scale) > 1 and scale[0] in (0, 1) and (np.diff(scale) == 1).all()
    return (
        codes if is_scale and np.isin(codes, (7, 8, 9)).all() and (np.diff(codes) == 1).all() else codes[:0]
    )


def find_sentinels(
    sheet: Sheet, found: Survey, columns: Sequence[int], kept: Sequence[float]
) -> dict[int, np.ndarray]:
    """The codes of each of these columns that has any. The user has said that those `kept` are values."""
    among = np.array(columns, np.intp)
    suspects = among[_suspects(found.low[among]) | _suspects(found.high[among])].tolist()
    if not suspects:
        return {}
    codes, scales = {}, {}
    for j, tally in zip(suspects, _ends(sheet, suspects), strict=True):
        values, times = np.array(sorted(tally.items())).T
        among_words = 2 * found.words[j] > sheet.n and len(values) == 1 and not 0 < values[0] < 999
        codes[j] = values if among_words else far_codes(values, times)
        if values[-1] == 9:
            scales[j] = _off_the_scale(values[~np.isin(values, codes[j])])
    # A 9 is so small a code that only several columns, with none against them, can show it to be one.
    if len(scales) >= 3 and all(map(len, scales.values())):
        codes |= {j: np.append(codes[j], nines) for j, nines in scales.items()}
    codes = {j: some[~is_among(some, kept)] for j, some in codes.items()}
    return {j: some for j, some in codes.items() if len(some)}
