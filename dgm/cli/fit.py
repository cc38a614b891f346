"""`dgm fit`."""

from typing import Any

import click

from dgm.cli.options import flags
from dgm.data.options import ReadOptions
from dgm.methods.registry import METHODS
from dgm.prepare.options import PrepareOptions


@click.command()
@click.argument("data")
@click.option(
    "--out", required=True, metavar="RUN", help="The folder for the run. Repeat the command to resume it."
)
@click.option("--method", default="quasi-bayes", metavar="NAME", help=f"One of: {', '.join(METHODS)}.")
@click.option("--seed", default=0, help="The seed of all random numbers.")
@click.option("--workers", type=int, help="How many cores to use. The default is all that are allocated.")
@flags(ReadOptions, PrepareOptions, **{name: method.options for name, method in METHODS.items()})
def fit(data: str, **options: Any) -> None:
    """Learn a graph from a table, and write RUN/edges.csv."""
    from dgm import fitting

    fitting.fit(data, **options)
