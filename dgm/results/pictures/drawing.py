"""One graph on matplotlib axes: discs or layers, edges, nodes and their names."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Circle, Polygon

from dgm.kernels.pairs import edge_keys
from dgm.results.pictures import style
from dgm.results.pictures.labels import largest_em, pills, text_widths
from dgm.results.pictures.layout.arrangement import SMALL_GRAPH, Layout
from dgm.results.pictures.layout.discs import Discs

_SMALLEST_TYPE, _LARGEST_TYPE = 5.5, 9  # points
_ANGLES = (np.arange(48) + 0.5) * np.pi / 24
_ROUND = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_SIDES = np.sign(_ROUND) * (1, 0)  # moves a circle's halves apart
_ALONG = np.array([[0.15], [0.3], [0.5], [0.7], [0.85]])
_NAMED = 25  # variables of a large graph
_TITLED = 50  # discs. The titles of smaller ones would cover them
# From back to front. An arrow whose head was hidden would read as an open edge.
_BANDS, _DISCS, _EDGES, _NODES, _TEXTS, _HEADS = range(6)


class Drawing:
    """Sizes are in printer's points, and `unit` of them make one unit of the layout."""

    def __init__(
        self, ax: Axes, layout: Layout, texts: np.ndarray, degree: np.ndarray, named: bool | None
    ) -> None:
        self.ax, self.layout, self.texts, self.degree, self.named = ax, layout, texts, degree, named
        self.points, self.widths = layout.points @ (1, 1j), text_widths(texts)
        self.unit = self._frame()
        self.line_width = float(np.clip(self.unit / 16, 0.75, 2.3))
        self.type_size = min(largest_em(layout.points, self.widths) * self.unit, _LARGEST_TYPE)
        self.names_inside = named is not False and self.type_size >= _SMALLEST_TYPE
        if self.names_inside:
            half_width, half_height = pills(self.widths)
            self.radius = np.full(len(texts), half_height * self.type_size)
            self.straight = (half_width - half_height) * self.type_size  # half of a node's straight side
        else:
            size = 0.9 + 0.7 * np.sqrt(degree / max(degree.max(), 8))
            self.radius, self.straight = min(0.19 * self.unit, 5.5) * size, np.zeros(len(texts))
        self.obstacles = [(15, self.points)]  # what text should not cover, and the cost of each point
        self.taken = np.empty((0, 3))  # the x, y and half width of each text so far

    def _frame(self) -> float:
        corners, discs = self.layout.points, self.layout.discs
        if discs:
            corners = np.vstack([discs.centre + side * discs.radius[:, None] for side in (-1, 1)])
        low, high = corners.min(axis=0) - (0.8, 0.6), corners.max(axis=0) + np.array((0.8, 0.6))
        self.ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
        self.ax.set_axis_off()
        self.ax.apply_aspect()
        return self.ax.bbox.width / (high[0] - low[0]) * 72 / self.ax.figure.dpi

    def _text(self, x: float, y: float, text: str, **look: Any) -> None:
        look = {"ha": "center", "va": "center_baseline", "color": style.INK} | look
        self.ax.text(x, y, text, parse_math=False, usetex=False, zorder=_TEXTS, **look)

    def discs(self, discs: Discs, titles: list[str], colours: np.ndarray, dashed: np.ndarray) -> None:
        tints = 1 - 0.16 * (1 - to_rgba_array(colours.tolist()))
        circles = [Circle(centre, radius) for centre, radius in zip(discs.centre, discs.radius, strict=True)]
        dashes = ["--" if each else "-" for each in dashed]
        look = {"facecolors": tints, "edgecolors": colours, "linestyles": dashes, "linewidths": 0.7}
        self.ax.add_collection(PatchCollection(circles, zorder=_DISCS, **look))
        widths = text_widths(titles)
        for disc in np.sort(np.argsort(-discs.radius, kind="stable")[:_TITLED]):
            (x, y), radius, title, width = discs.centre[disc], discs.radius[disc], titles[disc], widths[disc]
            self._text(x, y + radius + 4.5 / self.unit, title, size=7, weight="bold")
            self.taken = np.vstack([self.taken, (x * self.unit, (y + radius) * self.unit + 4.5, 4 * width)])

    def bands(self, discs: Discs, edges: pd.DataFrame) -> None:
        """One line between two discs, as wide as their edges are many."""
        ends = np.sort(discs.of[edges[["source", "target"]].to_numpy()], axis=1)
        pairs, count = np.unique(ends, axis=0, return_counts=True)
        share = count / count.max()
        colours = to_rgba_array(style.BAND, 0.03 + 0.45 * share**1.5)
        lines = LineCollection(
            list(discs.centre[pairs]), colors=colours, linewidths=0.3 + 7 * share, zorder=_BANDS
        )
        self.ax.add_collection(lines)

    def layers(self, tiers: np.ndarray) -> None:
        left = self.ax.get_xlim()[0]
        for tier in np.unique(tiers):
            y = self.points.imag[tiers == tier]
            self.ax.axhspan(y.min() - 0.5, y.max() + 0.5, color="#f1f3f6", linewidth=0, zorder=_BANDS)
            title = f"Tier {tier + 1}" if tier >= 0 else "No tier"
            self._text(left - 4 / self.unit, y.mean(), title, size=7, ha="right", color=style.QUIET)

    def _rim(self, node: np.ndarray, way: np.ndarray) -> np.ndarray:
        """How far it is from each node's centre to its outline, in the direction `way`."""
        radius, straight, x, y = self.radius[node], self.straight[node], np.abs(way.real), np.abs(way.imag)
        round_end = straight * x + np.sqrt(np.maximum(radius**2 - (straight * y) ** 2, 0))
        return np.where(radius * x < straight * y, radius / y.clip(1e-9), round_end) / self.unit

    def edges(self, edges: pd.DataFrame, open_dashed: bool) -> None:
        """A line for each pair, the best on top, and a head for each arc."""
        source, target = edges["source"].to_numpy(), edges["target"].to_numpy()
        start, end, arrow = self.points[source], self.points[target], edges["directed"].to_numpy()
        bend = np.sign(target - source) * self.layout.bends(*np.sort([source, target], axis=0))
        if len(edges) > style.MOST_CURVED * len(self.points):
            bend *= edges["width"].to_numpy() > style.WIDEST / 2
        control = (start + end) / 2 + 2j * bend * (end - start)
        width = self.line_width * edges["width"].to_numpy()
        way = np.exp(1j * np.angle(end - control))
        tip = end - way * self._rim(target, way) * arrow
        head = way * (np.clip(self.unit / 7, 1.5, 4) + 1.6 * width) / self.unit * arrow
        along = np.linspace(0, 1, 13 if bend.any() else 2)[:, None]
        lines = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * (tip - head)
        colours = _rgba(edges["colour"].to_numpy())
        colours[:, 3] = edges["opacity"]
        once = np.flatnonzero(~pd.Index(edge_keys(source, target)).duplicated())
        once = once[np.argsort((width * colours[:, 3])[once], kind="stable")]
        dashes = [(0, (2.5, 1.5)) if dashed else "-" for dashed in ~arrow[once]] if open_dashed else "-"
        look = {"colors": colours[once], "linewidths": width[once], "linestyles": dashes}
        self.ax.add_collection(LineCollection(_coordinates(lines.T[once]), zorder=_EDGES, **look))
        corners = (tip[:, None] - head[:, None] * np.array([0, 1 + 0.42j, 1 - 0.42j]))[arrow]
        hollow = edges["direction"].to_numpy()[:, None] < style.SURE_DIRECTION
        look = {
            "facecolors": np.where(hollow, 1, colours)[arrow],
            "edgecolors": colours[arrow],
            "linewidths": 0.6,
        }
        self.ax.add_collection(PolyCollection(_coordinates(corners), zorder=_HEADS, **look))
        self.obstacles += [(20, corners.mean(axis=1)), (1, (start + _ALONG * (end - start)).ravel())]

    def nodes(self, colours: np.ndarray) -> None:
        outline = {"edgecolors": style.INK, "linewidths": np.minimum(self.radius / 9, 0.5), "zorder": _NODES}
        if not self.names_inside:
            self.ax.scatter(
                self.points.real, self.points.imag, (2 * self.radius) ** 2, _rgba(colours), **outline
            )
            if self.named is not False:
                self._names_beside()
            return
        shapes = []
        for (x, y), radius, straight, text in zip(
            self.layout.points, self.radius / self.unit, self.straight / self.unit, self.texts, strict=True
        ):
            shapes.append(Polygon(radius * _ROUND + straight * _SIDES + (x, y)))
            self._text(x, y, text, size=self.type_size)
        self.ax.add_collection(PatchCollection(shapes, facecolors=colours.tolist(), **outline))

    def _names_beside(self) -> None:
        """Best connected first, each where it is clear of other text and covers the fewest marks."""
        few = len(self.points) <= SMALL_GRAPH
        order, size = np.argsort(-self.degree, kind="stable"), 7 if few and self.unit > 35 else _SMALLEST_TYPE
        if not (few or self.named):
            order = order[self.degree[order] > 0]
            order = order if len(order) <= SMALL_GRAPH else _best_of_each(order, self.layout.discs)[:_NAMED]
        marks = np.concatenate([points for _, points in self.obstacles]) * self.unit
        cost = np.concatenate([np.full(len(points), each) for each, points in self.obstacles])
        for node in order:
            half, up = size * self.widths[node] / 2 + 1, self.radius[node] + 0.7 * size
            beside = half + self.radius[node] + 1
            steps = [(0, up), (0, -up), (beside, 0), (-beside, 0), *product((half, -half), (up, -up))]
            spots = self.points[node] * self.unit + np.array(steps) @ (1, 1j)
            x, y = spots.real[:, None], spots.imag[:, None]
            clashes = (
                (abs(x - self.taken[:, 0]) < half + self.taken[:, 2])
                & (abs(y - self.taken[:, 1]) < 1.15 * size)
            ).any(axis=1)
            covered = ((abs(x - marks.real) < half + 3) & (abs(y - marks.imag) < size / 2 + 3)) @ cost
            best = np.lexsort((covered, clashes))[0]
            if few or self.named or not clashes[best]:
                self.taken = np.vstack([self.taken, (x[best, 0], y[best, 0], half)])
                box = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0, "alpha": 0.75}
                self._text(
                    x[best, 0] / self.unit, y[best, 0] / self.unit, self.texts[node], size=size, bbox=box
                )


def _rgba(colours: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(colours)
    return to_rgba_array(distinct.tolist())[codes]


def _coordinates(shapes: np.ndarray) -> list[np.ndarray]:
    return list(np.stack([shapes.real, shapes.imag], axis=-1))


def _best_of_each(order: np.ndarray, discs: Discs | None) -> np.ndarray:
    """The first of each disc, then the second of each, and so on."""
    if discs is None:
        return order
    return order[np.argsort(pd.Series(order).groupby(discs.of[order]).cumcount().to_numpy(), kind="stable")]
