"""The command group: messages go to standard error, and failures become exit statuses."""

import atexit
import gc
import logging
import warnings
from importlib import import_module
from typing import Any

import click

from dgm import __version__
from dgm.errors import DgmWarning, InputError, RunError, log
from dgm.spelling import as_flags

# Each command's module, below dgm.cli, and its function there.
COMMANDS = {
    "fit": "fit.fit",
    "import": "data.import_",
    "edges": "results.edges",
    "report": "results.report",
    "export": "results.export",
    "why": "results.why",
    "query": "query.query",
    "effect": "query.effect",
    "predict": "query.predict",
    "submit": "cluster.submit",
    "status": "cluster.status",
    "cancel": "cluster.cancel",
    "simulate": "evaluation.simulate",
    "compare": "evaluation.compare",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, function = COMMANDS[cmd_name].split(".")
        return getattr(import_module(f"dgm.cli.{module}"), function)

    def invoke(self, ctx: click.Context) -> Any:
        ctx.with_resource(as_flags())
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` closes the pipe
        except (InputError, RunError, OSError, MemoryError) as error:
            click.echo(f"Error: {error or type(error).__name__}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="dgm")
def main() -> None:
    """Learn which variables depend directly on which, and how sure that is.

    \b
    To try it:
      dgm simulate --out example
      dgm fit example/data.csv --out run
      dgm report run

    `dgm COMMAND --help` describes each command.
    """
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    warnings.simplefilter("ignore", DgmWarning)  # the summary repeats them
    gc.set_threshold(100_000)  # imports and wide tables make many objects, and little garbage
    atexit.register(gc.freeze)  # or Python spends 0.3 s collecting the libraries' objects as it exits
