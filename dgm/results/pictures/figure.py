"""Figures for papers: a graph with its legend, or panels for the groups of rows and their differences."""

from functools import cached_property
from typing import IO, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from dgm.results.cuts import LIMITS, Cut
from dgm.results.nodes.grouping import Grouping
from dgm.results.pictures import style
from dgm.results.pictures.drawing import Drawing
from dgm.results.pictures.labels import one_line, shortened
from dgm.results.pictures.layout.arrangement import SMALL_GRAPH, arrange
from dgm.results.pictures.layout.discs import Discs
from dgm.results.pictures.scene import Scene
from dgm.results.record import Record
from dgm.results.summary import counted

_DPI = 300


def _line(text: str, colour: str, width: float = 1.6, **look: Any) -> Line2D:
    return Line2D([], [], label=text, color=colour, linewidth=width, **look)


def _mark(text: str, colour: str, marker: str = "o") -> Line2D:
    outline: dict[str, Any] = {"markeredgecolor": style.INK, "markeredgewidth": 0.5}
    return Line2D([], [], label=text, linestyle="", marker=marker, markerfacecolor=colour, **outline)


def _legend(ax: Axes, keys: list[Line2D], **place: Any) -> None:
    legend = Legend(ax, keys, [str(key.get_label()) for key in keys], frameon=False, fontsize=7, **place)
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)
    ax.add_artist(legend).set_clip_on(False)


class _Panels:
    """The variables and the layout that all the panels of a figure share."""

    def __init__(self, result: Record, cut: Cut, modules: Grouping | None) -> None:
        self.result, self.scene = result, Scene.of(result, cut, modules)
        self.links = self.scene.links()
        self.drawn = np.flatnonzero(self._worth_drawing(cut))
        self.module, tiers = self.scene.modules.number[self.drawn], result.estimate.tiers
        self.layout = arrange(
            self._renumbered(self.links), self.module, None if tiers is None else tiers[self.drawn]
        )

    def _worth_drawing(self, cut: Cut) -> np.ndarray:
        """Of many variables, those with an edge or a module; or just the few that a narrow cut joins."""
        joined = np.isin(np.arange(self.result.p), self.links[["source", "target"]])
        if not joined.any() or (self.result.p <= SMALL_GRAPH and not cut.around):
            return np.ones(self.result.p, bool)
        if cut.around or (cut.given.keys() & LIMITS and joined.sum() <= SMALL_GRAPH):
            return joined
        return joined | (self.scene.modules.number >= 0)

    def _renumbered(self, edges: pd.DataFrame) -> pd.DataFrame:
        return edges.assign(**{end: np.searchsorted(self.drawn, edges[end]) for end in ("source", "target")})

    @cached_property
    def size(self) -> tuple[float, float]:
        """Of one panel, in inches: a column of a paper for a small graph, up to a page for a large one."""
        width, height = np.ptp(self.layout.points, axis=0) + 1.6
        longest = max(map(len, self.scene.texts[self.drawn]))
        scale = min(0.5 + 0.03 * min(longest, 12), 7.5 / width, 7.5 / height)
        return max(width * scale, 2), height * scale

    def draw(self, ax: Axes, view: Cut, labels: bool | None) -> list[Line2D]:
        """Gives the keys to the edges."""
        edges, discs = self._renumbered(self.scene.edges(view)), self.layout.discs
        degree = np.bincount(edges[["source", "target"]].to_numpy().ravel(), minlength=len(self.drawn))
        drawing = Drawing(ax, self.layout, self.scene.texts[self.drawn], degree, labels)
        keys = self._edge_keys(edges, view, drawing.line_width)
        if self.layout.tiers is not None:
            drawing.layers(self.layout.tiers)
        if discs:
            keys += self._draw_discs(drawing, discs)
            crossing = discs.of[edges["source"]] != discs.of[edges["target"]]
            if (count := crossing.sum()) > style.MOST_CROSSING:
                drawing.bands(discs, edges[crossing])
                keys.append(_line(f"{count:,} edges between modules, as bands", style.BAND, 4, alpha=0.4))
                edges = edges[~crossing]
            elif not view.differences:
                edges.loc[crossing, "opacity"] *= style.CROSSING_OPACITY
        if len(edges) > style.MOST_DRAWN:
            keys.append(_line(f"{len(edges) - style.MOST_DRAWN:,} weaker edges are not drawn", "none"))
        if len(edges):
            drawing.edges(edges.head(style.MOST_DRAWN), open_dashed=self.result.directed)
        drawing.nodes(self.scene.colours[self.module])
        return keys

    def _draw_discs(self, drawing: Drawing, discs: Discs) -> list[Line2D]:
        modules, own = self.scene.modules, np.maximum(discs.module, -1)
        by_factor = np.r_[modules.by_factor, False][own]
        titles = shortened([style.disc_title(modules.titles, module) for module in discs.module])
        drawing.discs(discs, titles, self.scene.colours[own], by_factor)
        return (
            [_line("module of a hidden factor", style.QUIET, 0.8, linestyle="--")] if by_factor.any() else []
        )

    def _edge_keys(self, edges: pd.DataFrame, view: Cut, line_width: float) -> list[Line2D]:
        meanings, keys = self.scene.meanings(view), []
        if edges["weight"].notna().any():
            used = set(edges["colour"])
            keys += [_line(one_line(text), colour) for colour, text in meanings if colour in used]
            keys.append(_line(self.scene.widest(view), style.UNSIGNED, style.WIDEST * line_width))
        if self.result.directed and not edges["directed"].all():
            keys.append(_line("direction open", style.UNSIGNED, 1, linestyle=(0, (2.5, 1.5))))
        if (edges["directed"] & (edges["direction"] < style.SURE_DIRECTION)).any():
            keys.append(_mark(f"direction {style.SURE_DIRECTION:.0%} sure or more", style.INK, ">"))
            keys.append(_mark("less sure", "white", ">"))
        return keys if len(edges) else [_line("No differences" if view.differences else "No edges", "none")]

    def explain_edges(self, ax: Axes, keys: list[Line2D]) -> None:
        columns = 3 if len(keys) > 4 or self.size[0] < 6 else 4
        _legend(ax, keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)

    def explain_nodes(self, ax: Axes) -> None:
        titles, colours = shortened(self.scene.modules.titles), self.scene.colours
        if self.layout.discs:
            leaders, sizes = self.scene.leaders(self.links), np.bincount(self.scene.modules.number + 1)[1:]
            titles = [
                f"{t} ({n:,}): {', '.join(each)}" for t, n, each in zip(titles, sizes, leaders, strict=True)
            ]
        present = np.unique(self.module)
        listed = present[(present >= 0) & (present < len(style.MODULE_COLOURS))]
        keys = [_mark(titles[module], colours[module]) for module in listed]
        if others := int((present >= len(style.MODULE_COLOURS)).sum()):
            keys.append(_mark(counted(others, "other module"), style.OTHER_MODULE))
        if keys and present[0] < 0:
            keys.append(_mark("no module", colours[-1]))
        if absent := self.result.p - len(self.drawn):
            keys.append(_mark(f"Not drawn: {counted(absent, 'variable')}\nwith no edge here", "none", ""))
        if len(keys) > 1 or absent:
            _legend(ax, keys, loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0.1)


