"""Write reference/api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import dgm

INTRODUCTION = """# The Python interface

Every public name, as `help()` shows it. The examples assume `import dgm`. The package is typed, so an editor
completes options and a type checker flags a misspelt one. `python docs/make_api.py` writes this page.
"""
WITH_MEMBERS = ("Result", "Network", "Graph")
HELPERS = {"build", "cut", "edge_list", "partition", "with_names", "ancestry", "discrete_parents", "scores"}
SHARED_OPTIONS = {
    "dgm.submit": "It takes all the other options of `dgm.fit`.",
    "dgm.import_data": "It takes those options of `dgm.fit` that say how to read the data.",
}


def public_names() -> dict[str, Any]:
    """Each object once, under its shortest name. The main jobs come first."""
    names = {getattr(dgm, name): f"dgm.{name}" for name in ("fit", "load", "Result", "submit", "import_data")}
    for module in (dgm, dgm.networks, dgm.graphs, dgm.scores, dgm.independence):
        for name in module.__all__:
            if not inspect.ismodule(value := getattr(module, name)):
                names.setdefault(value, f"{module.__name__}.{name}")
    return {name: value for value, name in names.items()}


def _call(name: str, value: Any) -> str:
    if not inspect.isroutine(value):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    if len(parameters) > 10:
        return f"{name}({parameters[0]}, {parameters[1]}, ...)"
    return f"{name}{inspect.Signature(parameters)}"


def _section(title: str, body: str) -> str:
    if title == "Examples":
        return f"```pycon\n{body}\n```"
    items = []
    for term, text in re.findall(r"^(\S.*)((?:\n .*)*)", body, re.MULTILINE):
        name, _, kind = term.partition(" : ")
        words = [f"`{name}`", f"({kind})" if kind else "", "-" if text else "", *text.split()]
        items.append(
            textwrap.fill(" ".join(filter(None, words)), 110, initial_indent="- ", subsequent_indent="  ")
        )
    return "\n".join([f"**{title}**\n", *items])


def _entry(level: str, name: str, value: Any) -> Iterator[str]:
    summary, *parts = re.split(r"\n+(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "")
    yield f"{level} `{_call(name, value)}`"
    yield summary
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        is_shared = title == "Other Parameters" and name in SHARED_OPTIONS
        yield SHARED_OPTIONS[name] if is_shared else _section(title, body.strip())


def page() -> str:
    blocks = [INTRODUCTION.strip()]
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
