"""The page's tables. Each lies between two markers; the text around them is written by hand."""

import os
import platform
import re
from collections.abc import Iterable, Mapping
from math import isnan
from pathlib import Path

import psutil

from workflows.benchmark.bench import Run

Row = dict[str, object]
MISSING = "-"


def table(rows: Iterable[Mapping[str, object]]) -> str:
    """The keys head the columns."""
    rows = list(rows)
    heads = list(dict.fromkeys(head for row in rows for head in row))
    lines = [heads, ["---"] * len(heads), *([cell(row.get(head, "")) for head in heads] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else "Nothing could be measured."


def cell(value: object) -> str:
    """A float is a share or a score, and gets three decimals. NaN was not measured."""
    if isinstance(value, float):
        return MISSING if isnan(value) else f"{value:.3f}"
    return str(value)


def figure(value: float, digits: int = 2) -> str:
    """So many significant digits, or all of a larger number's."""
    if isnan(value):
        return MISSING
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def seconds(run: Run, clock: str = "cpu") -> str:
    return run.problem or figure(run[clock])


def pair(ours: str, theirs: str, lost: bool) -> str:
    """dgm's figure and the rival's, which is bold if it is the better."""
    return f"{ours} / **{theirs}**" if lost and ours != theirs else f"{ours} / {theirs}"


def scores(ours: Run, theirs: Run, measure: str) -> str:
    return pair(cell(ours[measure]), cell(theirs[measure]), theirs[measure] > ours[measure])


def times(ours: Run, theirs: Run) -> str:
    lost = not theirs.problem and (bool(ours.problem) or theirs["cpu"] < ours["cpu"])
    return pair(seconds(ours), seconds(theirs), lost)


def timing(ours: Run, theirs: Run) -> Row:
    return {"CPU s": times(ours, theirs), "Times less CPU": figure(theirs["cpu"] / ours["cpu"])}


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, {platform.system()}"
    )


def replace_section(page: Path, name: str, text: str) -> None:
    """A section that the page lacks goes at its end."""
    begin, end = f"<!-- begin {name} -->\n", f"<!-- end {name} -->\n"
    before, _, rest = (page.read_text("utf-8") if page.exists() else "").partition(begin)
    page.write_text(f"{before}{begin}{text}\n\n{end}{rest.partition(end)[2]}", "utf-8")
