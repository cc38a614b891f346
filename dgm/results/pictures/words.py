"""The report's words for a run: its title, its command, and plain names for what a method recorded."""

import json
import re
import shlex
from pathlib import PurePath
from typing import Any

from markupsafe import Markup, escape

from dgm.options import flag
from dgm.results.record import Record
from dgm.results.storage import plain

_LONGEST = 400
_PLAIN_NAMES = {
    "q": "prior probability of an edge",
    "u": "sparsity exponent of the prior",
    "slab": "prior scale of a coefficient",
    "coupling": "prior scale of a coupling",
    "fixed": "fixed by you",
    "edge_share": "estimated share of pairs with an edge",
    "calibrated": "probabilities are calibrated",
    "rhat": "largest R-hat",
    "mc_error": "largest Monte Carlo error",
    "l1_ratio": "share of the penalty that is L1",
    "ebic_gamma": "EBIC's gamma",
    "alpha": "significance level",
    "extendable": "a DAG has these arrows",
    "agreement": "share of arcs that the chains agree on",
    "bootstrap": "bootstrap resamples",
    "prior_rows": "weight of the prior, in rows",
}


def spelled(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}" if value == value else ""
    if isinstance(value, list | tuple):
        value = ", ".join(map(spelled, value))
    text = value if isinstance(value, str) else json.dumps(value, default=plain, ensure_ascii=False)
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "…"


def facts(values: dict[str, Any]) -> dict[str, str]:
    """What is set, by a plain name."""
    given = {name: spelled(value) for name, value in values.items() if value is not None}
    return {_PLAIN_NAMES.get(name, name.replace("_", " ")): text for name, text in given.items() if text}


def with_code(sentence: str) -> Markup:
    """A message as HTML: what it has between backticks is set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def flags(options: dict[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None and item is not False:
                words += [flag(name)] if item is True else [flag(name), str(item)]
    return words


def command(settings: dict[str, Any]) -> str:
    """The command that repeats the run."""
    given = {"method": settings["method"], "seed": settings.get("seed", 0)} | settings.get("options", {})
    return shlex.join(["dgm", "fit", settings.get("data") or "DATA", "--out", "RUN", *flags(given)])


def title(result: Record) -> str:
    """The run's folder and its data, which between them tell runs apart."""
    parts = [result.folder and result.folder.resolve().name, PurePath(result.settings.get("data") or "").name]
    return " · ".join(part for part in parts if part) or f"A {result.method} graph"


def weight_meaning(result: Record) -> str:
    if result.directed:
        return (
            "A weight is the change in the target per unit of the source, with the other parents held fixed."
        )
    given = "the other variables and the hidden factors" if result.loadings.size else "the other variables"
    kinds = set(result.kinds.tolist())
    if result.estimate.precision is not None or not kinds & {"binary", "nominal"}:
        return f"A weight is the partial correlation of the two variables, given {given}."
    if kinds == {"binary"}:
        return f"A weight is the log odds ratio of the two variables, given {given}."
    categories = " For an unordered category it is a strength, with no sign." if "nominal" in kinds else ""
    return (
        f"Given {given}, a weight is the partial correlation of two continuous variables, the log odds ratio "
        "of two binary ones, or the shift in standard deviations that a binary one makes in a continuous one."
    ) + categories
