"""`dgm simulate` and `dgm compare`."""

import json
from typing import Any

import click

from dgm.cli.options import flags
from dgm.errors import log
from dgm.evaluation.options import SimulateOptions


@click.command()
@click.argument("model", default="gaussian")
@click.option("--out", required=True, metavar="FOLDER", help="Where the data and the true graph go.")
@click.option("--seed", default=0, help="The seed of all random numbers.")
@flags(SimulateOptions)
def simulate(model: str, out: str, **options: Any) -> None:
    """Simulate data from a known graph.

    MODEL is the kind of data: gaussian (the default), ising (binary), mixed (both), ordinal, counts, dag
    (from a directed graph), or a Bayesian network's BIF or JSON file. Writes data.csv and truth.csv.
    """
    from dgm.evaluation.simulate import simulate

    simulation = simulate(model, out=out, **options)
    (n, p), edges = simulation.data.shape, len(simulation.truth)
    log.info(f"Wrote {n:,} observations of {p:,} variables, and their {edges:,} true edges, to {out}.")


@click.command()
@click.argument("run")
@click.argument("truth")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def compare(run: str, truth: str, as_json: bool) -> None:
    """Compare a run with the true graph, or with another run.

    Prints precision, recall and other scores. RUN is a run's folder or a table of edges. TRUTH is either of
    those, a simulation's folder or a network's file.
    """
    from dgm.evaluation.compare import compare

    scores = compare(run, truth)
    if as_json:
        click.echo(json.dumps(scores))
    else:
        for name, value in scores.items():
            click.echo(f"{name:<18} {value:.4f}" if isinstance(value, float) else f"{name:<18} {value}")
