"""Read the Bayesian Interchange Format, as bnlearn, pyAgrum and JavaBayes write it.

Labels are separated by commas, so they may hold spaces; a list with no comma is separated by spaces.
"""

import json
import math
import re
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

import numpy as np

from dgm.errors import InputError, listing
from dgm.graphs.order import CycleError
from dgm.networks.bif_writer import ORIGINALS, is_respelling
from dgm.networks.network import Network
from dgm.networks.nodes import MAX_TABLE_CELLS, Discrete, check_size, condition, improper_rows

MAX_CELLS = 4 * MAX_TABLE_CELLS  # in all tables; `default` rows let a short file ask for any number


def _pattern(text: str) -> re.Pattern[str]:
    """A space in `text` allows white space, and `<-XY>` is anything up to an unquoted X or Y."""
    text = re.sub("<-(.+?)>", r'((?:"[^"\\n]*+"|[^\1])*+)', text.replace(" ", r"\s*+"))
    return re.compile(rf"\s*+{text}", re.IGNORECASE)


_COMMENT = re.compile(r'"[^"\n]*+"|(?<!:)//[^\n]*+|/\*.*?(?:\*/|\Z)', re.DOTALL)  # not in a URL
_NETWORK = _pattern(r"network\b<-{};>\{")
_VARIABLE = _pattern(r"variable\b<-{};>\{")
_PROBABILITY = _pattern(r"probability \(<-{};>\{")
_PROPERTY = _pattern(r"property\b<-;>;")
_TYPE = _pattern(r"type discrete \[ (\d{1,9}) \] \{<-{};>\} ;?")
_ENTRY = _pattern(r"(?:(table|default)\b|\(<-{};)>\))([^;{}()]*+);")
_CLOSE = _pattern(r"\} ;?")
_END = _pattern(r"\Z")
_BETWEEN_COMMAS = re.compile(r'"[^"\n]*+"|[^,\s][^,]*+')
_BETWEEN_SPACES = re.compile(r'"[^"\n]*+"|[^,\s]++')


def _unquoted(word: str) -> str:
    word = word.strip()
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word


def _words(text: str, count: int | None = None) -> list[str]:
    """Split at commas, and at spaces too if that alone gives `count` words."""
    words = _BETWEEN_COMMAS.findall(text)
    if len(words) != count and len(spaced := _BETWEEN_SPACES.findall(text)) == count:
        words = spaced
    return list(map(_unquoted, words))


@dataclass
class BifBlock:
    """A probability block. It is interpreted last, because variables may be declared after it."""

    start: int
    heading: str
    entries: list[re.Match[str]] = field(default_factory=list)


