"""Write BIF that other tools read. They accept only plain words, so other names and labels are respelled.

A comment beside such a variable holds the originals, with their types, which `bif_reader` restores.
"""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import product
from typing import Any
from urllib.parse import quote

import numpy as np

from dgm.errors import InputError, listing
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Discrete

MOST_EXPANDED = 2**20  # cells of a regression that is written as its table
ORIGINALS = "// dgm-1 "  # then the name and the states, as a percent-encoded JSON list

# What both bnlearn and pyAgrum read. To pyAgrum, a word such as 2e starts like a number.
_NAME = re.compile(r"(?!\d+[eE])\d*[A-Za-z_]\w*", re.ASCII)
_STATE = re.compile(r"(?!\d+[eE])\d*[A-Za-z_][\w.]*|-?\d+", re.ASCII)
_KEYWORDS = {"network", "variable", "probability", "property", "type", "discrete", "default", "table"}
_SIGNS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_", "+": "_plus"}


def _spellings(labels: Sequence[Any], plain: re.Pattern[str]) -> list[str]:
    """Distinct words for `labels`. Those that are words already stay as they are."""

    def is_plain(text: str) -> bool:
        return text not in _KEYWORDS and bool(plain.fullmatch(text))

    words = list(map(str, labels))
    taken = set(filter(is_plain, words))
    for i, text in enumerate(words):
        if not is_plain(text):
            text = re.sub(r"[<>]=?|\+", lambda sign: _SIGNS[sign[0]], unicodedata.normalize("NFKD", text))
            text = re.sub(r"\W", "_", re.sub("[\u0300-\u036f]", "", text), flags=re.ASCII)
            text = text if is_plain(text) and not text[0].isdigit() else f"_{text}"
            while text in taken:
                text += f"_{i + 1}"
            words[i] = text
            taken.add(text)
    return words


def is_respelling(node: Discrete, name: str, states: Sequence[Any]) -> bool:
    """Whether `node` is how these originals were written. If not, the file has been edited since."""
    same_name = re.fullmatch(rf"{_spellings([name], _NAME)[0]}(_\d+)*", node.name)
    return bool(same_name) and _spellings(states, _STATE) == list(node.states)


def format_bif(network: Factorisation) -> str:
    if network.gaussian:
        raise InputError(
            f"BIF holds only discrete variables, and these are continuous: {listing(network.gaussian)}. "
            "Write a .json file instead."
        )
    names = dict(zip(network.names, _spellings(network.names, _NAME), strict=True))
    states = {name: _spellings(node.states, _STATE) for name, node in network.discrete.items()}
    lines = ["network unknown {", "}"]
    for name, node in network.discrete.items():
        lines.append(f"variable {names[name]} {{")
        lines.append(f"  type discrete [ {len(node.states)} ] {{ {', '.join(states[name])} }};")
        if (originals := [name, *node.states]) != [names[name], *states[name]]:
            lines.append(f"  {ORIGINALS}{quote(json.dumps(originals, separators=(',', ':')))}")
        lines.append("}")
    for name, node in network.discrete.items():
        given = f" | {', '.join(names[parent] for parent in node.parents)}" if node.parents else ""
        lines.append(f"probability ( {names[name]}{given} ) {{")
        # The first parent changes fastest, as is the custom.
        labels = product(*(states[parent] for parent in reversed(node.parents)))
        shape = [len(states[parent]) for parent in node.parents]
        if not isinstance(node, Discrete) and math.prod(shape) * len(node.states) > MOST_EXPANDED:
            raise InputError(
                f"BIF holds only tables, and that of {name!r} would have more than {MOST_EXPANDED:,} cells. "
                "Write a .json file instead, or fit with --score bdeu."
            )
        table = node.chances(dict(zip(node.parents, np.indices(shape, sparse=True), strict=True)))
        for row, numbers in zip(labels, table.T.reshape(len(node.states), -1).T.tolist(), strict=True):
            head = f"({', '.join(reversed(row))})" if row else "table"
            lines.append(f"  {head} {', '.join(map(repr, numbers))};")
        lines.append("}")
    return "\n".join(lines) + "\n"
