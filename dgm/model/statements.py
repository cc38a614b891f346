"""Reading prior knowledge, one statement a row, and checking that the statements can all hold."""

import difflib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dgm.data.names import clean
from dgm.data.readers.lists import listed_columns
from dgm.data.readers.numbers import parse_number
from dgm.data.readers.records import keyword, read_records
from dgm.data.readers.tetrad import is_tetrad_knowledge, tetrad_knowledge
from dgm.data.table import Table
from dgm.errors import InputError, listing
from dgm.graphs.order import CycleError, as_pairs, topological_order
from dgm.kernels.pairs import pair_ends, pair_keys
from dgm.model.knowledge import Knowledge

COLUMNS = ("rule", "source", "target", "value")
RULES = ("required edge", "required arc", "forbidden edge", "forbidden arc", "tier", "probability")
EVERY = "*"
EMPTY = ("", "NA")  # in a cell that the rule does not use; R writes the second
_RULE_SPELLINGS = {"required": "required edge", "forbidden": "forbidden edge"}


class Statement(NamedTuple):
    where: str  # for messages
    rule: Any
    source: Any
    target: Any = ""
    value: Any = ""

    def refused(self, cause: str) -> InputError:
        return InputError(f"{self.where}: {cause}")


def _rule(text: Any) -> str:
    word = keyword(str(text))
    return _RULE_SPELLINGS.get(word, word)


def statements(source: Any, names: list[str]) -> Iterator[Statement]:
    if isinstance(source, str | os.PathLike) and is_tetrad_knowledge(path := Path(source).expanduser()):
        return (Statement(*row) for row in tetrad_knowledge(path, names))
    if isinstance(source, str | os.PathLike | pd.DataFrame):
        table, where = read_records(source, COLUMNS[:2], COLUMNS[2:], "The knowledge table")
        filled = table[(table != "").any(axis=1)]
        return (Statement(f"{where} {line}", *cells) for line, *cells in filled.itertuples())
    if isinstance(source, Mapping):
        return (statement for key, items in source.items() for statement in _from_entry(key, items))
    raise InputError(f"Prior knowledge is a file, a DataFrame or a dict, not {type(source).__name__}.")


def _from_entry(key: Any, items: Any) -> Iterator[Statement]:
    where, rule = f"knowledge[{key!r}]", _rule(key)
    if isinstance(items, pd.DataFrame):
        items = items.to_numpy()
    try:
        if rule == "tier" and isinstance(items, Mapping):
            rows = [(name, "", tier) for name, tier in items.items()]
        elif rule == "tier":
            groups = ([group] if isinstance(group, str) else group for group in _sequence(items))
            rows = [(name, "", tier) for tier, group in enumerate(groups) for name in group]
        elif rule == "probability":
            triples = (
                ((*_sequence(pair), value) for pair, value in items.items())
                if isinstance(items, Mapping)
                else items
            )
            rows = [(a, b, value) for a, b, value in map(_sequence, triples)]
        else:
            rows = [(a, b, "") for a, b in map(_sequence, items)]
    except (TypeError, ValueError):
        forms = {"tier": "[['a', 'b'], ['c']]", "probability": "{('a', 'b'): 0.9}"}
        raise InputError(f"{where} should look like {forms.get(rule, str([('a', 'b')]))}.") from None
    return (Statement(where, key, *row) for row in rows)


def _sequence(item: Any) -> tuple[Any, ...]:
    if isinstance(item, str):
        raise TypeError("text would be taken apart into letters")
    return tuple(item)


