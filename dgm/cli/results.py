"""`dgm edges`, `dgm why`, `dgm report` and `dgm export`: what to do with a finished run."""

import sys
import warnings
from pathlib import Path
from typing import Any

import click

from dgm.errors import DgmWarning, listing, log

_MOST_WARNINGS = 3  # matplotlib gives one for each letter that its font lacks
_CUT_FLAGS = (
    click.option("--threshold", metavar="P", help="Select the edges with a probability above P."),
    click.option("--fdr", metavar="Q", help="Select edges at this false discovery rate, such as 0.05."),
    click.option("--top", metavar="K", help="Select the K most probable edges, or the K strongest."),
    click.option("--rule", metavar="R", help="How to combine an edge's two regressions: mean, and, or."),
    click.option("--group", metavar="NAME", help="The graph of this group of rows, in a fit with --groups."),
    click.option("--differences", is_flag=True, help="The edges that differ, in a fit with --groups."),
    click.option("--around", metavar="NAMES", multiple=True, help="Only the edges of these variables."),
)
_modules_flag = click.option(
    "--modules", metavar="FILE", help="Your own groups of variables: a column of names and one of modules."
)


def cut_flags(command: Any) -> Any:
    for flag in reversed(_CUT_FLAGS):
        command = flag(command)
    return command


@click.command()
@click.argument("run")
@cut_flags
@click.option("--details", is_flag=True, help="Add the method's own columns, such as p-values.")
def edges(run: str, details: bool, **cut: Any) -> None:
    """List the edges of a finished run, as CSV.

    RUN is the folder that `dgm fit` wrote. With no option this prints RUN/edges.csv. The options select a
    stricter or a looser list, without fitting again.
    """
    from dgm.results.cuts import Cut
    from dgm.results.result import load
    from dgm.results.sheets import formulas, write_csv

    table = load(run, edges_only=True).edge_list(Cut.parse(cut), details)
    write_csv(table, sys.stdout.buffer)
    sys.stdout.buffer.flush()
    if risky := formulas(sorted({*table["source"], *table["target"]})):
        log.warning(
            f"Warning: A spreadsheet would read {listing(risky, 3)} as a formula. "
            "For one, use `dgm export` to an .xlsx or .csv file."
        )


@click.command()
@click.argument("run")
@click.argument("a")
@click.argument("b")
def why(run: str, a: str, b: str) -> None:
    """Explain why a pc run has or lacks the edge between A and B."""
    from dgm.results.result import load

    click.echo(load(run).why(a, b))


@click.command()
@click.argument("run")
@cut_flags
@_modules_flag
def report(run: str, **options: Any) -> None:
    """Write an interactive page that draws a run's graph.

    The page is RUN/report.html. It works offline, and can be mailed. The options choose the edges that it
    shows at first.
    """
    from dgm.results.result import REPORT_FILE, load

    path = Path(run).expanduser() / REPORT_FILE
    load(run).export(path, **options)
    click.echo(path)


@click.command()
@click.argument("run")
@click.argument("file")
@cut_flags
@_modules_flag
@click.option(
    "--matrix",
    metavar="M",
    help="The matrix for a .mtx or .csv file: weights, probabilities, adjacency, partial-correlations, "
    "precision, or refit, the positive definite precision matrix on the selected graph.",
)
def export(run: str, file: str, **options: Any) -> None:
    """Write a run as a graph file, table, matrix or figure.

    FILE's extension chooses the format:

    \b
    Graphs    .graphml .dot .gv .json
    Tables    .csv .xlsx .parquet
    Matrices  .mtx, or .csv with --matrix
    Networks  .bif
    Pictures  .png .svg .pdf .html
    """
    from dgm.results.result import load

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DgmWarning)  # no summary follows that would repeat them
        load(run).export(file, **options)
    for warning in caught[:_MOST_WARNINGS]:
        log.warning(f"Warning: {warning.message}")
