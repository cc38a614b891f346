"""Markdown for the sections. A figure that is NaN, because it was not measured, shows as a dash."""

from collections.abc import Iterable, Mapping
from math import isnan

from workflows.benchmark.bench import Run

MISSING = "-"


def table(rows: Iterable[Mapping[str, object]]) -> str:
    """The keys head the columns. Floats get three decimals."""
    rows = list(rows)
    heads = list(dict.fromkeys(head for row in rows for head in row))
    lines = [heads, ["---"] * len(heads), *([_cell(row.get(head, "")) for head in heads] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else "Nothing could be measured."


def _cell(value: object) -> str:
    if isinstance(value, float):
        return MISSING if isnan(value) else f"{value:.3f}"
    return str(value).replace("|", r"\|")


def figure(value: float) -> str:
    """Three significant digits, or all of a larger number's."""
    return MISSING if isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds(run: Run) -> str:
    return f"> {figure(run.cpu)} (stopped)" if run.problem == "stopped" else run.problem or figure(run.cpu)


def megabytes(run: Run) -> str:
    return figure(run.memory / 1e6)


def speedup(ours: Run, peer: Run) -> float:
    """The peer's CPU time over ours; a lower bound if the peer was stopped."""
    return float("nan") if ours.problem else peer.cpu / ours.cpu


def times(ratio: float) -> str:
    return MISSING if isnan(ratio) else f"{figure(ratio)}x"


def compared(case: str, ours: Run, peers: Mapping[str, Run], **measures: str) -> list[dict[str, object]]:
    """Rows for dgm and its peers on one case. `measures` maps a score to its heading."""

    def row(tool: str, run: Run) -> dict[str, object]:
        scores = {heading: run[measure] for measure, heading in (measures or {"f1": "F1"}).items()}
        return {"Case": case, "Tool": tool, **scores, "CPU s": seconds(run), "Peak MB": megabytes(run)}

    def ratio(run: Run) -> str:
        return ("> " if run.problem == "stopped" else "") + times(speedup(ours, run))

    return [
        row("**dgm**", ours),
        *(row(name, run) | {"CPU over dgm's": ratio(run)} for name, run in peers.items()),
    ]


def target(
    what: str, measured: float, *, at_least: float | None = None, at_most: float | None = None
) -> dict:
    """A row of a table of targets. Give one of the two bounds."""
    bound, met = (
        (f"at least {at_least:,g}", measured >= at_least)
        if at_least is not None
        else (f"at most {at_most:,g}", measured <= at_most)
    )
    verdict = "not measured" if isnan(measured) else "met" if met else "**missed**"
    return {"Measure": what, "Target": bound, "Measured": figure(measured), "Verdict": verdict}
