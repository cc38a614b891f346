"""Options that say how to read the input. `dgm import` and `dgm fit` both take them."""

import codecs
from dataclasses import dataclass
from typing import Any, ClassVar

import click

from dgm.errors import InputError
from dgm.options import COUNT, FILE, choice, flag, option

NAMES = "Names or patterns such as 'gene*', separated by commas."


@dataclass(frozen=True)
class AsIs:
    """The one option that both the reading and the preparation obey."""

    as_is: bool = option(
        False, click.BOOL, "Turn off every automatic step, and refuse what cannot be fitted without one."
    )


@dataclass(frozen=True)
class ReadOptions(AsIs):
    keeps_empty_rows: ClassVar[bool] = False

    columns: tuple[str, ...] = option((), click.STRING, f"Use only these columns. {NAMES}", many=True)
    drop: tuple[str, ...] = option((), click.STRING, "Leave out these columns.", many=True)
    continuous: tuple[str, ...] = option((), click.STRING, "Read these columns as measurements.", many=True)
    categorical: tuple[str, ...] = option((), click.STRING, "Read these columns as categories.", many=True)
    levels: tuple[str, ...] = option(
        (), click.STRING, "The order of some labels, such as 'low,medium,high' or 'control,case'.", many=True
    )
    missing: tuple[str, ...] = option((), click.STRING, "A marker of missing values, such as -1.", many=True)
    not_missing: tuple[str, ...] = option(
        (), click.STRING, "A value that only looks like such a marker, such as NA or 99.", many=True
    )
    zero: tuple[str, ...] = option((), click.STRING, "A word that means 0, such as None.", many=True)
    transpose: bool = option(False, click.BOOL, "The variables are in rows, and the observations in columns.")
    sample_sheet: Any = option(None, FILE, "A table about the rows, joined to the data by their names.")
    layer: str | None = option(None, click.STRING, "The layer of an AnnData to read in place of X, or raw.")
    most_variable: int | None = option(
        None, click.IntRange(min=2), "Keep only this many columns, those that vary most."
    )
    labels: Any = option(None, FILE, "A table of variables' names, each with a label to show for it.")
    header: int | None = option(None, click.IntRange(min=0), "The line of the column names; 0 for none.")
    sheet: str | None = option(None, click.STRING, "The name of the worksheet that holds the table.")
    decimal: str | None = option(None, choice("point", "comma"), "The decimal mark of numbers in text.")
    percent: str | None = option(None, choice("fraction", "whole"), "Whether 12% is 0.12 or 12.")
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


class EveryRow(ReadOptions):
    """For answers that go row by row. A row of empty cells stays, or those after it would shift."""

    keeps_empty_rows = True


def changed(options: ReadOptions) -> list[str]:
    """The options that are not at their defaults. A DataFrame cannot be compared, so its type is."""
    defaults = vars(ReadOptions())
    return [
        name
        for name, value in vars(options).items()
        if type(value) is not type(defaults[name]) or value != defaults[name]
    ]


def refuse_unused(options: ReadOptions, names: tuple[str, ...], why: str) -> None:
    if given := [flag(name) for name in changed(options) if name in names]:
        raise InputError(f"{', '.join(given)} cannot be used {why}.")
