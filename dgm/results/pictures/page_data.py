"""What the report's script is given: every variable, every candidate edge, and layouts for several cuts."""

import shlex
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dgm.model.estimate import WEIGHT_IN
from dgm.results.cuts import LIMITS, Cut, candidates, ranked, variables_around
from dgm.results.links import effect_sizes, one_per_link
from dgm.results.nodes.centrality import HUB_SHARE, SURE_HUB
from dgm.results.nodes.grouping import Grouping
from dgm.results.pictures import style, words
from dgm.results.pictures.labels import largest_em, pills, shortened, text_widths
from dgm.results.pictures.layout.arrangement import Layout, arrange
from dgm.results.pictures.scene import Scene
from dgm.results.record import Record

MOST_HELD = 250_000  # edges of each list
_FOLLOWS_UP_TO = 5_000  # variables: the layout of more does not follow the cut
_OTHER_CUTS = (0.2, 0.5, 2.5)  # get layouts of their own, as multiples of the first cut's edges
_DIAGNOSTICS = ["settled", "rhat", "mc_error"]


def _cells(values: Any) -> list[Any]:
    """With None for NaN and infinity, which JSON lacks."""
    values = np.asarray(values)
    if values.dtype.kind == "f":
        values = np.where(np.isfinite(values), values, np.array(None))
    return values.tolist()


def _columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Those that have any value."""
    return {str(name): _cells(cells) for name, cells in table.items() if cells.notna().any() or table.empty}


def _view(scene: Scene, view: Cut, edges: pd.DataFrame) -> dict[str, Any]:
    result, held = scene.result, edges.head(MOST_HELD)
    look, looks = (
        pd.MultiIndex.from_frame(held[["colour", "width", "opacity"]]).factorize() if len(held) else ([], [])
    )
    figures = ["probability", *(held.columns[held.columns.str.startswith(WEIGHT_IN)])]
    figures += [] if view.differences else ["weight", "lower", "upper"]
    table = held[["source", "target", *figures]].assign(
        selected=held["selected"] * 1,
        directed=held["directed"] * 1,
        size=effect_sizes(held).round(6),
        look=look,
    )
    if held["direction"].notna().any():
        table = table.join(held[["link", "direction"]].round(4))
    central = pd.DataFrame()
    if not view.differences:
        central = result.centrality(group=view.group, rule=view.rule)
    return {
        "title": scene.views[view],
        "flags": shlex.join(
            words.flags({"rule": view.rule, "group": view.group, "differences": view.differences})
        ),
        "groups": list(result.estimate.groups) if view.differences else None,
        "candidates": len(edges),
        "selected": int(edges["selected"].sum()),
        "edges": _columns(table),
        "looks": list(looks),
        "meanings": scene.meanings(view),
        "widest": scene.widest(view),
        "central": _columns(
            central.filter(["strength_lower", "strength_upper", "predictability", "hub_probability"])
        ),
    }


def _frame(layout: Layout, links: pd.DataFrame, widths: np.ndarray) -> dict[str, Any]:
    low, high = np.sort(links[["source", "target"]].to_numpy(), axis=1).T
    bends = np.column_stack([low, high, layout.bends(low, high)])
    x, y = layout.points.round(2).T
    em = largest_em(layout.points, widths)
    return {"x": x.tolist(), "y": y.tolist(), "em": em, "bends": bends[bends[:, 2] != 0].tolist()}


def _arrangement(
    scene: Scene, ranking: pd.DataFrame, first: int, tiers: np.ndarray | None, widths: np.ndarray
) -> dict[str, Any]:
    """A layout for the `first` links of the ranking, and others like it for fewer and more."""
    module = scene.modules.number
    layout = arrange(ranking.head(first), module, tiers)
    frames = [_frame(layout, ranking.head(first), widths) | {"share": 1}]
    counts = {min(round(share * first), len(ranking)) for share in _OTHER_CUTS} - {0, first}
    for count in sorted(counts) if len(module) <= _FOLLOWS_UP_TO else ():
        links = ranking.head(count)
        frames.append(_frame(arrange(links, module, tiers, layout), links, widths) | {"share": count / first})
    arrangement: dict[str, Any] = {"title": "module" if tiers is None else "tier", "frames": frames}
    if tiers is not None:
        arrangement["tiers"] = tiers.tolist()
    if discs := layout.discs:
        titles = shortened([style.disc_title(scene.modules.titles, each) for each in discs.module])
        table = pd.DataFrame(discs.centre, columns=["x", "y"]).assign(radius=discs.radius).round(2)
        arrangement["discs"] = _columns(table.assign(module=discs.module, title=titles))
        arrangement["discOf"] = discs.of.tolist()
    return arrangement


def _charts(result: Record) -> dict[str, Any]:
    path = result.tables.get("path", pd.DataFrame()).filter(["penalty", "criterion"]).dropna()
    errors = result.estimate.edges.get("mc_error", pd.Series(dtype=float)).dropna()
    path_data = _columns(path) if path.shape[1] == 2 and len(path) > 1 else None
    return {"path": path_data, "penalty": result.info.get("penalty"), "errors": _cells(errors.round(4))}


def page_data(result: Record, cut: Cut, modules: Grouping | None) -> dict[str, Any]:
    estimate, scene = result.estimate, Scene.of(result, replace(cut, around=()), modules)
    lists = {
        view: scene.styled(ranked(candidates(estimate, view), result.names, best_first=True), view)
        for view in scene.views
    }
    links, widths = scene.links(), text_widths(scene.texts)
    ranking = one_per_link(pd.concat([links, next(iter(lists.values())).head(MOST_HELD)]))
    half_width, half_height = pills(widths)
    nodes = pd.DataFrame(
        {
            "name": result.names,
            "label": [column.label or None for column in result.columns],
            "text": scene.texts,
            "width": widths.round(2),
            "straight": (half_width - half_height).round(2),
            "module": scene.modules.number,
        }
    ).join(result.tables.get("nodes", pd.DataFrame()).filter(_DIAGNOSTICS).round(4))
    constants = {name: value for name, value in vars(style).items() if name.isupper()}
    limit = next(((name, value) for name, value in cut.given.items() if name in LIMITS), ("own", None))
    return {
        "run": shlex.quote(str(result.folder or "RUN")),
        "directed": result.directed,
        "hasProbabilities": estimate.has_probabilities,
        "posterior": estimate.is_posterior,
        "calibrated": estimate.is_calibrated,
        "ownModules": modules is not None,
        "weightMeaning": words.weight_meaning(result),
        "nodes": _columns(nodes),
        "modules": {
            "title": scene.modules.titles,
            "colour": scene.colours[:-1].tolist(),
            "byFactor": scene.modules.by_factor.tolist(),
            "leaders": scene.leaders(links),
        },
        "loadings": np.rint(100 * result.loadings.T).astype(int).tolist(),
        "factorVariances": (result.loadings**2).mean(axis=0).round(4).tolist(),
        "views": [_view(scene, view, edges) for view, edges in lists.items()],
        "arrangements": [
            _arrangement(scene, ranking, len(links), tiers, widths)
            for tiers in ([None] if estimate.tiers is None else [estimate.tiers, None])
        ],
        "opening": {
            "view": [(view.group, view.differences) for view in lists].index((cut.group, cut.differences)),
            "mode": limit[0],
            "limit": limit[1],
            "around": variables_around(cut, result.names),
        },
        "charts": _charts(result),
        "style": constants | {"HUB_SHARE": HUB_SHARE, "SURE_HUB": SURE_HUB, "HALF_HEIGHT": half_height},
    }
