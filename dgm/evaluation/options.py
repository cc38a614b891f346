"""The options of a simulation."""

from dataclasses import dataclass

import click

from dgm.options import COUNT, FRACTION, choice, option

MODELS = ("gaussian", "ising", "mixed", "ordinal", "counts", "dag")


@dataclass(frozen=True)
class SimulateOptions:
    n: int = option(500, COUNT, "How many observations. The default is 500.")
    p: int | None = option(None, click.IntRange(min=2), "How many variables. The default is 100.")
    graph: str | None = option(
        None,
        choice("random", "hub", "band", "scale-free", "cluster"),
        "The shape of the graph. The default is random.",
    )
    degree: float | None = option(
        None, click.FloatRange(0, 1000), "The mean number of neighbours. 0 gives independent variables."
    )
    block: int | None = option(
        None, click.IntRange(min=2), "Draw independent blocks of this many variables, and shuffle them."
    )
    mean: float | None = option(None, FRACTION, "About how often a binary variable is 1. The default is 0.5.")
    levels: int | None = option(
        None, click.IntRange(2, 20), "How many levels an ordinal variable has. The default is 5."
    )
    rate: float | None = option(
        None, click.FloatRange(1e-3, 1e9), "The typical size of a count. The default is 3."
    )
    factors: int | None = option(
        None, click.IntRange(0, 1000), "How many hidden factors move the columns. The default is 0."
    )
    format: str = option("csv", choice("csv", "npy"), "The data file's format. The default is csv.")
