"""The JSON format, which holds any network with its labels' types and its uncertainty.

Each node is an object with its `kind` and the arguments of its class. Version 2 added the kinds logistic and
ordinal; a node's `offsets`, `cuts`, `curves` and `noise`; and a run's `history`, `adjusted_for` and
`unadjusted`, which is a network itself.
"""

import json
from dataclasses import MISSING, fields
from functools import cache
from typing import Any

from dgm.errors import InputError, listing
from dgm.model.lags import History
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Discrete, Gaussian, Logistic, Node, Ordinal

FORMAT = "dgm-network"
FORMAT_VERSION = 2
MOST_LAGS = 100
KINDS: dict[str, Any] = {"discrete": Discrete, "gaussian": Gaussian, "logistic": Logistic, "ordinal": Ordinal}


def _line(node: Node) -> str:
    kind = type(node).__name__.lower()
    entry = {name: getattr(node, name) for name in _arguments_of(KINDS[kind])[1]}
    given = {name: x for name, x in entry.items() if x is not None and (name != "curves" or x)}
    return json.dumps({"kind": kind, **given}, default=lambda array: array.tolist())


def _members(network: Factorisation) -> str:
    members = []
    if network.history.lags:
        members.append(f'"history": {json.dumps(network.history._asdict())}')
    if network.adjusted_for:
        members.append(f'"adjusted_for": {json.dumps(network.adjusted_for)}')
    members.append('"nodes": [\n' + ",\n".join(map(_line, network.nodes.values())) + "\n]")
    if network.unadjusted:
        members.append(f'"unadjusted": {{{_members(network.unadjusted)}}}')
    return ", ".join(members)


def format_json(network: Factorisation) -> str:
    return f'{{"format": "{FORMAT}", "format_version": {FORMAT_VERSION}, {_members(network)}}}\n'


def parse_document(text: str) -> dict[str, Any]:
    """The arguments of a `Factorisation`."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not valid JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'It is not a network: it lacks "format": "{FORMAT}".')
    if not isinstance(version := document.get("format_version"), int | float):
        raise InputError(f'Its "format_version" must be a number, and is {version!r}.')
    if version not in (1, FORMAT_VERSION):
        raise InputError(
            f"Its format version is {version!r}, and this dgm reads up to {FORMAT_VERSION}. Upgrade dgm."
        )
    inner = document.get("unadjusted")
    return _arguments(document) | {
        "unadjusted": None if inner is None else Factorisation(**_arguments(inner))
    }


def _arguments(members: Any) -> dict[str, Any]:
    if not isinstance(members, dict) or not isinstance(members.get("nodes"), list):
        raise InputError('It has no list of "nodes".')
    if not isinstance(adjusted := members.get("adjusted_for", []), list):
        raise InputError('Its "adjusted_for" is not a list of names.')
    match members.get("history", History()._asdict()):
        case {"lags": int(lags), "subject": str() | None as subject, "time": str() | None as time} if (
            0 <= lags <= MOST_LAGS
        ):
            history = History(lags, subject, time)
        case _:
            raise InputError(f'Its "history" needs up to {MOST_LAGS} "lags", a "subject" and a "time".')
    nodes = [_node(number, entry) for number, entry in enumerate(members["nodes"], 1)]
    return {"nodes": nodes, "history": history, "adjusted_for": map(str, adjusted)}


@cache
def _arguments_of(kind: Any) -> tuple[list[str], list[str]]:
    """Those that a kind of node needs, and all that it takes."""
    needed = [field.name for field in fields(kind) if field.default is field.default_factory is MISSING]
    return needed, [field.name for field in fields(kind)]


def _node(number: int, entry: Any) -> Node:
    kind = KINDS.get(str(entry.pop("kind", None))) if isinstance(entry, dict) else None
    if kind is None:
        raise InputError(f'Node {number} needs a "kind", one of {listing(KINDS)}.')
    needed, known = _arguments_of(kind)
    if not set(needed) <= entry.keys() <= set(known):
        raise InputError(f"Node {number} needs {listing(needed)}, and may have only {listing(known, 20)}.")
    return kind(**entry)
