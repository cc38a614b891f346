import csv
import json
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pygraphviz
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.io import mmread
from scipy.spatial.distance import pdist

import dgm
from dgm.results.pictures import scene
from dgm.results.pictures.layout import layout

SVG = "{http://www.w3.org/2000/svg}"


def pairs(edges):
    return set(zip(edges["source"], edges["target"], strict=True))


def exported(result, path, **options):
    result.export(path, **options)
    return path


def graphviz(path, format):
    """Graphviz itself, from PyGraphviz's wheel, reads the file and lays it out."""
    return pygraphviz.AGraph(str(path)).draw(format=format, prog="dot")


@pytest.mark.parametrize("name", ["graph.graphml", "graph.JSON"])
def test_networkx_reads_the_same_graph(result, tmp_path, name):
    path = exported(result, tmp_path / name)
    if name.endswith("graphml"):
        graph = nx.read_graphml(path)
    else:
        graph = nx.node_link_graph(json.loads(path.read_text()), edges="edges")
    assert list(graph) == list(result.names) and graph.is_directed() == result.directed
    assert graph.number_of_edges() == len(result.edges())
    for _, edge in result.edges().iterrows():
        assert graph.edges[edge.source, edge.target] == edge.drop(["source", "target"]).dropna().to_dict()


def test_graphviz_reads_the_same_graph(result, tmp_path):
    graph = json.loads(graphviz(exported(result, tmp_path / "graph.dot"), "json0"))
    names = [node["name"] for node in graph["objects"]]
    read = {(names[edge["tail"]], names[edge["head"]]): edge for edge in graph.get("edges", [])}
    assert names == list(result.names) and set(read) == pairs(result.edges())
    for edge in result.edges().itertuples():
        found = read[edge.source, edge.target]
        assert (graph["directed"] and found.get("dir") != "none") == edge.directed
        np.testing.assert_equal(float(found.get("value", "nan")), edge.weight)


def test_graphviz_draws_backslashes_and_entities_as_they_are(make_result, tmp_path):
    names = ["end\\", "end\\\\", 'x\\"; y [a="', "a\\N &amp; <b>"]
    path = exported(make_result(names, [(0, 1), (2, 3)]), tmp_path / "graph.gv")
    drawing = ElementTree.fromstring(graphviz(path, "svg"))
    assert sorted(text.text for text in drawing.iter(SVG + "text")) == sorted(names)


def test_scipy_reads_the_same_graph(result, tmp_path):
    path = exported(result, tmp_path / "graph.mtx")
    lines = [line.split(maxsplit=2) for line in path.read_text().splitlines()[2 : 2 + result.p]]
    names = [json.loads(line[2]) for line in lines]
    assert names == list(result.names)
    expected = pd.DataFrame(0.0, names, names)
    for edge in result.edges().fillna({"weight": 1}).itertuples():
        expected.loc[edge.source, edge.target] = edge.weight
        if not edge.directed:
            expected.loc[edge.target, edge.source] = edge.weight
    np.testing.assert_array_equal(mmread(path).toarray(), expected)


def test_other_matrices(hostile, tmp_path):
    for matrix, expected in {
        "precision": hostile.precision(),
        "refit": hostile.precision(refit=True),
        "partial-correlations": hostile.partial_correlations(),
    }.items():
        read = mmread(exported(hostile, tmp_path / "matrix.mtx", matrix=matrix))
        np.testing.assert_allclose(read.toarray(), expected.toarray(), rtol=1e-14)


def test_parquet_holds_the_same_table(result, tmp_path):
    read = pd.read_parquet(exported(result, tmp_path / "edges.parquet", top=5))
    pd.testing.assert_frame_equal(read, result.edges(top=5), check_dtype=False)


def test_names_stay_text_in_a_spreadsheet(hostile, tmp_path):
    hostile.save(tmp_path / "run")
    for path in (tmp_path / "run/edges.xlsx", exported(hostile, tmp_path / "edges.xlsx")):
        rows = list(openpyxl.load_workbook(path)["edges"].iter_rows(min_row=2, max_col=2))
        assert {cell.data_type for row in rows for cell in row} == {"s"}
        assert {(source.value, target.value) for source, target in rows} == pairs(hostile.edges())
    with exported(hostile, tmp_path / "edges.csv").open(encoding="utf-8", newline="") as file:
        assert [row["source"] for row in csv.DictReader(file)][2:5] == ["'=cmd()", 'a"b,c', "NA"]


