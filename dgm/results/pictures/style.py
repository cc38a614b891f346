"""How edges and modules look, in figures and in the report alike."""

import numpy as np
import pandas as pd

from dgm.model.estimate import WEIGHT_IN
from dgm.results.links import effect_sizes
from dgm.results.pictures.layout.discs import LOOSE, SMALL

POSITIVE, NEGATIVE, UNSIGNED = "#2166ac", "#d6452b", "#55626f"  # safe for colour-blind readers
INK, QUIET, LOOSE_NODE, OTHER_MODULE, BAND = "#1b2530", "#5d6976", "#e3e7eb", "#b4bcc5", "#7d8996"
GROUP_COLOURS = ("#7b3294", "#0f8a5f", "#d98e04", "#c2185b", "#00838f", "#6d4c41")
# Light enough to carry dark text. The first seven follow Okabe and Ito's colours for colour-blind readers.
MODULE_COLOURS = (
    *("#6cb8e8", "#f2b13d", "#4cc2a0", "#dd97bd", "#efe46a", "#f0875a", "#8f9fe8", "#a9d06a", "#c4a484"),
    *("#b68ad8", "#7fdde0", "#ee7785", "#6fa876", "#f7c9a8", "#5e9bb0", "#c9b93f", "#d6c4f2", "#c98585"),
    *("#bfe6c3", "#b5d3f5"),
)
WIDEST = 1.6  # an edge's relative width
SURE_DIRECTION = 0.9  # an arrow's head is filled from this probability, given the link
MOST_DRAWN = 20_000  # edges
MOST_CURVED = 4  # edges per node: among more, only the wide ones curve round the nodes in their way
MOST_CROSSING = 200  # edges between discs: more are drawn as bands
CROSSING_OPACITY = 0.35  # of those that are drawn, so that the modules stand out


def module_colours(count: int) -> list[str]:
    """One for each module, and then one for the variables in none."""
    return [*MODULE_COLOURS[:count], *[OTHER_MODULE] * (count - len(MODULE_COLOURS)), LOOSE_NODE]


def group_colours(count: int) -> np.ndarray:
    return np.resize(GROUP_COLOURS, count)


def strong_effect(tables: list[pd.DataFrame]) -> float:
    """The effect that gets the widest line: about the largest of those selected."""
    sizes = np.abs(np.concatenate([effect_sizes(edges)[edges["selected"]] for edges in tables]))
    sizes = sizes[sizes > 0]
    return float(np.quantile(sizes, 0.99)) if len(sizes) else 1.0


def certainties(edges: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The probability of a link in either direction and, given one, that it points as the edge does."""
    probability = edges["probability"].to_numpy()
    with np.errstate(invalid="ignore", divide="ignore"):
        if "adjacency" in edges:  # a posterior over DAGs
            return edges["adjacency"].to_numpy(), np.minimum(probability / edges["adjacency"].to_numpy(), 1)
        if "forward" in edges:  # bootstrap shares
            return probability, np.minimum(edges["forward"].to_numpy() / probability, 1)
    return probability, np.full(len(edges), np.nan)


def _colours(edges: pd.DataFrame, sign: np.ndarray) -> np.ndarray:
    """By sign or, for a difference, by the group in which the edge is strongest."""
    by_group = edges.loc[:, edges.columns.str.startswith(WEIGHT_IN)].fillna(0).abs().to_numpy()
    if by_group.shape[1]:
        return group_colours(by_group.shape[1])[by_group.argmax(axis=1)]
    return np.select([sign > 0, sign < 0], [POSITIVE, NEGATIVE], UNSIGNED)


def styled(
    edges: pd.DataFrame, sign: np.ndarray, strong: float, density: float, directed: bool
) -> pd.DataFrame:
    """Add each edge's `strength`, `colour`, relative `width`, `opacity`, `link` and `direction`.

    Weak edges are thin and pale, and the more so the higher the `density` of edges per variable. In a
    `directed` graph, paleness is kept for doubt about the link.
    """
    strength = np.nan_to_num(np.minimum(np.abs(effect_sizes(edges)) / strong, 1), nan=0.45)
    emphasis = strength ** np.clip(density / 3.5, 0.7, 1.4)
    link, direction = certainties(edges)
    opacity = 0.15 + 0.8 * np.nan_to_num(link, nan=1)
    if not directed:
        opacity *= np.minimum(0.05 + 1.6 * emphasis, 1)
    return edges.assign(
        strength=strength,
        colour=_colours(edges, sign),
        width=np.maximum(0.2 + (WIDEST - 0.2) * emphasis, 0.4 if directed else 0).round(1),
        opacity=np.maximum((opacity * 20).round(), 1) / 20,
        link=link,
        direction=direction,
    )


def edge_meanings(groups: list[str]) -> list[tuple[str, str]]:
    """What each colour of an edge means: its sign or, for the differences between `groups`, which leads."""
    word = "stronger" if len(groups) == 2 else "strongest"
    leads = [
        (str(colour), f"{word} in {name}")
        for colour, name in zip(group_colours(len(groups)), groups, strict=True)
    ]
    return leads or [(POSITIVE, "positive"), (NEGATIVE, "negative"), (UNSIGNED, "no sign")]


def disc_title(titles: list[str], module: int) -> str:
    return {SMALL: "small modules", LOOSE: "no module"}.get(module) or titles[module]
