"""The options."""

from dataclasses import dataclass

import click

from dgm.independence.options import IndependenceOptions
from dgm.options import FRACTION, choice, option


@dataclass(frozen=True)
class PcOptions(IndependenceOptions):
    alpha: float = option(
        None,
        FRACTION,
        "The tests' significance level: a p-value above it removes an edge. The default is 0.01, or 1 / p "
        "for more than 100 variables.",
    )
    max_depth: int | None = option(
        None,
        click.IntRange(min=0),
        "Try every conditioning set of up to this many variables. By default sets may have any size, but "
        "some are skipped around variables with many neighbours.",
        extends=True,
    )
    variant: str = option(
        "stable",
        choice("stable", "classic"),
        "The default, stable, ignores the order of the columns; classic depends on it and uses one core.",
    )
    colliders: str = option(
        "max-p",
        choice("max-p", "majority", "conservative", "first"),
        "Which separating sets decide whether a - m - b becomes a -> m <- b. The default is max-p, the one "
        "with the largest p-value.",
    )
