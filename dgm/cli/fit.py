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
COMMON_OPTIONS = {"Reading DATA": ReadOptions, "Preparation and prior knowledge": PrepareOptions}
METHOD_OPTIONS = {name: method.options for name, method in METHODS.items()}


class FitCommand(click.Command):
    """Its many options are listed by topic and by method."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_options(ctx, formatter)
        write_sections(formatter, "{}", COMMON_OPTIONS)
        write_sections(formatter, "With --method {}", METHOD_OPTIONS)


def fit_parameters(workers: str, *, needs_data: bool = True) -> Callable[[Any], Any]:
    """What `fit` and `submit` both take. They differ in the meaning of `--workers`."""
    parameters = [
        click.argument("data", required=needs_data),
        click.option(
            "--out", required=True, metavar="RUN", help="The run's folder. Repeat the command to resume it."
        ),
        click.option(
            "--method",
            default="quasi-bayes",
            metavar="NAME",
            help=f"One of: {', '.join(METHODS)}. The first is the default.",
        ),
        click.option(
            "--seed", default=0, metavar="N", help="The seed of all random numbers. The default is 0."
        ),
        click.option("--workers", type=int, metavar="N", help=workers),
        click.option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster that is running there."),
        click.option(
            "--dashboard", is_flag=True, help="Work on a Dask cluster, and print its dashboard's address."
        ),
        flags(*COMMON_OPTIONS.values(), *METHOD_OPTIONS.values(), hidden=True),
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

    DATA is a table whose rows are observations, a .npy file, or a store made by `dgm import`.
    """
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # spares starting a thread per core that would never work
    with _stopping_promptly():
        gc.disable()  # importing makes many objects and little garbage
        from dgm import api

        gc.freeze()
        gc.enable()
        result = api.fit(data, **options)
    click.echo(result.summary())
    click.echo(f"The graph is in {Path(options['out'], 'edges.csv')}.", err=True)
