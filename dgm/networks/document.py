"""The JSON format, which holds any network with its labels' types and its uncertainty.

Each node is an object with its `kind` and the arguments of its class. Version 2 added the kinds
logistic and ordinal, `offsets`, `cuts` and `adjusted_for`.
"""

import json
from dataclasses import MISSING, fields
from typing import Any

from dgm.errors import InputError, listing
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Discrete, Gaussian, Logistic, Node, Ordinal

FORMAT = "dgm-network"
FORMAT_VERSION = 2
KINDS: dict[str, Any] = {"discrete": Discrete, "gaussian": Gaussian, "logistic": Logistic, "ordinal": Ordinal}


def format_json(network: Factorisation) -> str:
    def line(node: Node) -> str:
        entry = {
            field.name: value for field in fields(node) if (value := getattr(node, field.name)) is not None
        }
        return json.dumps(
            {"kind": type(node).__name__.lower(), **entry}, default=lambda array: array.tolist()
        )

    nodes = ",\n".join(map(line, network.nodes.values()))
    adjusted = f'"adjusted_for": {json.dumps(network.adjusted_for)}, ' if network.adjusted_for else ""
    return f'{{"format": "{FORMAT}", "format_version": {FORMAT_VERSION}, {adjusted}"nodes": [\n{nodes}\n]}}\n'


def parse_document(text: str) -> tuple[list[Node], tuple[str, ...]]:
    """The nodes, and what they are adjusted for."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not valid JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'It is not a network: it lacks "format": "{FORMAT}".')
    if (version := document.get("format_version")) not in (1, FORMAT_VERSION):
        raise InputError(
            f"Its format version is {version!r}, and this dgm reads up to {FORMAT_VERSION}. Upgrade dgm."
        )
    if not isinstance(document.get("nodes"), list):
        raise InputError('It has no list of "nodes".')
    if not isinstance(adjusted := document.get("adjusted_for", []), list):
        raise InputError('Its "adjusted_for" is not a list of names.')
    nodes = [_node(number, entry) for number, entry in enumerate(document["nodes"], 1)]
    return nodes, tuple(map(str, adjusted))


def _node(number: int, entry: Any) -> Node:
    kind = KINDS.get(str(entry.pop("kind", None))) if isinstance(entry, dict) else None
    if kind is None:
        raise InputError(f'Node {number} needs a "kind", one of {listing(KINDS)}.')
    known = [field.name for field in fields(kind)]
    needed = [field.name for field in fields(kind) if field.default is field.default_factory is MISSING]
    if not set(needed) <= entry.keys() <= set(known):
        raise InputError(f"Node {number} needs {listing(needed)}, and may have only {listing(known, 20)}.")
    return kind(**entry)