class Reader:
    def __init__(self, text: str) -> None:
        self.source = text
        self.text = _COMMENT.sub(lambda found: found[0] if found[0][0] == '"' else " " * len(found[0]), text)
        self.position = 0
        self.at = 0  # where the statement being interpreted starts, for messages
        self.variables: dict[str, Discrete] = {}
        self.originals: dict[str, Discrete] = {}  # as they were before `bif_writer` respelled them
        self.starts: dict[str, int] = {}  # of each variable's probability block, or else its declaration
        self.blocks: list[BifBlock] = []
        self.cells = 0

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.at, self.position = found.start(), found.end()
        return found

    def line(self) -> int:
        return self.source.count("\n", 0, len(self.text) - len(self.text[self.at :].lstrip())) + 1

    def unexpected(self, wanted: str) -> InputError:
        self.at = self.position
        rest = self.text[self.at :].lstrip()[:60].partition("\n")[0].strip()
        return InputError(f"Expected {wanted}, but found {repr(rest) if rest else 'the end of the file'}.")

    def close(self, wanted: str) -> None:
        self.skip_properties()
        if not self.take(_CLOSE):
            raise self.unexpected(wanted)

    def skip_properties(self) -> None:
        while self.take(_PROPERTY):
            pass

    def read(self) -> Network:
        while not self.take(_END):
            if found := self.take(_VARIABLE):
                self.read_variable(_unquoted(found[1]))
            elif found := self.take(_PROBABILITY):
                self.read_block(found[1].rstrip().removesuffix(")"))
            elif self.take(_NETWORK):
                self.close("a property or '}'")
            else:
                raise self.unexpected("'variable NAME {' or 'probability ( NAME | PARENTS ) {'")
        if not self.variables:
            raise InputError("The file declares no variable.")
        for block in self.blocks:
            self.interpret(block)
        for name, node in self.variables.items():
            if node.table is None:
                self.at = self.starts[name]
                raise InputError(f"The variable {name!r} has no probability block.")
        try:
            return Network(map(self.restored, self.variables.values()))
        except CycleError as error:
            self.at = max(
                self.starts[key] for key, node in self.originals.items() if node.name in error.cycle
            )
            raise

    def read_variable(self, name: str) -> None:
        if name in self.variables:
            raise InputError(f"The variable {name!r} is declared twice.")
        start = self.starts[name] = self.at
        self.skip_properties()
        if not (found := self.take(_TYPE)):
            raise self.unexpected("'type discrete [ COUNT ] { STATES };'")
        states = _words(found[2], int(found[1]))
        if len(states) != int(found[1]):
            raise InputError(f"{name!r} should have {found[1]} states, but lists {len(states)}.")
        self.variables[name] = self.originals[name] = Discrete(name, states, None)
        self.close("a property or '}'")
        if note := re.search(rf"{ORIGINALS}(\S+)", self.source[start : self.position]):
            self.originals[name] = _original(note[1], self.variables[name])

    def read_block(self, heading: str) -> None:
        self.blocks.append(BifBlock(self.at, heading))
        self.skip_properties()
        while found := self.take(_ENTRY):
            self.blocks[-1].entries.append(found)
            self.skip_properties()
        self.close("'(STATES) NUMBERS;', 'table NUMBERS;', 'default NUMBERS;' or '}'")

    def family(self, heading: str) -> list[Discrete]:
        """The child, then its parents."""
        names = _words(heading.replace("|", ","))
        if not all(name in self.variables for name in names):
            spaced = list(map(_unquoted, _BETWEEN_SPACES.findall(heading.replace("|", ","))))
            names = spaced if all(name in self.variables for name in spaced) else names
        for name in names or [""]:
            if name not in self.variables:
                raise InputError(f"There is no variable {name!r}. There are {listing(self.variables, 50)}.")
        if len(set(names[1:])) < len(names[1:]):
            raise InputError(f"{names[0]!r} has the same parent twice.")
        return [self.variables[name] for name in names]

    def interpret(self, block: BifBlock) -> None:
        self.at = block.start
        node, *parents = self.family(block.heading)
        if node.table is not None:
            raise InputError(f"The variable {node.name!r} has a second probability block.")
        self.starts[node.name] = block.start
        sizes, states = [len(parent.states) for parent in parents], len(node.states)
        check_size(node.name, sizes, states)
        self.cells += math.prod(sizes) * states
        if self.cells > MAX_CELLS:
            raise InputError(f"With {node.name!r} the tables pass the limit of {MAX_CELLS:,} cells in all.")
        table = self.table(block, node, parents)
        self.variables[node.name] = replace(node, table=table, parents=[parent.name for parent in parents])

    def table(self, block: BifBlock, node: Discrete, parents: list[Discrete]) -> np.ndarray:
        sizes, states = [len(parent.states) for parent in parents], len(node.states)
        table = np.empty((*sizes, states))
        source = np.full(sizes, -1)  # where each row was given
        default = None
        for entry in block.entries:
            self.at, form = entry.start(), (entry[1] or "row").lower()
            if form == "default":
                if default:
                    raise InputError(f"{node.name!r} has a second default row.")
                default = _numbers(entry[3], states, node.name), entry.start()
                continue
            if form == "table":  # the child's state changes slowest, and the last parent's fastest
                row, numbers = tuple[int, ...](), _numbers(entry[3], table.size, node.name)
                numbers = np.moveaxis(numbers.reshape(states, *sizes), 0, -1)
            else:
                row, numbers = _row(entry[2], node, parents), _numbers(entry[3], states, node.name)
            if (source[row] >= 0).any():
                raise InputError(f"The table of {node.name!r} already has this row.")
            table[row], source[row] = numbers, entry.start()
        if default:
            table[source < 0], source[source < 0] = default
        elif (source < 0).any():
            self.at = block.start
            raise InputError(f"The table of {node.name!r} has no row{_first(source < 0, parents)[1]}.")
        if (improper := improper_rows(table)).any():
            row, given = _first(improper, parents)
            self.at = int(source[row])
            fault = (
                "must not be negative"
                if (table[row] < 0).any()
                else f"sum to {sum(table[row].tolist()):.6g}, not to 1"
            )
            raise InputError(f"The probabilities of {node.name!r}{given} {fault}.")
        return table

    def restored(self, node: Discrete) -> Discrete:
        parents = [self.originals[parent].name for parent in node.parents]
        return replace(self.originals[node.name], table=node.table, parents=parents)


def _first(rows: np.ndarray, parents: list[Discrete]) -> tuple[tuple, str]:
    row = np.unravel_index(rows.argmax(), rows.shape)
    return row, f" for {condition(parents, row)}" if parents else ""


def _row(text: str, node: Discrete, parents: list[Discrete]) -> tuple[int, ...]:
    labels = _words(text, len(parents))
    if len(labels) != len(parents):
        raise InputError(
            f"{node.name!r} has {len(parents)} parents, but this row names {len(labels)} states."
        )
    return tuple(map(Discrete.position, parents, labels))


def _numbers(text: str, count: int, name: str) -> np.ndarray:
    words = text.replace(",", " ").split()
    try:
        numbers = list(map(float, words))
    except ValueError:
        raise InputError(
            f"Expected probabilities and then ';', but found {' '.join(words)[:60]!r}."
        ) from None
    if len(numbers) != count:
        raise InputError(f"{name!r} needs {count:,} probabilities here, not {len(numbers):,}.")
    return np.array(numbers)


def _original(note: str, node: Discrete) -> Discrete:
    try:
        name, *states = json.loads(unquote(note))
    except (ValueError, TypeError, RecursionError):
        name, states = None, []
    if not isinstance(name, str) or not is_respelling(node, name, states):
        raise InputError(f"The comment '{ORIGINALS.strip()}' no longer fits {node.name!r}. Delete it.")
    return Discrete(name, states, None)


def parse_bif(text: str) -> Network:
    reader = Reader(text)
    try:
        return reader.read()
    except InputError as error:
        raise InputError(f"line {reader.line()}: {error}") from None
