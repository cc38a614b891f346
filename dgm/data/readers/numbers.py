"""Numbers as people write them: with decimal commas, thousands marks, currencies and percent signs."""

import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgm.errors import InputError

PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"{PLAIN}|(?i:[-+]?inf(?:inity)?)", re.ASCII)
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}%s\d{3}"  # a decimal mark or a thousands mark
_GROUPED = {
    "point": re.compile(r"[-+]?[1-9]\d{0,2}([, '\u2019]\d{3})+(\.\d*)?", re.ASCII),
    "comma": re.compile(r"[-+]?[1-9]\d{0,2}([. '\u2019]\d{3})+(,\d*)?", re.ASCII),
}


def parse_number(text: str, decimal: str = "point", percent: str = "fraction") -> float | None:
    if decimal == "point" and _NUMBER.fullmatch(text):
        return float(text)
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip("$\u20ac\u00a3 ")
    text = text.replace("-$", "-", 1)
    divisor = 100 if text.endswith("%") and percent == "fraction" else 1
    text = text.removesuffix("%").rstrip()
    if grouped := _GROUPED[decimal].fullmatch(text):
        text = text.replace(grouped[1][0], "")
    if decimal == "comma":
        text = text.replace(",", ".")
    return float(text) / divisor if _NUMBER.fullmatch(text) else None


def _matches(cells: pa.Array, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _look_numeric(cells: pa.Array) -> np.ndarray:
    """Which strings start and end as numbers do. That is ten times quicker to see than the pattern."""
    _, offsets, data = cells.buffers()
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    if ends[0] == ends[-1]:
        return np.zeros(len(cells), bool)
    text = np.frombuffer(data, np.uint8)
    first, last = text.take(ends[:-1], mode="clip"), text.take(ends[1:] - 1)
    return (ends[:-1] < ends[1:]) & (first >= ord("+")) & (first <= ord("9")) & (last - ord("0") < 10)


def plain_numbers(cells: pa.Array, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of the cells Arrow has read as numbers, and those numbers. The others may be numbers too."""
    numeric = _look_numeric(cells)
    if len(cells):  # a column of dates, say, would cost all the others their speed
        misleading = numeric[:width] & ~np.asarray(_matches(cells[:width], PLAIN))
        numeric.reshape(-1, width)[:, misleading] = False
    try:
        return numeric, pc.cast(cells if numeric.all() else cells.filter(numeric), pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        numeric = np.asarray(_matches(cells, PLAIN))
        return numeric, pc.cast(cells.filter(numeric), pa.float64()).to_numpy()


def _votes(cells: pa.Array, mark: str, other: str) -> int:
    """How many cells can be read only with this decimal mark."""
    fits = _matches(cells, rf"[-+\x{{2212}}]?[\d{other} \x{{a0}}\x{{202f}}]*{mark}\d+([eE][-+]?\d+)?%?")
    return int(pc.sum(pc.and_not(fits, _matches(cells, _EITHER_WAY % mark))).as_py() or 0)


def _columns_with_thousands_points(cells: pa.Array, width: int) -> np.ndarray:
    """The columns in which every point has three digits after it, and whole numbers stand among them."""
    point = pc.find_substring(cells, ".").to_numpy().reshape(-1, width)
    after = pc.binary_length(cells).to_numpy().reshape(-1, width) - point - 1
    dotted = point >= 0
    three = dotted & (after & 3 == 3)
    columns = np.flatnonzero(three.any(axis=0) & (three == dotted).all(axis=0))
    return columns[np.where(dotted[:, columns], after[:, columns] > 3, after[:, columns] == 3).any(axis=0)]


def _unclear(example: str, origin: str) -> InputError:
    return InputError(
        f"{origin} has numbers such as {example!r}, whose {'comma' if ',' in example else 'point'} may mark "
        "decimals or thousands. Say which mark the file uses for decimals, with --decimal comma or "
        "--decimal point."
    )


def decimal_mark(cells: pa.Array, width: int, separator: str, origin: str) -> str:
    """The decimal mark that most of `cells` use, of those that can be read only one way."""
    with_comma = cells.filter(pc.match_substring(cells, ","))
    if len(with_comma) or separator == ";":  # where semicolons separate, points often mark thousands
        commas, points = _votes(with_comma, ",", "."), _votes(cells, r"\.", ",")
        if commas > points:
            return "comma"
        if not points and separator != ",":
            marks = "[.,]" if separator == ";" else ","
            if len(unclear := cells.filter(_matches(cells, _EITHER_WAY % marks))):
                raise _unclear(unclear[0].as_py(), origin)
    for j in _columns_with_thousands_points(cells, width)[:100]:
        column = cells[int(j) :: width]
        grouped = column.filter(_matches(column, r"[-+]?[1-9]\d{0,2}(\.\d{3})+"))
        if not len(grouped) or _votes(column, r"\.", ","):
            continue
        hundreds = set(column.filter(_matches(column, r"[-+]?[1-9]\d\d")).to_pylist()) - {"999"}
        values = [parse_number(cell) for cell in grouped.to_pylist()]
        # Read with decimal points, these would lie far below the whole numbers beside them.
        if None in values or (hundreds and np.median(np.abs(np.array(values, float))) < 30):
            raise _unclear(grouped[0].as_py(), origin)
    return "point"
