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
        "How to treat columns that are not normal. The default, auto, gives skewed, ordinal and count "
        "columns a suitable model; rank turns all continuous columns into normal scores; none keeps the "
        "values.",
    )
    discretise: int | None = option(
        None, click.IntRange(2, 20), "Cut each continuous column into this many equally frequent levels."
    )
    covariates: tuple[str, ...] = option(
        (),
        click.STRING,
        "Adjust for these columns, such as batch or age, and leave them out of the graph.",
        many=True,
    )
    subject: str | None = option(
        None, click.STRING, "For repeated measures: the column that identifies each row's subject."
    )
    time: str | None = option(
        None, click.STRING, "For a time series: the column that gives each row's date or time."
    )
    groups: str | None = option(
        None,
        click.STRING,
        "Learn a graph for each value of this column, such as case and control, and find the edges that "
        "differ.",
    )
    lags: int = option(
        0,
        click.IntRange(0, 100),
        "For a time series: let this many earlier time steps be causes. In the result, v3@2 is v3 two steps "
        "earlier.",
    )
    remove_factors: int | str | None = option(
        None,
        Either(f"auto or a count up to {MAX_FACTORS}", choice("auto"), click.IntRange(0, MAX_FACTORS)),
        "How many hidden factors (unmeasured causes of many columns) to adjust for, or auto to estimate the "
        "number. The default is auto in quasi-bayes, and 0 in other methods.",
    )
    bootstrap: int = option(
        0,
        click.IntRange(0, 100_000),
        "Refit this many bootstrap resamples, and report how often each edge is selected. Not for "
        "quasi-bayes or dag-mcmc, which give probabilities.",
        extends=True,
    )
    knowledge: Any = option(
        None,
        FILE,
        "A table of prior knowledge: required edges, forbidden edges, and tiers (which variables come "
        "first).",
    )
    regulators: Any = option(
        None, FILE, "Let only the variables in this list, such as transcription factors, explain others."
    )
    targets: Any = option(
        None, FILE, "Look only for the neighbours, or the parents, of the variables in this list."
    )

    @property
    def automatic(self) -> bool:
        """Whether dependent rows and derived columns are looked for."""
        return self.transform != "none" and not self.as_is
