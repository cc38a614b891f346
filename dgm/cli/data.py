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
    """Convert a large table once, for many fits.

    Reads and checks DATA as `dgm fit` would, and writes it to STORE.zarr. Give that folder to `dgm fit` in
    place of DATA.
    """
    from dgm.data.sources import import_data

    import_data(data, store, **options)
