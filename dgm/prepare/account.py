"""The record of what was done to a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

COUNT = "count, given each row's depth"  # a treatment that later stages look for
UNDETECTED = "missing values below the limit of detection"  # likewise
BETWEEN = "Constant within subjects"  # how the note on such columns begins


@dataclass
class Account:
    """What was done to the table, for the user. It is JSON."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Sentences on how the model plainly does not fit. With any, no rate of false edges is claimed.
    misfits: list[str] = field(default_factory=list)
    treatments: dict[str, list[str]] = field(default_factory=dict)  # by column name
    missing: dict[str, float] = field(default_factory=dict)  # the share of a column that was filled in
    # What a column tells of an edge, relative to a complete and exact one. The method sees a partial
    # correlation times the root of both ends' figures, unless the pair was `restored` to full strength.
    information: dict[str, float] = field(default_factory=dict)
    restored: list[list[str]] = field(default_factory=list)
    factors: list[dict[str, object]] = field(default_factory=list)
    subject: str | None = None  # the columns that were given or recognised as such
    time: str | None = None
    site: str | None = None  # the category at each of whose levels the subjects' numbers start again
    between: list[str] = field(default_factory=list)  # the columns that are constant within subjects
    dummies: list[list[str]] = field(default_factory=list)  # each full set
    # If the graph is given the factors: the columns of the table of loadings, the first of which is "name".
    loadings: dict[str, list[Any]] = field(default_factory=dict)
    inflation: float = 1.0  # as in `Dataset`

    def treat(self, names: Iterable[str], treatment: str) -> None:
        for name in names:
            self.treatments.setdefault(name, []).append(treatment)

    def treated(self, treatment: str) -> set[str]:
        """The columns that were given it."""
        return {name for name, own in self.treatments.items() if treatment in own}
