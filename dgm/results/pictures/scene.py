"""What to draw: the whole graph or its strongest part, with positions and the look of each edge."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dgm.results.pictures.layout import layout

if TYPE_CHECKING:
    from dgm.results.result import Result

MOST_NODES = 1_500
MOST_EDGES = 8_000
POSITIVE, NEGATIVE, UNSIGNED = "#2a72b5", "#d9622b", "#66727f"  # safe for colour-blind readers
NODE, LOOSE_NODE, INK = "#2f3e4e", "#c3cad2", "#1b2530"
_LABEL_LENGTH = 28


@dataclass(frozen=True)
class Scene:
    nodes: pd.DataFrame  # name, label, x, y, the side for the label, and the degree in the whole graph
    edges: pd.DataFrame  # between rows of `nodes`, with a colour, a strength up to 1, and an opacity
    caption: str  # empty unless something is left out


def _label(name: str) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in name)
    return text if len(text) <= _LABEL_LENGTH else text[: _LABEL_LENGTH - 1] + "…"


def _strongest(edges: pd.DataFrame, degree: np.ndarray) -> np.ndarray:
    """The hubs and the best edges' ends, then their neighbours. The best edges alone would be loose pairs."""
    if len(degree) <= MOST_NODES:
        return np.arange(len(degree))
    ends, selected = edges[["source", "target"]].to_numpy(), edges["selected"].to_numpy()
    by_degree = np.argsort(-degree, kind="stable")
    nodes = np.concatenate([by_degree[: MOST_NODES // 50], ends[: MOST_NODES // 30].ravel()])
    for _ in range(2):
        nodes = pd.unique(np.concatenate([nodes, ends[selected & np.isin(ends, nodes).any(axis=1)].ravel()]))
    return np.sort(pd.unique(np.concatenate([nodes, ends.ravel(), by_degree]))[:MOST_NODES])


def _free_side(x: np.ndarray, y: np.ndarray, edges: pd.DataFrame) -> np.ndarray:
    """1 where there is more room between a node's edges above it than below it, else -1."""
    ends = edges[["source", "target"]].to_numpy()
    here, there = ends.ravel(), ends[:, ::-1].ravel()
    slope = np.sin(np.arctan2(y[there] - y[here], x[there] - x[here]))
    slope[1::2] *= np.where(edges["directed"], 1.6, 1)  # a label would hide an arrow's head
    up, down = np.zeros((2, len(x)))
    np.maximum.at(up, here, slope)
    np.maximum.at(down, here, -slope)
    return np.where(up <= down + 0.05, 1, -1)


def build_scene(result: "Result", edges: pd.DataFrame) -> Scene:
    """`edges` come from `result.cut`. Those marked `selected` go first, and decide the positions."""
    selected = edges[edges["selected"]]
    edges, degree = pd.concat([selected, edges[~edges["selected"]]]), result.degrees(selected)
    nodes = _strongest(edges, degree)
    edges = edges[edges["source"].isin(nodes) & edges["target"].isin(nodes)].head(MOST_EDGES)
    edges = edges.assign(**{end: np.searchsorted(nodes, edges[end]) for end in ("source", "target")})
    drawn = edges[edges["selected"]]
    x, y = layout(len(nodes), drawn["source"].to_numpy(), drawn["target"].to_numpy()).T

    size = edges.get("standardised", edges["weight"]).abs()  # units must not decide the widths
    strong = (size[edges["selected"]] if len(drawn) else size).quantile(0.95)
    edges = edges.assign(
        colour=np.select([edges["weight"] > 0, edges["weight"] < 0], [POSITIVE, NEGATIVE], UNSIGNED),
        strength=(size / strong).clip(upper=1).fillna(0.5),
        opacity=0.12 + 0.78 * edges["probability"].fillna(1),
    )
    caption = ""
    if len(nodes) < result.p or len(drawn) < len(selected):
        caption = (
            f"The strongest part: {len(drawn):,} of {len(selected):,} edges, "
            f"and {len(nodes):,} of {result.p:,} variables."
        )
    names, degree = result.names[nodes], degree[nodes]
    table = pd.DataFrame({"name": names, "label": map(_label, names), "x": x, "y": y, "degree": degree})
    return Scene(table.assign(side=_free_side(x, y, drawn)), edges.reset_index(drop=True), caption)
