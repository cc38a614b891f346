"""Write reference/api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import dgm
from dgm.data.options import ReadOptions
from dgm.options import specs
from dgm.prepare.options import PrepareOptions

INTRODUCTION = """# Python reference

Every public function and class, as `help()` shows it. Most analyses need only `dgm.fit`, and the `edges`,
`nodes` and `export` of its result: see the [tutorial](../tutorial.md). The examples assume `import dgm`.
The package is typed, so an editor completes options, and a type checker flags a misspelt one.

<!-- `python docs/make_api.py` writes this page from the docstrings. -->
"""
FIRST = ("fit", "Result", "load", "import_data", "submit", "simulate", "compare", "read_network", "Network")
OPTION_TOPICS = {"Options for reading the data": ReadOptions, "Options for the model": PrepareOptions}
WITH_MEMBERS = ("Result", "Network", "Graph")
HELPERS = {"build", "cut", "edge_list", "partition", "with_names", "ancestry", "discrete_parents", "scores"}
SHARED_OPTIONS = {
    "dgm.submit": "It takes all the other options of `dgm.fit`.",
    "dgm.import_data": "It takes those options of `dgm.fit` that say how to read the data.",
}


def public_names() -> dict[str, Any]:
    """Each object once, under its shortest name. The main jobs come first."""
    names = {getattr(dgm, name): f"dgm.{name}" for name in FIRST}
    for module in (dgm, dgm.networks, dgm.graphs, dgm.scores, dgm.independence):
        for name in module.__all__:
            if not inspect.ismodule(value := getattr(module, name)):
                names.setdefault(value, f"{module.__name__}.{name}")
    return {name: value for value, name in names.items()}


def _call(name: str, value: Any) -> str:
    if not callable(value) or (inspect.isclass(value) and not _is_built_by_users(value)):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self" and (inspect.isroutine(value) or _is_described(parameter.name, value))
    ]
    if len(parameters) > 10:
        return f"{name}({parameters[0]}, {parameters[1]}, ...)"
    return f"{name}{inspect.Signature(parameters)}".replace("<factory>", "{}")


def _is_built_by_users(kind: type) -> bool:
    return "Parameters\n" in (kind.__doc__ or "")


def _is_described(parameter: str, kind: type) -> bool:
    """A class's other fields are filled in by a fit."""
    return bool(re.search(rf"^(\w+, )*{parameter}(, \w+)* :", inspect.getdoc(kind) or "", re.MULTILINE))


def _topic(option: str) -> str:
    topics = (topic for topic, options in OPTION_TOPICS.items() if option in specs(options))
    return next(topics, "Options of particular methods")


def _section(title: str, body: str, by_topic: bool) -> str:
    if title == "Examples":
        return f"```pycon\n{body}\n```"
    items = defaultdict(list)
    for term, text in re.findall(r"^(\S.*)((?:\n .*)*)", body, re.MULTILINE):
        name, _, kind = term.partition(" : ")
        words = [f"`{name}`", f"({kind})" if kind else "", "-" if text else "", *text.split()]
        item = textwrap.fill(
            " ".join(filter(None, words)),
            120,
            initial_indent="- ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
        items[_topic(name) if by_topic else title].append(item)
    return "\n\n".join("\n".join([f"**{heading}**\n", *lines]) for heading, lines in items.items())


def _entry(level: str, name: str, value: Any) -> Iterator[str]:
    summary, *parts = re.split(r"\n+(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "")
    yield f"{level} `{_call(name, value)}`"
    yield summary
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        are_options = title == "Other Parameters"
        if are_options and name in SHARED_OPTIONS:
            yield SHARED_OPTIONS[name]
        else:
            yield _section(title, body.strip(), by_topic=are_options and value is dgm.fit)


def _contents() -> str:
    rows = ["| Name | What it is for |", "|---|---|"]
    for name, value in public_names().items():
        anchor = re.sub(r"[^\w -]", "", _call(name, value).lower()).replace(" ", "-")
        rows.append(f"| [`{name}`](#{anchor}) | {(inspect.getdoc(value) or '').splitlines()[0]} |")
    return "\n".join(rows)


def page() -> str:
    blocks = [INTRODUCTION.strip(), _contents()]
    for name, value in public_names().items():
        blocks += _entry("##", name, value)
        members = inspect.getmembers(value) if value.__name__ in WITH_MEMBERS else []
        for member, item in members:
            is_shown = inspect.isroutine(item) or isinstance(item, property)
            if is_shown and item.__doc__ and not member.startswith("_") and member not in HELPERS:
                shown = property(doc=item.__doc__) if isinstance(item, cached_property) else item
                blocks += _entry("###", f"{value.__name__}.{member}", shown)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    (Path(__file__).parent / "reference" / "api.md").write_text(page(), "utf-8")
