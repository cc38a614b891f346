import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.spatial.distance import cdist, pdist

from dgm.data.table import Column
from dgm.results.cuts import Cut
from dgm.results.pictures.labels import shortened
from dgm.results.pictures.layout.arrangement import Layout, arrange
from dgm.results.pictures.page_data import page_data


def texts_of(result, path, **options):
    result.export(path, **options)
    return ElementTree.parse(path).findall(".//{*}text")


def plotted(result, **options):
    return result.plot(ax=Figure().add_subplot(), **options)


def links(source, target):
    return pd.DataFrame({"source": source, "target": target, "strength": 0.5})


def test_figures(result, tmp_path):
    texts = {text.text for text in texts_of(result, tmp_path / "graph.svg")}
    assert {name for name in result.names if len(name) < 20 and "\n" not in name} <= texts
    result.export(tmp_path / "graph.png")
    result.export(tmp_path / "graph.pdf")
    assert imread(tmp_path / "graph.png").std() > 0 and (tmp_path / "graph.pdf").read_bytes()[:4] == b"%PDF"


def test_a_line_per_edge_a_head_per_arrow_and_dashes_where_it_is_open(arrows):
    ax = plotted(arrows)
    lines, heads, nodes = ax.collections
    assert (len(lines.get_segments()), len(heads.get_paths()), len(nodes.get_paths())) == (3, 2, 5)
    assert sum(dashes is not None for _, dashes in lines.get_linestyle()) == 1
    assert heads.zorder > max(text.zorder for text in ax.texts)


def test_opacity_shows_the_link_and_the_head_its_direction(posterior):
    lines, heads, _ = plotted(posterior).collections
    assert sorted(lines.get_colors()[:, 3]) == [0.65, 0.95]
    assert (heads.get_facecolors() == 1).all(axis=1).tolist() == [True, False]


def test_weak_edges_look_weak_whatever_their_units(make_result):
    figures = {"weight": [500, 0.01], "standardised": np.array([0.03, 0.8])}
    lines = plotted(make_result(list("abc"), [(0, 1), (1, 2)], **figures), labels=False).collections[0]
    weak, strong = lines.get_linewidths() * lines.get_colors()[:, 3]
    assert strong > 10 * weak and lines.get_segments()[0].tolist() != lines.get_segments()[1].tolist()


def test_the_edge_of_an_unordered_category_has_no_sign(make_result):
    result = make_result(list("abc"), [(0, 1), (1, 2)], weight=[0.2, 0.5])
    result.columns = (*result.columns[:2], Column("c", "nominal", tuple("xyz")))
    assert [text.get_text() for text in plotted(result).artists[0].get_texts()][:2] == ["positive", "no sign"]
    assert result.nodes["expected_influence"].tolist() == [0.2, 0.2, 0]


def test_your_own_modules_colour_the_nodes_and_fill_the_legend(arrows):
    ax = plotted(arrows, modules={"$x^$": ["a", "d"], "_y": ["b", "c"]})
    a, b, c, d, e = map(tuple, ax.collections[-1].get_facecolors())
    assert a == d != b == c != e
    assert [text.get_text() for text in ax.artists[-1].get_texts()] == ["$x^$", "_y", "no module"]


def test_groups_get_a_panel_each_on_one_layout(two_groups, tmp_path):
    two_groups.settings["options"] = {"groups": "site"}
    texts = [text.text for text in texts_of(two_groups, tmp_path / "graph.svg")]
    assert {"site = 007", "a, b", "Differences", "stronger in a, b"} < set(texts) and texts.count("u") == 3
    views = [{"group": "007"}, {"group": "a, b"}, {"differences": True}]
    assert (
        len({tuple(text.get_position() for text in plotted(two_groups, **view).texts) for view in views}) == 1
    )


def test_tiers_are_layers(arrows):
    arrows.estimate.tiers = np.array([1, 0, 0, -1, 1])
    y = {text.get_text(): text.get_position()[1] for text in plotted(arrows).texts}
    assert y["b"] == y["c"] == y["Tier 1"] > y["a"] == y["e"] > y["d"] == y["No tier"]


