"""`dgm import`."""

from typing import Any

import click

from dgm.cli.options import flags
from dgm.data.options import ReadOptions


@click.command("import")
@click.argument("data")
@click.argument("store", metavar="STORE.zarr")
@flags(ReadOptions)
def import_(data: str, store: str, **options: Any) -> None:
    """Check and type a table once, and write it to a chunked store for many fits."""
    from dgm.data.sources import import_data

    import_data(data, store, **options)
