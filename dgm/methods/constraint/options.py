"""The options."""

from dataclasses import dataclass

import click

from dgm.independence.options import IndependenceOptions
from dgm.options import FRACTION, choice, option


@dataclass(frozen=True)
class PcOptions(IndependenceOptions):
    alpha: float = option(
        None, FRACTION, "A p-value above this removes an edge. The default is 0.01, or 1 / p if that is less."
    )
    max_depth: int | None = option(
        None,
        click.IntRange(min=0),
        "Try every conditioning set up to this size. By default any size, but not all of a hub's sets.",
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
        "Which separating sets decide a collider. The default is max-p, the one with the largest p-value.",
    )