def test_a_large_figure_says_what_it_leaves_out(make_result, tmp_path):
    result = make_result([f"v{j}" for j in range(200)], [(j // 3, j) for j in range(1, 150)], weight=0.1)
    assert "Not drawn: 50 variables" in [text.text for text in texts_of(result, tmp_path / "graph.svg")]
    assert {text.get_text() for text in plotted(result, around="v5").texts} == {
        "v1",
        "v5",
        "v15",
        "v16",
        "v17",
    }


@pytest.mark.parametrize("p", [3, 40, 400])
def test_a_layout_keeps_nodes_apart_and_modules_together(p):
    source = np.arange(1, p)
    module = np.arange(p + 3) * 4 // (p + 3)
    tree = links(source, np.maximum(source - 1 - source % 3, 0))
    points = arrange(tree, module).points
    assert pdist(points).min() > 0.3
    nearest = (cdist(points, points) + 1e9 * np.eye(len(points))).argmin(axis=1)
    assert p < 40 or (module[nearest] == module).mean() > 0.85


def test_discs_hold_their_variables_and_do_not_overlap():
    rng = np.random.default_rng(0)
    module = np.minimum(rng.geometric(0.15, 600), 30) - 2
    edges = links(rng.integers(300, size=900), rng.integers(300, 600, 900))
    first = arrange(edges, module)
    for layout in (first, arrange(edges.head(100), module, like=first)):
        discs = layout.discs
        assert discs is first.discs
        assert (np.hypot(*(layout.points - discs.centre[discs.of]).T) < discs.radius[discs.of]).all()
    gaps = cdist(discs.centre, discs.centre) - discs.radius - discs.radius[:, None]
    assert gaps[~np.eye(len(gaps), dtype=bool)].min() > 0


def test_an_edge_bends_round_a_node_in_its_way():
    bends = Layout(np.array([[0, 0], [2, 0.1], [4, 0]])).bends(np.array([0, 0]), np.array([1, 2]))
    assert bends[0] == 0 and bends[1] < 0


@given(
    st.lists(st.text("ab", min_size=1, max_size=8), min_size=2, unique=True),
    st.integers(0, 40),
    st.integers(0, 40),
)
def test_long_names_can_be_told_apart_wherever_they_differ(middles, before, after):
    short = shortened(["x" * before + middle + "y" * after for middle in middles])
    assert len(set(short)) == len(middles) and max(map(len, short)) <= 26


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=15)
@given(st.integers(0, 10_000))
def test_any_graph_can_be_drawn(make_result, seed):
    rng = np.random.default_rng(seed)
    p, directed = rng.choice([1, 2, 3, 12, 103]), rng.random() < 0.5
    pairs = np.unique(np.sort(rng.integers(p, size=(rng.choice([0, 1, p, 8 * p]), 2))), axis=0)
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    figures = {"weight": rng.choice(rng.choice([np.nan, 0, -0.2, 50], 2), len(pairs))}
    figures |= {"probability": rng.random(len(pairs))} if rng.random() < 0.5 else {}
    names = [f"v{j}" for j in range(p)]
    result = make_result(names, pairs, "pc" if directed else "lasso", directed=directed, **figures)
    result.estimate.tiers = rng.integers(-1, 3, p) if rng.random() < 0.3 else None
    modules = dict(zip(names, rng.integers(rng.choice([1, 3, 200]), size=p), strict=False))
    modules = modules if rng.random() < 0.4 else None
    ax = plotted(result, modules=modules)
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()
    data = json.loads(json.dumps(page_data(result, Cut(), modules), allow_nan=False))
    assert sum(data["views"][0]["edges"]["selected"]) == len(result.edges())
    for frame in (frame for each in data["arrangements"] for frame in each["frames"]):
        assert len(set(zip(frame["x"], frame["y"], strict=True))) == p
