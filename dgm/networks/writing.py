"""Write a network to disk. The extension gives the format."""

import gzip
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from dgm.data.knots import pooled_knots
from dgm.engine.files import atomic_write
from dgm.errors import InputError
from dgm.networks.bif_writer import format_bif
from dgm.networks.document import format_json
from dgm.networks.factorisation import Factorisation

WRITERS = {".bif": format_bif, ".json": format_json}


def format_of(path: Path, suffixes: Collection[str]) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in suffixes:
        raise InputError(
            f"{path} is not a network: its name must end in {' or '.join(suffixes)}, or that and .gz."
        )
    return suffix


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _without_measurements(network: Factorisation) -> Factorisation:
    if not network.exact_knots:
        return network
    pooled = {
        name: replace(node, knots=pooled_knots(*node.knots.T))
        for name, node in network.gaussian.items()
        if node.knots is not None
    }
    return Factorisation((network.nodes | pooled).values())


def write_network(network: Factorisation, path: str | os.PathLike[str]) -> None:
    """Write JSON or, for a discrete network, BIF."""
    path = Path(path).expanduser()
    content = WRITERS[format_of(path, WRITERS)](_without_measurements(network)).encode()
    with atomic_write(path) as file:
        file.write(gzip.compress(content, mtime=0) if is_compressed(path) else content)
