"""A few lines that say what a fit found."""

import html
from typing import TYPE_CHECKING

import numpy as np

from dgm.errors import listing
from dgm.results.cuts import is_calibrated
from dgm.results.sheets import formulas

if TYPE_CHECKING:
    from dgm.results.result import Result

INDEFINITE = (
    "The precision matrix is not positive definite. The graph stands; "
    "`precision(refit=True)` or `dgm export --matrix refit` gives a matrix that is."
)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(result: "Result") -> str:
    edges = counted(int(result.estimate.edges["selected"].sum()), "edge")
    return f"{result.method}: {edges} among {counted(result.p, 'variable')}, from {counted(result.n, 'row')}."


def findings(result: "Result") -> list[str]:
    edges = result.estimate.edges[result.estimate.edges["selected"]]
    if edges.empty:
        return ["No edge was selected."]
    lines = []
    if is_calibrated(result.estimate):
        false = (1 - edges["probability"]).sum()
        errors = "false or reversed arcs" if result.directed else "false edges"
        lines.append(f"Expected {errors}: {false:,.1f} ({false / len(edges):.1%}).")
    elif resamples := result.info.get("bootstrap"):
        lines.append(f"Probabilities are shares of {resamples:,} bootstrap resamples.")
    if result.directed and (reversible := int((~edges["directed"]).sum())):
        lines.append(f"The data leave the direction of {counted(reversible, 'edge')} open.")
    degree = result.degrees(edges)
    hubs = [
        f"{str(result.names[j])!r} ({degree[j]})" for j in np.argsort(-degree, kind="stable")[:3] if degree[j]
    ]
    isolated = f" Without an edge: {count:,}." if (count := int((degree == 0).sum())) else ""
    return [*lines, f"Most connected: {', '.join(hubs)}.{isolated}"]


def notes(result: "Result") -> list[str]:
    lines = list(result.estimate.notes)
    # Dense matrices come from methods that are definite by construction, or that report their rank.
    if hasattr(result.estimate.precision, "tocsr") and not result.positive_definite:
        lines.append(INDEFINITE)
    return lines


def cautions(result: "Result") -> list[str]:
    lines = list(result.estimate.warnings)
    if risky := formulas(result.names):
        lines.append(
            f"A spreadsheet would read {listing(risky, 3)} in edges.csv as a formula. "
            "Open edges.xlsx instead, where every name is text."
        )
    return lines


def summary(result: "Result") -> str:
    warned = [f"Warning: {line}" for line in cautions(result)]
    return "\n".join([headline(result), *findings(result), *notes(result), *warned])


def notebook_html(result: "Result", rows: int = 10) -> str:
    first, *rest = map(html.escape, summary(result).split("\n"))
    edges = result.edges()
    shown = (
        edges.head(rows)
        .dropna(axis=1, how="all")
        .drop(columns=[] if result.directed else "directed", errors="ignore")
    )
    table = (
        shown.to_html(index=False, border=0, float_format="{:.3g}".format, na_rep="") if len(edges) else ""
    )
    more = f"<p>The first {rows} edges; <code>.edges()</code> has all.</p>" if len(edges) > rows else ""
    # The classes keep MathJax from typesetting what lies between two dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{first}</b><br>{"<br>".join(rest)}</p>'
        f"{table}{more}</div>"
    )
