"""The report: one HTML file that holds its data, its styles and Bokeh, and may load nothing else."""

import json
import shlex
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
from bokeh.embed import json_item
from bokeh.resources import Resources

from dgm.options import flag
from dgm.results import cuts, privacy, summary
from dgm.results.pictures import scene as look
from dgm.results.pictures.charts import diagnostics, network_plot
from dgm.results.storage import plain

if TYPE_CHECKING:
    from dgm.results.result import Result

_TABLE_ROWS = 25
_LONGEST_SETTING = 400


def _columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Columns as lists, with None for NaN, which JSON lacks."""
    return {
        str(name): [cell if cell == cell else None for cell in cells.tolist()]
        for name, cells in table.items()
    }


def _spelled(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}" if value == value else ""
    text = value if isinstance(value, str) else json.dumps(value, default=plain, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SETTING else text[:_LONGEST_SETTING] + "…"


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= _flattened(value)
        elif value is not None and value not in ([], ()):
            flat[name] = value
    return flat


def command(settings: dict[str, Any]) -> str:
    """The command that repeats the run."""
    words = ["dgm", "fit", settings.get("data") or "DATA", "--out", "RUN"]
    given = {"method": settings["method"], "seed": settings.get("seed", 0)} | settings.get("options", {})
    for name, value in given.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None and item is not False:
                words += [flag(name)] if item is True else [flag(name), item]
    return shlex.join(map(str, words))


def _candidates(result: "Result", cut: dict[str, Any]) -> pd.DataFrame:
    """All that the slider can reach, with the edges of the cut marked as selected."""
    edges = cuts.ranked(cuts.candidates(result.estimate, cut.get("rule")), result.names, best_first=True)
    if any(value is not None for name, value in cut.items() if name != "rule"):
        edges["selected"] = edges.index < len(result.cut(**cut))  # such a cut takes the first edges
    return edges


def report(result: "Result", cut: dict[str, Any]) -> str:
    candidates = _candidates(result, cut)
    scene = look.build_scene(result, candidates)
    charts = list(diagnostics(result, candidates))
    selected = candidates[candidates["selected"]]
    drawn = scene.edges[[*cuts.EDGE_COLUMNS, "selected", "colour", "strength", "opacity"]]
    data = {
        "nodes": _columns(scene.nodes.round(3)),
        "edges": _columns(drawn.round({"strength": 2, "opacity": 2})),
        "hasProbabilities": result.estimate.has_probabilities,
        "calibrated": cuts.is_calibrated(result.estimate),
        "partial": len(scene.nodes) < result.p,
        "colours": {"node": look.NODE, "loose": look.LOOSE_NODE},
        "network": json_item(network_plot()),
        "charts": [json_item(chart.plot) for chart in charts],
    }
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"spelled": _spelled, "thousands": "{:,}".format}
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # unsorted: Bokeh reads keys in order
    return pages.get_template("report.html").render(
        result=result,
        source=PurePath(result.settings.get("data") or "").name,
        selected=len(selected),
        false_edges=(1 - selected["probability"]).sum(),
        has={name: bool(scene.edges[name].notna().any()) for name in ("probability", "weight", "lower")},
        caption=scene.caption,
        look=look,
        cautions=summary.cautions(result),
        notes=summary.notes(result),
        charts=charts,
        reading=privacy.shared_notes(result.reading, result.columns),
        tables=privacy.shared_tables(result.tables) | {"nodes": result.nodes},
        table_rows=_TABLE_ROWS,
        command=command(privacy.shared_settings(result.settings)),
        settings=_flattened(privacy.shared_settings(result.settings)),
        data=data,
        bokeh=Resources(mode="inline", components=["bokeh"], log_level="warn").js_raw,
    )
