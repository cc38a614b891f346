"""`dgm submit`, `dgm status` and `dgm cancel`."""

from typing import Any

import click

from dgm.cli.fit import FitCommand, fit_parameters


@click.command(cls=FitCommand)
@click.option("--cluster", required=True, metavar="CONFIG", help="A dask-jobqueue YAML file for Slurm.")
@click.option(
    "--mode",
    metavar="dask|array",
    help="dask: worker jobs, over the network. array: a job array that shares only files. "
    "The default is dask, and array if the workers cannot connect.",
)
@click.option("--wait", is_flag=True, help="Stay until the run ends, and print its summary.")
@click.option("--dry-run", is_flag=True, help="Print the job scripts, and submit nothing.")
@click.option("--check", is_flag=True, help="Fit nothing, but test the cluster with tiny jobs in --out.")
@fit_parameters(
    workers="How many jobs share the work. The default is the configuration's, or 4.", needs_data=False
)
def submit(data: str | None, **options: Any) -> None:
    """Run a fit on a Slurm cluster.

    Takes DATA and every option of `dgm fit`. The jobs go on after you log out: follow them with `dgm status`.
    On a new cluster, start with --check.
    """
    from dgm.cluster import submit

    try:
        outcome = submit.submit(data, **options)
    except KeyboardInterrupt:
        raise SystemExit(
            "\nInterrupted. Any jobs that were submitted go on: `dgm cancel` stops them."
        ) from None
    if outcome is not None:
        click.echo(outcome if isinstance(outcome, str) else outcome.summary())


@click.command()
@click.argument("run")
def status(run: str) -> None:
    """Show a run's progress, time left and failures."""
    from dgm.cluster import monitor
    from dgm.engine.run import Run

    click.echo(monitor.status(Run.existing(run)))


@click.command()
@click.argument("run")
def cancel(run: str) -> None:
    """Stop a run.

    Finished work is kept, and repeating the fit's command resumes it.
    """
    from dgm.cluster import monitor
    from dgm.engine.run import Run

    stopped = monitor.cancel(Run.existing(run))
    click.echo("Cancelled. Repeat the command to resume." if stopped else "Nothing was running.", err=True)
