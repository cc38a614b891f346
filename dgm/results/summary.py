"""A few lines that say what a fit found."""

import html

import numpy as np
import pandas as pd

from dgm.errors import listing
from dgm.results.nodes.centrality import HUB_SHARE, SURE_HUB
from dgm.results.record import INDEFINITE, Record
from dgm.results.sheets import formulas
from dgm.spelling import spelled

NO_HUB = "No variable stands out as a hub."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(result: Record) -> str:
    edges = counted(int(result.estimate.edges["selected"].sum()), "edge")
    return f"{result.method}: {edges} among {counted(result.p, 'variable')}, from {counted(result.n, 'row')}."


def _hubs(central: pd.DataFrame) -> str:
    """Name a hub only as surely as the data allow."""
    if central["hub_probability"].isna().all():
        best = central.nlargest(3, "degree").query("degree > 1")
        named = ", ".join(
            f"{name!r} ({degree})" for name, degree in zip(best["name"], best["degree"], strict=True)
        )
        return (
            f"Most connected: {named}. This run gives no uncertainty for that ranking." if named else NO_HUB
        )
    sure = central[central["hub_probability"] >= SURE_HUB].sort_values(
        "strength", ascending=False, kind="stable"
    )
    among = f"among the {HUB_SHARE:.0%} most strongly connected with probability {SURE_HUB} or more"
    return f"Hubs, {among}: {listing(sure['name'], 3)}." if len(sure) else NO_HUB


def findings(result: Record) -> list[str]:
    edges = result.estimate.edges[result.estimate.edges["selected"]]
    if edges.empty:
        return ["No edge was selected."]
    lines = []
    if result.estimate.is_calibrated:
        false = (1 - edges["probability"]).sum()
        errors = "false or reversed arcs" if result.directed else "false edges"
        lines.append(f"Expected {errors}: {false:,.1f} ({false / len(edges):.1%}).")
    elif resamples := result.estimate.resamples:
        lines.append(f"Probabilities are shares of {resamples:,} bootstrap resamples.")
    if result.directed and (reversible := int((~edges["directed"]).sum())):
        lines.append(f"The data leave the direction of {counted(reversible, 'edge')} open.")
    if result.settings.get("options", {}).get("targets"):  # the other variables' edges were not looked for
        return lines
    central = result.centrality()
    isolated = f" Without an edge: {count:,}." if (count := int((central["degree"] == 0).sum())) else ""
    return [*lines, _hubs(central) + isolated]


def structure(result: Record) -> list[str]:
    lines, modules, estimate = [], result.partition(), result.estimate
    if len(modules.titles) > 1:
        sizes = np.bincount(modules.number + 1)[1:]
        span = f"{sizes[-1]:,}" if sizes[0] == sizes[-1] else f"{sizes[-1]:,} to {sizes[0]:,}"
        held = f" Hidden factors account for {count:,} of them." if (count := modules.by_factor.sum()) else ""
        lines.append(f"Modules (groups of related variables): {len(sizes):,}, of {span} variables.{held}")
    if estimate.differences is not None:
        counts = ", ".join(f"{name!r} {edges['selected'].sum():,}" for name, edges in estimate.groups.items())
        lines.append(
            f"Edges by group: {counts}. Pairs that differ: {estimate.differences['selected'].sum():,}."
        )
    return lines


def notes(result: Record) -> list[str]:
    lines = list(result.estimate.notes)
    # Dense matrices come from methods that are definite by construction, or that report their rank.
    if hasattr(result.estimate.precision, "tocsr") and not result.positive_definite:
        lines.append(INDEFINITE)
    return lines


def cautions(result: Record) -> list[str]:
    lines = list(result.estimate.warnings)
    if risky := formulas(result.names):
        lines.append(
            f"A spreadsheet would read {listing(risky, 3)} in edges.csv as a formula. "
            "Open edges.xlsx instead, where every name is text."
        )
    return lines


def summary(result: Record) -> str:
    warned = [f"Warning: {line}" for line in cautions(result)]
    return spelled(
        "\n".join([headline(result), *findings(result), *structure(result), *notes(result), *warned])
    )


def notebook_html(result: Record, rows: int = 10) -> str:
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
