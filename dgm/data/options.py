"""Options that say how to read the input. `dgm import` and `dgm fit` both take them."""

import codecs
from dataclasses import dataclass

import click

from dgm.errors import InputError
from dgm.options import COUNT, choice, option

NAMES = "Names or patterns such as 'gene*', separated by commas."


@dataclass(frozen=True)
class AsIs:
    """The one option that both the reading and the preparation obey."""

    as_is: bool = option(
        False, click.BOOL, "Turn off every automatic step, and refuse what cannot be fitted without one."
    )


@dataclass(frozen=True)
class ReadOptions(AsIs):
    columns: tuple[str, ...] = option((), click.STRING, f"Use only these columns. {NAMES}", many=True)
    drop: tuple[str, ...] = option((), click.STRING, "Leave out these columns.", many=True)
    continuous: tuple[str, ...] = option((), click.STRING, "Read these columns as measurements.", many=True)
    categorical: tuple[str, ...] = option((), click.STRING, "Read these columns as categories.", many=True)
    levels: tuple[str, ...] = option(
        (), click.STRING, "The order of some labels, such as 'low,medium,high' or 'control,case'.", many=True
    )
    missing: tuple[str, ...] = option((), click.STRING, "A value that marks a gap, such as -999.", many=True)
    transpose: bool = option(False, click.BOOL, "The variables are in rows, and the observations in columns.")
    header: int | None = option(None, click.IntRange(min=0), "The line of the column names; 0 for none.")
    sheet: str | None = option(None, click.STRING, "The name of the worksheet that holds the table.")
    decimal: str | None = option(None, choice("point", "comma"), "The decimal mark of numbers in text.")
    date_order: str | None = option(None, choice("dmy", "mdy", "ymd"), "How to read dates such as 01/02/24.")
    encoding: str | None = option(None, click.STRING, "The encoding of a text file that is not UTF-8.")
    covariance: int | None = option(
        None, COUNT, "DATA is a covariance or correlation matrix, computed from this many observations."
    )

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"Unknown --encoding {self.encoding!r}. Try cp1252, latin-1 or utf-16."
            ) from None