def _draw_one(panels: _Panels, ax: Axes, cut: Cut, labels: bool | None) -> Axes:
    panels.explain_edges(ax, panels.draw(ax, cut, labels))
    panels.explain_nodes(ax)
    return ax


def plot(result: Record, cut: Cut, modules: Grouping | None, ax: Axes | None, labels: bool | None) -> Axes:
    panels = _Panels(result, cut, modules)
    if ax is None:
        from matplotlib import pyplot

        legends = np.array([2.8 if panels.layout.discs else 1.4, 0.6])  # inches to the right and below
        figure = pyplot.figure(figsize=tuple(legends + panels.size))
        width, height = panels.size / figure.get_size_inches()
        ax = figure.add_axes((0, 1 - height, width, height))
    return _draw_one(panels, ax, cut, labels)


def write_figure(result: Record, file: IO[bytes], format: str, cut: Cut, modules: Grouping | None) -> None:
    panels = _Panels(result, cut, modules)
    (whole, *parts), (width, height) = panels.scene.views, panels.size
    if not parts or cut != whole or cut.rule:
        figure = Figure((width, height), _DPI)
        _draw_one(panels, figure.add_axes((0, 0, 1, 1)), cut, None)
    else:
        across = 2 if len(parts) == 4 else min(len(parts), 3)
        down = -(-len(parts) // across)
        width, height = np.array([width, height]) * min(1, 5 / width)
        figure = Figure((across * width, down * (height + 0.8)), _DPI)
        margins = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.04, "hspace": 0.8 / height}
        grid = figure.add_gridspec(down, across, **margins)
        for place, view in enumerate(parts):
            ax = figure.add_subplot(grid[place])
            ax.set_title(one_line(panels.scene.views[view]), size=10, weight="bold", parse_math=False, pad=10)
            panels.explain_edges(ax, panels.draw(ax, view, None))
        panels.explain_nodes(figure.axes[across - 1])
    # Text stays text, which journals and drawing programs want.
    with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        # Asking `savefig` for a tight box would lay the whole figure out once more.
        box = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer()).padded(0.1)
        options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if format == "png" else {}
        figure.savefig(file, format=format, dpi=_DPI, bbox_inches=box, **options)
