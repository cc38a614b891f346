"""The report's Bokeh plots. The network's is an empty frame, which the page's script fills."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from bokeh.models import ColumnDataSource, HoverTool, Range1d, WheelZoomTool
from bokeh.plotting import figure

from dgm.results.pictures.scene import INK, NEGATIVE, POSITIVE, UNSIGNED

if TYPE_CHECKING:
    from dgm.results.result import Result

FONT = "system-ui, sans-serif"
_CONVERGENCE = {
    "rhat": ("Convergence: R-hat", "Near 1 where the chains agree."),
    "mc_error": ("Convergence: Monte Carlo error", "The seed's effect on a probability."),
}


class Chart(NamedTuple):
    title: str
    caption: str
    plot: Any


def _source(name: str, columns: str) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns.split()}, name=name)


def network_plot() -> Any:
    zoom = WheelZoomTool(modifiers="ctrl", visible=False)  # the wheel alone still scrolls the page
    plot: Any = figure(
        x_range=Range1d(start=0, end=1),
        y_range=Range1d(start=0, end=1),
        tools=["pan", zoom, "zoom_in", "zoom_out", "reset", "save"],
        active_scroll=zoom,
        sizing_mode="stretch_both",
        x_axis_type=None,
        y_axis_type=None,
        outline_line_color=None,
        min_border=0,
    )
    plot.toolbar.logo = None
    paint = {"color": "colour", "alpha": "opacity"}
    edges = _source("edges", "x0 y0 x1 y1 colour opacity width")
    plot.segment("x0", "y0", "x1", "y1", line_width="width", source=edges, **paint)
    heads = _source("heads", "x y size angle colour opacity")
    plot.scatter("x", "y", size="size", angle="angle", marker="triangle", line_width=0, source=heads, **paint)
    nodes = _source("nodes", "x y size colour opacity name degree")
    dots = plot.scatter("x", "y", size="size", line_color="white", source=nodes, **paint)
    plot.add_tools(
        HoverTool(renderers=[dots], tooltips=[("Variable", "@name"), ("Edges", "@degree")], visible=False)
    )
    plot.text(
        "x",
        "y",
        "text",
        y_offset="rise",
        source=_source("labels", "x y text rise font"),
        anchor="center",
        text_color=INK,
        text_font={"value": FONT},
        text_font_size={"field": "font"},
        background_fill_color="white",
        background_fill_alpha=0.75,
        border_radius=3,
        padding=(2, 0),
    )
    return plot


def _frame(x_label: str, y_label: str, **options: Any) -> Any:
    plot: Any = figure(height=190, sizing_mode="stretch_width", tools="", toolbar_location=None, **options)
    plot.xaxis.axis_label, plot.yaxis.axis_label = x_label, y_label
    plot.outline_line_color = plot.xgrid.grid_line_color = None
    plot.axis.minor_tick_line_color = plot.axis.major_tick_line_color = plot.axis.axis_line_color = None
    plot.axis.axis_label_text_font_style = "normal"
    plot.axis.axis_label_text_font = plot.axis.major_label_text_font = FONT
    plot.axis.axis_label_text_color = plot.axis.major_label_text_color = UNSIGNED
    return plot


def _histogram(
    values: pd.Series, x_label: str, y_label: str, limits: tuple[float, float] | None = None
) -> Any:
    finite = values.to_numpy(float)[np.isfinite(values.to_numpy(float))]
    low, high = limits or (finite.min(), finite.max())
    counts, bounds = np.histogram(finite, 20, (low, max(high, low + 0.02 * max(abs(low), 0.1))))
    plot = _frame(x_label, y_label)
    plot.quad(left=bounds[:-1], right=bounds[1:], top=counts, bottom=0, color=POSITIVE, line_color="white")
    plot.xaxis.ticker.desired_num_ticks, plot.xaxis.formatter.power_limit_low = 4, -5
    plot.y_range.start, plot.yaxis.ticker.min_interval = 0, 1
    return plot


def _path(path: pd.DataFrame, chosen: Any) -> Any:
    plot = _frame("penalty", "criterion", x_axis_type="log")
    plot.line(path["penalty"].to_numpy(), path["criterion"].to_numpy(), color=POSITIVE, line_width=2)
    if isinstance(chosen, float):
        plot.vspan(x=[chosen], color=NEGATIVE, line_dash="dashed")
    return plot


def _measured(table: pd.DataFrame, column: str) -> bool:
    return column in table and bool(np.isfinite(table[column].to_numpy(float)).any())


def diagnostics(result: "Result", candidates: pd.DataFrame) -> Iterator[Chart]:
    """Whichever charts the method's figures allow."""
    if _measured(candidates, "probability"):
        plot = _histogram(candidates["probability"], "probability", "edges", (0, 1))
        yield Chart("Edge probabilities", "Few in the middle means a clear-cut graph.", plot)
    if _measured(selected := candidates[candidates["selected"]], "weight"):
        yield Chart("Weights", "Of the selected edges.", _histogram(selected["weight"], "weight", "edges"))
    for noun, table in (("variables", result.nodes), ("edges", candidates)):
        for column, (title, caption) in _CONVERGENCE.items():
            if _measured(table, column):
                yield Chart(title, caption, _histogram(table[column], title.split(": ")[1], noun))
    if _measured(path := result.tables.get("path", pd.DataFrame()), "criterion"):
        plot = _path(path, result.info.get("penalty"))
        yield Chart("Choice of the penalty", "The criterion along the path.", plot)
