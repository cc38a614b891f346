"""Run the published study, and write its page."""

from pathlib import Path

import click
from filelock import FileLock

from workflows.published_study.report import write_report
from workflows.published_study.study import FULL, REDUCED, result_path, run_data_set


@click.command(help=__doc__)
@click.option("--out", required=True, type=Path, help="The folder for runs and scores. Repeat to resume.")
@click.option("--full", is_flag=True, help="20 data sets of each size, with 50,000 iterations.")
@click.option("--task", type=click.IntRange(min=0), help="Run only the data set with this number.")
@click.option("--workers", type=click.IntRange(min=1), help="The default is every allocated core.")
@click.option("--report", type=Path, help="Another folder for the page and its figures.")
def main(out: Path, full: bool, task: int | None, workers: int | None, report: Path | None) -> None:
    study = FULL if full else REDUCED
    folder, data_sets = out / study.name, study.data_sets
    if task is not None and task >= len(data_sets):
        raise click.BadParameter(f"the study's data sets are 0 to {len(data_sets) - 1}.", param_hint="--task")
    for p, seed in data_sets if task is None else [data_sets[task]]:
        click.echo(f"p = {p}, data set {seed}", err=True)
        run_data_set(study, folder, p, seed, workers)
    with FileLock(folder / "report.lock"):
        if all(result_path(folder, *data_set).exists() for data_set in data_sets):
            click.echo(write_report(study, folder, report or folder))


if __name__ == "__main__":
    main()
