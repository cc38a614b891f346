"""`dgm fit`."""

import gc
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from dgm.cli.options import flags, write_sections
from dgm.data.options import ReadOptions
from dgm.methods.registry import METHODS
from dgm.prepare.options import PrepareOptions

GRACE_SECONDS = 3
INTERRUPTED = "Interrupted. Finished work is kept: repeat the command to resume."
COMMON_OPTIONS = {"reading DATA": ReadOptions, "the model": PrepareOptions}
METHOD_OPTIONS = {name: method.options for name, method in METHODS.items()}
MOST_USED = ("drop", "transpose", "sample_sheet", "most_variable", "covariates", "subject", "groups")
METHOD_HELP = (
    "The default, quasi-bayes, learns an undirected graph with a probability for each edge. "
    "For arrows use search, dag-mcmc or pc. "
    "The classical undirected estimators are lasso, scaled-lasso, glasso, shrinkage and inverse."
)


class FitCommand(click.Command):
    """`--help` lists the most used options, and then the others by topic and method. `-h` stops sooner."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_options(ctx, formatter)
        if not ctx.meta.get("brief"):
            write_sections(formatter, "More options for {}", COMMON_OPTIONS, but=MOST_USED)
            write_sections(formatter, "With --method {}", METHOD_OPTIONS)


def _brief_help(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        ctx.meta["brief"] = True
        click.echo(ctx.get_help())
        ctx.exit()


def fit_parameters(workers: str, *, needs_data: bool = True) -> Callable[[Any], Any]:
    """What `fit` and `submit` both take. They differ in the meaning of `--workers`."""
    parameters = [
        click.argument("data", required=needs_data),
        click.option(
            "--out",
            required=True,
            metavar="RUN",
            help="The folder for the results. Repeating the command resumes an interrupted fit.",
        ),
        click.option("--method", default="quasi-bayes", metavar="NAME", help=METHOD_HELP),
        flags(*COMMON_OPTIONS.values(), *METHOD_OPTIONS.values(), shown=MOST_USED),
        click.option(
            "--seed", default=0, metavar="N", help="The seed of all random numbers. The default is 0."
        ),
        click.option("--workers", type=int, metavar="N", help=workers),
        click.option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster at this address."),
        click.option(
            "--dashboard", is_flag=True, help="Work on a Dask cluster, and print its dashboard's address."
        ),
        click.option(
            "-h",
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_brief_help,
            help="Show only these most used options. --help shows them all.",
        ),
    ]

    def decorate(command: Any) -> Any:
        for parameter in reversed(parameters):
            command = parameter(command)
        return command

    return decorate


@contextmanager
def _stopping_promptly() -> Iterator[None]:
    """Python sees a signal only between compiled calls, so a thread ends a process that stays in one.

    That is safe, since a run survives being killed at any moment.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    stops = (signal.SIGINT, signal.SIGTERM)

    def watch() -> None:
        with reader:
            while received := reader.recv(1):
                if received[0] in stops:
                    click.echo(f"\n{INTERRUPTED}", err=True)
                    time.sleep(GRACE_SECONDS)
                    os._exit(1)

    threading.Thread(target=watch, name="dgm-signals", daemon=True).start()
    wakeup = signal.set_wakeup_fd(writer.fileno())
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in stops}
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(1) from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)
        writer.close()


@click.command(cls=FitCommand)
@fit_parameters(workers="How many cores to use. The default is all that are allocated.")
def fit(data: str, **options: Any) -> None:
    """Learn a graph from a table, and write RUN/edges.csv.

    DATA is a table with a row for each observation and a column for each variable: a CSV, Excel, Parquet,
    AnnData, SPSS or .npy file, or a store made by `dgm import`. Columns may be measurements, counts,
    ordinal items or categories, and may have missing values. Most tables need no option but --out.

    \b
    Examples:
      dgm fit data.csv --out run
      dgm fit genes.csv --transpose --sample-sheet samples.csv --covariates batch --out run
      dgm fit data.csv --method search --out run
    """
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # spares starting a thread per core that would never work
    with _stopping_promptly():
        gc.disable()  # importing makes many objects and little garbage
        from dgm import api

        gc.freeze()
        gc.enable()
        result = api.fit(data, **options)
    click.echo(result.summary())
    click.echo(f"The graph is in {Path(options['out'], 'edges.csv')}. `dgm report` draws it.", err=True)