class _Gathered:
    """The statements so far, on column numbers."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.numbers = {clean(name): j for j, name in enumerate(names)} | {n: j for j, n in enumerate(names)}
        self.pairs: dict[str, list[tuple[int, int]]] = {rule: [] for rule in RULES[:4]}
        self.tiers: dict[int, float] = {}
        self.priors: dict[tuple[int, int], float] = {}

    def add(self, statement: Statement) -> None:
        rule = _rule(statement.rule)
        if rule not in RULES:
            raise statement.refused(f"{statement.rule!r} is not a rule. The rules are {listing(RULES)}.")
        if rule == "tier":
            if str(statement.target).strip() not in EMPTY:
                raise statement.refused(
                    "a tier takes one variable as its source, no target, and a number as its value."
                )
            column, tier = self._column(statement, statement.source), _number(statement)
            if self.tiers.setdefault(column, tier) != tier:
                raise statement.refused(f"{self.names[column]!r} is in two tiers. Keep one.")
        elif rule == "probability":
            ((a, b),), value = self._pairs(statement, False), _number(statement)
            if not 0 <= value <= 1:
                raise statement.refused("a probability lies between 0 and 1.")
            if self.priors.setdefault((min(a, b), max(a, b)), value) != value:
                raise statement.refused(f"{self.names[a]!r} and {self.names[b]!r} have two probabilities.")
        elif str(statement.value).strip() not in EMPTY:
            raise statement.refused(f"the rule {rule!r} takes no value. Leave that cell empty.")
        else:
            self.pairs[rule] += self._pairs(statement, rule.startswith("forbidden"))

    def _pairs(self, statement: Statement, forbids: bool) -> list[tuple[int, int]]:
        ends = statement.source, statement.target
        every = [forbids and str(end).strip() == EVERY and EVERY not in self.numbers for end in ends]
        if all(every):
            raise statement.refused(f"only one of the source and the target may be {EVERY}.")
        sources, targets = (
            range(len(self.names)) if wild else [self._column(statement, end)]
            for end, wild in zip(ends, every, strict=True)
        )
        if sources == targets and not forbids:
            raise statement.refused("a variable cannot be joined to itself.")
        return [(a, b) for a in sources for b in targets if a != b]

    def _column(self, statement: Statement, cell: Any) -> int:
        name = str(cell) if str(cell) in self.numbers else clean(str(cell))
        if name in self.numbers:
            return self.numbers[name]
        if not name:
            raise statement.refused("a variable's name is missing.")
        folded = {known.casefold(): known for known in self.names}
        close = [folded[match] for match in difflib.get_close_matches(name.casefold(), folded, 1)]
        hint = f"Did you mean {close[0]!r}?" if close else f"They are {listing(self.names)}."
        raise statement.refused(f"{name!r} is not one of the variables. {hint}")


def _number(statement: Statement) -> float:
    number = parse_number(str(statement.value).replace(",", "."))
    if number is None or not np.isfinite(number):
        raise statement.refused(f"the value must be a number, not {statement.value!r}.")
    return number


def _with_reverses(arcs: Any, edges: Any) -> np.ndarray:
    keys = np.unique(
        pair_keys(*np.concatenate([as_pairs(arcs), as_pairs(edges), as_pairs(edges)[:, ::-1]]).T)
    )
    return np.column_stack(pair_ends(keys))


def reconcile(stated: Iterator[Statement], names: list[str], roles: Knowledge) -> Knowledge:
    """What the statements add to the regulators and targets in `roles`, if some DAG satisfies it all."""
    gathered = _Gathered(names)
    for statement in stated:
        gathered.add(statement)
    pairs, priors = gathered.pairs, dict(sorted(gathered.priors.items()))
    weighted, probabilities = as_pairs(list(priors)), np.array(list(priors.values()), float)
    tiers = None
    if gathered.tiers:
        tiers = np.full(len(names), -1)
        tiers[list(gathered.tiers)] = np.unique(list(gathered.tiers.values()), return_inverse=True)[1]

    def refuse(offending: np.ndarray, cause: str) -> None:
        if len(offending):
            a, b = (repr(names[column]) for column in offending[0])
            raise InputError(
                f"The prior knowledge contradicts itself: {cause.format(a, b)}. Remove one statement."
            )

    forbidden = _with_reverses(
        pairs["forbidden arc"], pairs["forbidden edge"] + weighted[probabilities == 0].tolist()
    )
    limits = replace(roles, forbidden=forbidden, tiers=tiers)
    arcs = as_pairs(pairs["required arc"])
    edges = as_pairs(pairs["required edge"] + weighted[probabilities == 1].tolist())
    forward, backward = limits.allows(*edges.T), limits.allows(*edges.T[::-1])
    refuse(
        arcs[~Knowledge(tiers=tiers).allows(*arcs.T)], "the required arc {} -> {} points to an earlier tier"
    )
    refuse(arcs[~roles.allows(*arcs.T)], "the required arc {} -> {} is not from a regulator to a target")
    refuse(arcs[~limits.allows(*arcs.T)], "the arc {} -> {} is both required and forbidden")
    refuse(edges[~forward & ~backward], "{} and {} must be joined, but neither direction is allowed")
    arcs = np.concatenate([arcs, edges[~backward], edges[~forward, ::-1]])
    try:
        topological_order(len(names), arcs, names)
    except CycleError as error:
        raise InputError(f"The prior knowledge contradicts itself in what it requires. {error}") from None

    edges = edges[~Knowledge(required=arcs).requires(*edges.T)]
    uncertain = (probabilities > 0) & (probabilities < 1)
    weighted, probabilities = weighted[uncertain], probabilities[uncertain]
    knowledge = replace(
        limits, required=_with_reverses(arcs, edges), weighted=weighted, probabilities=probabilities
    )
    settled = knowledge.requires(*weighted.T) | ~limits.may_join(*weighted.T)
    refuse(weighted[settled], "the edge between {} and {} has a probability, but is required or forbidden")
    return knowledge


def read_knowledge(source: Any, table: Table, regulators: Any = None, targets: Any = None) -> Knowledge:
    """From a file, a DataFrame or a dict. Unknown names and contradictions raise `InputError`."""
    notes: list[str] = []
    knowledge = Knowledge(
        regulators=None if regulators is None else listed_columns(regulators, table, "--regulators", notes),
        targets=None if targets is None else listed_columns(targets, table, "--targets", notes),
        notes=tuple(notes),
    )
    names = table.names.tolist()
    return knowledge if source is None else reconcile(statements(source, names), names, knowledge)
