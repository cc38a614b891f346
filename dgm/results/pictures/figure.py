"""The graph as a matplotlib figure."""

from itertools import product
from typing import IO, TYPE_CHECKING, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dgm.results.pictures import scene as look
from dgm.results.pictures.scene import Scene, build_scene

if TYPE_CHECKING:
    from dgm.results.result import Result

_ALL_LABELS_UP_TO, _ONLY_HUBS_ABOVE = 40, 150  # nodes
_HUB_LABELS = 30
_SMALL_TYPE = 6  # points; smaller only to keep labels apart
_NODES, _LABELS, _HEADS = 2.5, 3, 4  # from back to front: a hidden head would make an arrow read as an edge


def _frame(ax: Axes, points: np.ndarray) -> float:
    """Fit the axes to the points. Gives the printer's points per unit of the layout."""
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.4 + 0.02 * (high - low).max()
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    return ax.bbox.width / (high[0] - low[0] + 2 * margin) * 72 / ax.figure.dpi


def _edges(ax: Axes, scene: Scene, points: np.ndarray, radius: np.ndarray, unit: float) -> np.ndarray:
    """Draw them, and give the places of the arrows' heads."""
    edges = scene.edges[::-1]  # the best on top
    start, end = points[edges["source"]], points[edges["target"]]
    along = (end - start) / np.hypot(*(end - start).T).clip(1e-9)[:, None]
    widths = np.clip(unit / 28, 0.7, 2.2) * (0.3 + edges["strength"].to_numpy())
    colours = to_rgba_array(edges["colour"].tolist(), edges["opacity"].to_numpy())
    arrow = edges["directed"].to_numpy()
    head = along * ((np.clip(unit / 12, 2, 4) + 1.8 * widths) / unit * arrow)[:, None]
    tip = end - along * (radius[edges["target"]] / unit * arrow)[:, None]
    base, wing = tip - head, 0.42 * head[:, ::-1] * (1, -1)
    ax.add_collection(LineCollection(list(np.stack([start, base], 1)), colors=colours, linewidths=widths))
    heads = np.stack([tip, base + wing, base - wing], 1)[arrow]
    ax.add_collection(PolyCollection(list(heads), facecolors=colours[arrow], linewidths=0, zorder=_HEADS))
    return heads.mean(axis=1)


def _places(nodes: pd.DataFrame, marks: np.ndarray, size: float, unit: float) -> pd.DataFrame:
    """In order, each label's centre: if possible `clear` of the others, and then over the fewest `marks`."""
    taken, places = np.empty((0, 3)), []
    for node in nodes.itertuples():
        half_width, up = 0.34 * size * len(node.label), node.side * (node.radius + 0.7 * size)
        beside = half_width + node.radius + 0.3 * size
        steps = [(0, up), (0, -up), (beside, 0), (-beside, 0), *product((half_width, -half_width), (up, -up))]
        spots = np.array([node.x, node.y]) * unit + steps
        clashes = (abs(spots[:, None] - taken[:, :2]) < (half_width, size) + taken[:, 2:] * (1, 0)).all(
            axis=2
        )
        covered = (abs(spots[:, None] - marks * unit) < (half_width + 2, size / 2 + 2)).all(axis=2)
        best = np.lexsort((covered.sum(axis=1), clashes.any(axis=1)))[0]
        places.append((*spots[best] / unit, not clashes[best].any(), covered[best].any()))
        if not clashes[best].any():
            taken = np.vstack([taken, (*spots[best], half_width)])
    return pd.DataFrame(places, nodes.index, ["x", "y", "clear", "covers"]).astype({"clear": bool})


def _labels(ax: Axes, nodes: pd.DataFrame, marks: np.ndarray, unit: float, labels: bool | None) -> None:
    """Best connected first, in the largest type that leaves room for all."""
    nodes = nodes.sort_values("degree", ascending=False, kind="stable")
    everyone = labels or len(nodes) <= _ALL_LABELS_UP_TO
    if not everyone and len(nodes) > _ONLY_HUBS_ABOVE:
        nodes = nodes[nodes["degree"] > nodes["degree"].iloc[_HUB_LABELS]]
    for size in np.arange(np.clip(unit // 5, 5, 10), 4, -1):
        places = _places(nodes, marks, size, unit)
        if places["clear"].all() and (size <= _SMALL_TYPE or not places["covers"].any()):
            break
    for node in places.join(nodes[["label", "degree"]])[places["clear"] | everyone].itertuples():
        ax.text(
            node.x,
            node.y,
            node.label,
            size=size,
            color=look.INK if node.degree else look.UNSIGNED,
            ha="center",
            va="center",
            parse_math=False,
            usetex=False,
            bbox={"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0, "alpha": 0.7},
            zorder=_LABELS,
        )


def _legend(ax: Axes, scene: Scene) -> None:
    signs = {look.POSITIVE: "positive", look.NEGATIVE: "negative"}
    used = set(scene.edges["colour"])
    keys = [Line2D([], [], color=c, linewidth=2, label=sign) for c, sign in signs.items() if c in used]
    if keys:
        ax.legend(
            handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, fontsize=8
        )
    ax.set_title(scene.caption or ("" if len(scene.edges) else "No edges"), size=8, color=look.UNSIGNED)


def draw(result: "Result", ax: Axes, labels: bool | None, cut: dict[str, Any]) -> Axes:
    scene = build_scene(result, result.cut(**cut).assign(selected=True))
    points, degree = scene.nodes[["x", "y"]].to_numpy(), scene.nodes["degree"].to_numpy()
    unit = _frame(ax, points)
    radius = np.clip(unit / 10, 1.4, 6) * (0.7 + 0.9 * np.sqrt(degree / max(degree.max(), 8)))
    heads = _edges(ax, scene, points, radius, unit) if len(scene.edges) else np.empty((0, 2))
    colours = np.where(degree > 0, look.NODE, look.LOOSE_NODE)
    ax.scatter(
        scene.nodes["x"],
        scene.nodes["y"],
        s=(2 * radius) ** 2,
        c=colours,
        edgecolors="white",
        linewidths=radius / 5,
        zorder=_NODES,
    )
    if labels is not False:
        _labels(ax, scene.nodes.assign(radius=radius), np.vstack([points, heads]), unit, labels)
    _legend(ax, scene)
    return ax


def canvas(result: "Result") -> dict[str, Any]:
    """Arguments for a new figure: a column of a paper for a small graph, up to a page for a large one."""
    width = float(np.clip(2.5 + 0.75 * np.sqrt(result.p), 4, 10))
    return {"figsize": (width, 0.78 * width)}


def new_axes(figure: Figure) -> Axes:
    return figure.add_axes((0.02, 0.08, 0.96, 0.85))


def write_figure(result: "Result", file: IO[bytes], format: str, cut: dict[str, Any]) -> None:
    figure = Figure(**canvas(result))
    draw(result, new_axes(figure), None, cut)
    # Text stays text, which journals and drawing programs want.
    with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(file, format=format, dpi=300, bbox_inches="tight")
