"""The user's own modules, such as a questionnaire's scales or a pathway for each gene."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from dgm.data.names import clean
from dgm.data.readers.labels import spellings
from dgm.data.table import Column
from dgm.errors import InputError, listing, log
from dgm.results.nodes.modules import UNASSIGNED, Modules

Grouping: TypeAlias = str | os.PathLike[str] | Mapping[Any, Any] | pd.Series | pd.DataFrame
_HEADINGS = ("module", "group")


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) else clean(str(cell))


def _from_rows(rows: list[list[str]], known: Mapping[str, Any], origin: str) -> list[tuple[str, str]]:
    """The column that names most variables, and the one that is headed as the modules or is left."""
    cells = pd.DataFrame(dict(enumerate(zip_longest(*rows, fillvalue=""))), dtype=object)
    named = cells.map(known.__contains__)
    if not named.any(axis=None):
        return []
    names = named.sum().idxmax()
    first = int(np.argmax(named[names]))
    header, body = cells.iloc[:first].drop(columns=names), cells.iloc[first:]
    others = [column for column in header if (body[column] != "").any()]
    headed = [column for column in others if header[column].str.casefold().isin(_HEADINGS).any()]
    if len(headed or others) != 1:
        raise InputError(
            f"{origin} needs a column of variables and one of their modules. "
            "If it has more, head the latter 'module'."
        )
    return list(zip(body[names], body[(headed or others)[0]], strict=True))


def _pairs(given: Grouping, known: Mapping[str, Any]) -> list[tuple[str, str]]:
    """(variable, module), as they were given."""
    if isinstance(given, str | os.PathLike):
        from dgm.data.readers.records import file_rows  # the readers take a while to import

        return _from_rows([row for _, row in file_rows(Path(given).expanduser())], known, str(given))
    if isinstance(given, pd.DataFrame):
        rows = [given.columns, *given.itertuples(index=False)]
        return _from_rows([list(map(_text, row)) for row in rows], known, "The table of modules")
    if not isinstance(given, Mapping | pd.Series):
        raise InputError("--modules is a file, a DataFrame, or a dict such as {'mood': ['a', 'b']}.")
    pairs = []
    for key, value in given.items():
        if isinstance(value, Iterable) and not isinstance(value, str):
            pairs += [(_text(name), _text(key)) for name in value]
        else:
            pairs.append((_text(key), _text(value)))
    return pairs


def read_modules(given: Grouping, columns: Sequence[Column]) -> Modules:
    """A variable is known by its name or, failing that, its label. Modules keep their order."""
    known: dict[str, list[int]] = {}
    for j, column in enumerate(columns):
        if column.label:
            known.setdefault(clean(column.label), []).append(j)
    known |= {clean(column.name): [j] for j, column in enumerate(columns)}
    pairs = _pairs(given, known)
    strangers = [name for name, _ in pairs if name not in known]
    if len(strangers) == len(pairs):
        names = listing(column.name for column in columns)
        raise InputError(f"--modules names none of the run's variables. They are {names}.")
    if strangers:
        log.warning(f"--modules names {listing(strangers, 3)}, which the run does not have.")
    usual = spellings(Counter(title for _, title in pairs))[0]
    pairs = [(name, usual.get(title, title)) for name, title in pairs]
    titles: dict[str, int] = {}
    number = np.full(len(columns), -1)
    for name, title in pairs:
        if name in known and title not in ("", UNASSIGNED):
            place = titles.setdefault(title, len(titles))
            if not np.isin(number[known[name]], (-1, place)).all():
                raise InputError(f"--modules puts {name!r} in two modules. Keep one.")
            number[known[name]] = place
    return Modules(list(titles), number, np.zeros(len(titles), bool))