@pytest.mark.parametrize("name", ["graph.graphml", "graph.xlsx", "graph.svg"])
def test_control_characters_do_not_break_xml(make_result, tmp_path, name):
    path = exported(make_result(["bell\x07", "b"], [(0, 1)]), tmp_path / name)
    if name.endswith("xlsx"):
        assert openpyxl.load_workbook(path)["edges"]["A2"].value == "bell\\x07"
    else:
        assert "bell" in "".join(ElementTree.parse(path).getroot().itertext())


def test_figures(result, tmp_path):
    drawing = ElementTree.parse(exported(result, tmp_path / "graph.svg"))
    texts = {text.text for text in drawing.iter(SVG + "text")}
    assert {name for name in result.names if len(name) < 20 and "\n" not in name} <= texts
    assert imread(exported(result, tmp_path / "graph.png")).std() > 0
    assert exported(result, tmp_path / "graph.pdf").read_bytes().startswith(b"%PDF")


def test_plot_draws_a_line_per_edge_and_a_head_per_arrow(arrows):
    lines, heads, dots = arrows.plot(ax=Figure().add_subplot(), labels=False).collections
    assert (len(lines.get_segments()), len(heads.get_paths()), len(dots.get_offsets())) == (3, 2, 5)


def test_widths_ignore_the_units(make_result):
    result = make_result(
        list("abc"), [(0, 1), (1, 2)], "pc", weight=[500, 0.01], standardised=np.array([0.2, 0.8])
    )
    first, second = scene.build_scene(result, result.cut()).edges["strength"]
    assert first < second


@pytest.mark.parametrize("p", [3, 40, 300])
def test_the_layout_keeps_nodes_apart_and_neighbours_near(p):
    source = np.arange(1, p - 1)
    points = layout(p + 3, source, source // 4)
    assert pdist(points).min() > 0.3
    assert np.hypot(*(points[source] - points[source // 4]).T).mean() < max(0.6 * pdist(points).mean(), 1.1)


def test_a_large_graph_shows_its_hub_and_its_best_edges(make_result, monkeypatch):
    monkeypatch.setattr(scene, "MOST_NODES", 50)
    couples, star = [(j, j + 1) for j in range(0, 80, 2)], [(80, j) for j in range(81, 90)]
    result = make_result([f"v{j}" for j in range(100)], couples + star, probability=np.linspace(1, 0.6, 49))
    part = scene.build_scene(result, result.cut())
    assert part.nodes["name"].tolist() == [f"v{j}" for j in [*range(40), *range(80, 90)]]
    assert "29 of 49 edges, and 50 of 100 variables" in part.caption


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("graph.gexf", {}, r"\.graphml"),
        ("edges.csv", {"top": 1}, "belongs to the run"),
        ("data.csv", {}, "an input"),
        ("known.xlsx", {}, "an input"),
        ("run.json", {}, "belongs to the run"),
        ("graph.dot", {"matrix": "precision"}, r"\.mtx"),
        ("graph.dot", {"fdr": 2}, "--fdr"),
        ("graph.bif", {}, "--method search"),
    ],
)
def test_a_refused_export_changes_nothing(hostile, tmp_path, name, options, message):
    (data := tmp_path / "data.csv").touch()
    (known := tmp_path / "known.xlsx").touch()
    hostile.inputs = {str(data): "", str(known): ""}
    hostile.save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(dgm.InputError, match=message):
        hostile.export(tmp_path / name, **options)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_the_command(hostile, tmp_path, run_dgm):
    hostile.save(tmp_path / "run")
    run_dgm("export", tmp_path / "run", tmp_path / "graph.graphml", "--top", 3)
    assert nx.read_graphml(tmp_path / "graph.graphml").number_of_edges() == 3


def test_the_command_passes_on_warnings(make_result, tmp_path, run_dgm):
    make_result(list("abc"), [(0, 1), (0, 2)], weight=0.9).save(tmp_path)
    done = run_dgm("export", tmp_path, tmp_path / "theta.mtx", "--matrix", "precision")
    assert "not positive definite" in done.stderr
