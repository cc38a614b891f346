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
        False,
        click.BOOL,
        "Turn off every automatic step, such as transformations and hidden factors. A table that cannot be "
        "fitted without one is refused.",
    )


@dataclass(frozen=True)
class ReadOptions(AsIs):
    keeps_empty_rows: ClassVar[bool] = False

    columns: tuple[str, ...] = option((), click.STRING, f"Use only these columns. {NAMES}", many=True)
    drop: tuple[str, ...] = option((), click.STRING, f"Leave out these columns. {NAMES}", many=True)
    continuous: tuple[str, ...] = option(
        (),
        click.STRING,
        "Read these columns as continuous, even if they have few distinct values.",
        many=True,
    )
    categorical: tuple[str, ...] = option(
        (), click.STRING, "Read these columns as unordered categories, even if they hold numbers.", many=True
    )
    levels: tuple[str, ...] = option(
        (),
        click.STRING,
        "The order of a set of labels, such as 'low,medium,high'. Of two, such as 'control,case', the "
        "second counts as 1.",
        many=True,
    )
    missing: tuple[str, ...] = option(
        (),
        click.STRING,
        "A value that means missing, such as -1, besides the usual ones such as NA.",
        many=True,
    )
    not_missing: tuple[str, ...] = option(
        (), click.STRING, "A real value that would be taken for missing, such as NA or 99.", many=True
    )
    zero: tuple[str, ...] = option((), click.STRING, "A word that means 0, such as None.", many=True)
    transpose: bool = option(
        False, click.BOOL, "The variables (such as genes) are in rows, and the observations in columns."
    )
    sample_sheet: Any = option(
        None,
        FILE,
        "A table that describes the observations, such as their batch or group. It is joined to the data by "
        "their names.",
    )
    layer: str | None = option(
        None, click.STRING, "For AnnData: the layer to read in place of X, or raw for raw.X."
    )
    most_variable: int | None = option(
        None, click.IntRange(min=2), "Keep only this many variables: those that vary most."
    )
    labels: Any = option(
        None, FILE, "A table of variable names and the labels to show for them, such as gene symbols."
    )
    header: int | None = option(
        None,
        click.IntRange(min=0),
        "The line that holds the column names, counting from 1; 0 if there are none.",
    )
    sheet: str | None = option(None, click.STRING, "The name of the worksheet that holds the table.")
    decimal: str | None = option(None, choice("point", "comma"), "The decimal mark in a text file.")
    percent: str | None = option(None, choice("fraction", "whole"), "Whether 12% is 0.12 or 12.")
    date_order: str | None = option(None, choice("dmy", "mdy", "ymd"), "How to read dates such as 01/02/24.")
    encoding: str | None = option(None, click.STRING, "The encoding of a text file that is not UTF-8.")
    covariance: int | None = option(
        None, COUNT, "The data is a covariance or correlation matrix, computed from this many observations."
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


# Those that say how to read new rows, whose columns and kinds a network has settled.
OF_NEW_ROWS = (
    *("missing", "not_missing", "zero", "percent", "decimal", "date_order"),
    *("transpose", "header", "sheet", "encoding", "layer"),
)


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
