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
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip("$\u20ac\u00a3 ")
    text = text.replace("-$", "-", 1)
    divisor = 100 if text.endswith("%") and percent == "fraction" else 1
    text = text.removesuffix("%").rstrip()
    if grouped := _GROUPED[decimal].fullmatch(text):
        text = text.replace(grouped[1][0], "")
    if decimal == "comma":
        text = text.replace(",", ".")
    return float(text) / divisor if _NUMBER.fullmatch(text) else None


def matches(cells: pa.Array, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _votes(cells: pa.Array, mark: str, other: str) -> int:
    """How many cells can be read only with this decimal mark."""
    fits = matches(cells, rf"[-+\x{{2212}}]?[\d{other} \x{{a0}}\x{{202f}}]*{mark}\d+([eE][-+]?\d+)?%?")
    return int(pc.sum(pc.and_not(fits, matches(cells, _EITHER_WAY % mark))).as_py() or 0)


def _columns_with_thousands_points(cells: pa.Array, width: int) -> np.ndarray:
    """The columns in which every point has three digits after it, and whole numbers stand among them."""
    point = pc.find_substring(cells, ".").to_numpy().reshape(-1, width)
    after = pc.binary_length(cells).to_numpy().reshape(-1, width) - point - 1
    dotted = point >= 0
    three = dotted & (after % 4 == 3)
    mixed = (~dotted & (after == 3)).any(axis=0) | (after * three > 3).any(axis=0)
    return np.flatnonzero(three.any(axis=0) & (three == dotted).all(axis=0) & mixed)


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
            if len(unclear := cells.filter(matches(cells, _EITHER_WAY % marks))):
                raise _unclear(unclear[0].as_py(), origin)
    for j in _columns_with_thousands_points(cells, width)[:100]:
        column = cells[int(j) :: width]
        grouped = column.filter(matches(column, r"[-+]?[1-9]\d{0,2}(\.\d{3})+"))
        if not len(grouped) or _votes(column, r"\.", ","):
            continue
        hundreds = set(column.filter(matches(column, r"[-+]?[1-9]\d\d")).to_pylist()) - {"999"}
        values = [parse_number(cell) for cell in grouped.to_pylist()]
        # Read with decimal points, these would lie far below the whole numbers beside them.
        if None in values or (hundreds and np.median(np.abs(np.array(values, float))) < 30):
            raise _unclear(grouped[0].as_py(), origin)
    return "point"
