"""Options that every method takes."""

from dataclasses import dataclass
from typing import Any

import click

from dgm.data.options import AsIs
from dgm.options import FILE, Either, choice, option

MAX_FACTORS = 50


@dataclass(frozen=True)
class PrepareOptions(AsIs):
    transform: str = option(
        "auto",
        choice("auto", "rank", "none"),
        "auto, the default, models skew, items and counts. rank takes normal scores; none keeps the values.",
    )
    discretise: int | None = option(
        None, click.IntRange(2, 20), "Cut each continuous column into this many equally frequent levels."
    )
    covariates: tuple[str, ...] = option(
        (),
        click.STRING,
        "Adjust for these columns, such as batch, and leave them out of the graph.",
        many=True,
    )
    subject: str | None = option(
        None, click.STRING, "The column that says which rows are repeated measures of one subject."
    )
    time: str | None = option(None, click.STRING, "The column that puts the rows in order of time.")
    groups: str | None = option(
        None,
        click.STRING,
        "Learn a graph for each value of this column, and which pairs differ between them.",
    )
    lags: int = option(
        0,
        click.IntRange(0, 100),
        "Let so many earlier rows be causes. The source v3@2 is v3 two steps earlier.",
    )
    remove_factors: int | str | None = option(
        None,
        Either(f"auto or a count up to {MAX_FACTORS}", choice("auto"), click.IntRange(0, MAX_FACTORS)),
        "The number of hidden factors that the graph is given. The default is auto in quasi-bayes, else 0.",
    )
    bootstrap: int = option(
        0,
        click.IntRange(0, 100_000),
        "For a method with no posterior: refit this many resamples, and report how often each edge recurs.",
        extends=True,
    )
    knowledge: Any = option(None, FILE, "A file of required edges, forbidden edges and tiers.")
    regulators: Any = option(None, FILE, "A list of the only variables that may be neighbours, or parents.")
    targets: Any = option(None, FILE, "A list of the only variables whose neighbours or parents are sought.")

    @property
    def automatic(self) -> bool:
        """Whether dependent rows and derived columns are looked for."""
        return self.transform != "none" and not self.as_is
