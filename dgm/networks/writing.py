"""Write a network to disk. The extension gives the format."""

import gzip
import json
import os
import warnings
from collections.abc import Collection
from pathlib import Path

from dgm.engine.files import atomic_write
from dgm.errors import DgmWarning, InputError, listing
from dgm.networks.bif_writer import format_bif
from dgm.networks.document import format_json
from dgm.networks.factorisation import Factorisation
from dgm.networks.privacy import rare_labels, shared

NETWORK_FILE, WITHHELD_FILE = "network.json", "withheld.json"  # in a run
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


def _write(network: Factorisation, path: Path) -> None:
    content = WRITERS[format_of(path, WRITERS)](shared(network)).encode()
    with atomic_write(path) as file:
        file.write(gzip.compress(content, mtime=0) if is_compressed(path) else content)


def write_to_run(network: Factorisation, run: Path) -> None:
    """The network's file can be shared. The labels that it withholds stay in the run, for its own queries."""
    if withheld := rare_labels(network):
        pairs = {name: {mask: label for label, mask in masks.items()} for name, masks in withheld.items()}
        with atomic_write(run / WITHHELD_FILE) as file:
            file.write(json.dumps(pairs).encode())
    _write(network, run / NETWORK_FILE)


def write_network(network: Factorisation, path: str | os.PathLike[str]) -> None:
    """Save a network as a .json file or, if it is discrete, a .bif file."""
    _write(network, Path(path).expanduser())
    if withheld := rare_labels(network):
        message = (
            f"Some labels of {listing(withheld)} belong to only one or two rows, and could identify them. "
            "The file has 'withheld_' and the state's number in their place."
        )
        warnings.warn(message, DgmWarning, stacklevel=3)
