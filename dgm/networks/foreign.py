"""Discrete networks from other programs: XMLBIF, GeNIe's XDSL and Hugin's NET.

All three list a table with the child's state changing fastest, and the first parent's slowest.
"""

import math
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from dgm.data.readers.extras import extra
from dgm.errors import InputError, listing
from dgm.networks.network import Network
from dgm.networks.nodes import Discrete

_LAST_REVERSED = 3, 3  # up to this version at least, aGrUM writes XDSL with the first parent changing fastest
Definition = tuple[str, list[str], list[str], Sequence[Any]]  # a name, its states, its parents and its table


def _network(families: Sequence[Definition]) -> Network:
    sizes = {name: len(states) for name, states, _, _ in families}
    nodes = []
    for name, states, parents, cells in families:
        if unknown := [parent for parent in parents if parent not in sizes]:
            raise InputError(f"The parents {listing(unknown)} of {name!r} are not among the variables.")
        shape = (*map(sizes.__getitem__, parents), len(states))
        if len(cells) != math.prod(shape):
            raise InputError(
                f"The table of {name!r} has {len(cells):,} numbers, and needs {math.prod(shape):,}."
            )
        nodes.append(Discrete(name, states, np.array(cells, object).reshape(shape), parents))
    return Network(nodes)


def _root(text: str, tag: str) -> ElementTree.Element:
    if "<!ENTITY" in text:  # the parser fetches nothing, but it would expand those that are defined here
        raise InputError(
            "It declares XML entities, which are never expanded. Write their text in their place."
        )
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"It is not well-formed XML: {error}.") from None
    if root.tag != tag:
        raise InputError(f"It is not a network: its outermost element is <{root.tag}>, and not <{tag}>.")
    return root


def _texts(element: ElementTree.Element, *tags: str) -> list[str]:
    return [(child.text or "").strip() for child in element if child.tag in tags]


def _words(element: ElementTree.Element, tag: str) -> list[str]:
    return element.findtext(tag, "").split()


def _not_chance(name: str, kind: str) -> InputError:
    return InputError(
        f"The node {name!r} is of the kind {kind!r}. dgm reads only nodes with probability tables."
    )


def parse_xmlbif(text: str) -> Network:
    root, families = _root(text, "BIF"), []
    definitions = {block.findtext("FOR", "").strip(): block for block in root.iterfind("NETWORK/*[FOR]")}
    for variable in root.iterfind("NETWORK/VARIABLE"):
        name = variable.findtext("NAME", "").strip()
        if (kind := variable.get("TYPE", "nature")) not in ("nature", "chance", "discrete"):
            raise _not_chance(name, kind)
        if (block := definitions.get(name)) is None:
            raise InputError(f"The variable {name!r} has no <DEFINITION>.")
        families.append(
            (name, _texts(variable, "OUTCOME", "VALUE"), _texts(block, "GIVEN"), _words(block, "TABLE"))
        )
    return _network(families)


def parse_xdsl(text: str) -> Network:
    root, families = _root(text, "smile"), []
    if root.find("dynamic") is not None:
        raise InputError("It is a dynamic network. Unroll it in GeNIe, and save that.")
    writer = next((part.get("app", "") for part in root.iterfind("extensions/genie")), "")
    for node in root.iterfind("nodes/*"):
        name, states = node.get("id", ""), [state.get("id", "") for state in node.iterfind("state")]
        cells: Sequence[Any] = _words(node, "probabilities")
        if node.tag == "deterministic":
            cells = [result == state for result in _words(node, "resultingstates") for state in states]
        elif node.tag != "cpt":
            raise _not_chance(name, node.tag)
        parents = _words(node, "parents")
        if writer.startswith("aGrUM") and len(parents) > 1:
            if tuple(map(int, re.findall(r"\d+", writer)[:2])) > _LAST_REVERSED:
                raise InputError(f"{writer} wrote it, perhaps not in GeNIe's order. Save it there as BIF.")
            parents.reverse()
        families.append((name, states, parents, cells))
    return _network(families)


def parse_hugin(text: str) -> Network:
    gum = extra("pyagrum", "Hugin's networks")
    network = gum.BayesNet()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.net")
        path.write_text(re.sub(r"(?m)^(\s*)discrete(?=\s+node\b)", r"\1", text), encoding="utf-8")
        try:
            complaint = network.loadNET(str(path))
        except gum.GumException as error:
            complaint = str(error)
    if complaint:  # even a warning, such as of a short table, leaves wrong numbers
        cause = complaint.splitlines()[0].rpartition(f"{path}:")[2]
        raise InputError(f"It is not a discrete network in Hugin's format: {cause}")
    families = []
    for node in sorted(network.nodes()):
        variable, table = network.variable(node), network.cpt(node)
        cells = table.toarray().astype(np.float32).astype(str).ravel()  # the decimals, as they were written
        families.append((variable.name(), list(variable.labels()), list(table.names[:0:-1]), cells.tolist()))
    return _network(families)
