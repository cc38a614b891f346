"""Networks on disk. The extension gives the format."""

import gzip
import os
import zlib
from dataclasses import replace
from pathlib import Path

from dgm.data.knots import pooled_knots
from dgm.engine.files import atomic_write
from dgm.errors import InputError
from dgm.networks.bif_reader import parse_bif
from dgm.networks.bif_writer import format_bif
from dgm.networks.document import format_json, parse_json
from dgm.networks.network import Network

MAX_CHARACTERS = 500_000_000
FORMATS = {".bif": (parse_bif, format_bif), ".json": (parse_json, format_json)}


def _format(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in FORMATS:
        raise InputError(f"{path} is not a network: its name must end in .bif or .json, or that and .gz.")
    return suffix


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _network_of_run(run: Path) -> Path:
    if not (run / "network.json").is_file():
        if (run / "edges.csv").is_file():
            raise InputError(
                f"The run {run} has no network. The methods search, dag-mcmc and pc fit one, and the summary "
                "says so where they could not."
            )
        raise InputError(f"{run} is not a finished run. Give a run's folder, or a .bif or .json file.")
    return run / "network.json"


def read_network(path: str | os.PathLike[str]) -> Network:
    """Read a BIF or JSON file, gzipped or not, or the network that a run has fitted."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or run {path}.")
    if path.is_dir():
        path = _network_of_run(path)
    parse = FORMATS[_format(path)][0]
    try:
        with (gzip.open if _is_compressed(path) else open)(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again in that encoding.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    try:
        return parse(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _without_measurements(network: Network) -> Network:
    if not network.exact_knots:
        return network
    pooled = {
        name: replace(node, knots=pooled_knots(*node.knots.T))
        for name, node in network.gaussian.items()
        if node.knots is not None
    }
    return Network((network.nodes | pooled).values())


def write_network(network: Network, path: str | os.PathLike[str]) -> None:
    """Write JSON or, for a discrete network, BIF."""
    path = Path(path).expanduser()
    content = FORMATS[_format(path)][1](_without_measurements(network)).encode()
    with atomic_write(path) as file:
        file.write(gzip.compress(content, mtime=0) if _is_compressed(path) else content)
