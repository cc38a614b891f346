"""Read a network from disk. The extension gives the format."""

import gzip
import json
import os
import zlib
from pathlib import Path

from dgm.errors import InputError
from dgm.networks.bif_reader import parse_bif
from dgm.networks.document import parse_document
from dgm.networks.foreign import parse_hugin, parse_xdsl, parse_xmlbif
from dgm.networks.network import Network
from dgm.networks.writing import NETWORK_FILE, WITHHELD_FILE, format_of, is_compressed

MAX_CHARACTERS = 500_000_000


def parse_json(text: str) -> Network:
    return Network(**parse_document(text))


READERS = {".bif": parse_bif, ".json": parse_json, ".net": parse_hugin, ".xdsl": parse_xdsl}
READERS |= dict.fromkeys((".xml", ".xmlbif", ".bifxml"), parse_xmlbif)


def _network_of_run(run: Path) -> Network:
    if not (run / NETWORK_FILE).is_file():
        if (run / "edges.csv").is_file():
            raise InputError(
                f"The run {run} has no network, which queries, interventions and predictions need. "
                "Only the directed methods search, dag-mcmc and pc fit one, and "
                "the summary says so where they could not."
            )
        raise InputError(f"{run} is not a finished run. Give a run's folder, or a .bif or .json file.")
    network, withheld = read_network(run / NETWORK_FILE), run / WITHHELD_FILE
    try:
        return network.relabelled(json.loads(withheld.read_bytes())) if withheld.exists() else network
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{withheld} is damaged. Delete it, and rare states will have no labels.") from None


def read_network(path: str | os.PathLike[str]) -> Network:
    """Read a Bayesian network.

    Parameters
    ----------
    path : path
        A network's file, gzipped or not, whose extension gives its format; or the folder of a directed run.

    Examples
    --------
    >>> _ = dgm.fit(dgm.simulate("dag", p=4).data, "search", out="run")
    >>> dgm.read_network("run").names
    ['v0', 'v1', 'v2', 'v3']
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or run {path}.")
    if path.is_dir():
        return _network_of_run(path)
    parse = READERS[format_of(path, READERS)]
    try:
        with (gzip.open if is_compressed(path) else open)(path, "rt", encoding="utf-8-sig") as file:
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
