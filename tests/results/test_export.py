import csv
import io
import json
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pygraphviz
import pytest
from scipy.io import mmread

import dgm
from dgm.results.markup import write_excel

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
        edge["abs_weight"], edge["distance"] = abs(edge.weight), 1 / abs(edge.weight)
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


def test_graphml_serves_algorithms_that_take_no_negative_weight(hostile, tmp_path):
    graph = nx.read_graphml(exported(hostile, tmp_path / "graph.graphml", top=12))
    assert nx.dijkstra_path_length(graph, *hostile.names[[0, 2]], "distance") == pytest.approx(
        1 / 0.1 + 1 / 0.12
    )
    assert len(nx.community.louvain_communities(graph, "abs_weight", seed=0)) > 1
    assert [module for _, module in graph.nodes(data="module")] == hostile.nodes["module"].tolist()


def test_names_come_along_with_a_matrix(arrows, tmp_path):
    expected = arrows.partial_correlations(names=True)
    assert expected.loc["c", "a"] == pytest.approx(0.1)
    for _ in range(2):  # an export may replace an earlier one
        path = exported(arrows, tmp_path / "matrix.csv", matrix="partial-correlations")
        arrows.export(tmp_path / "matrix.mtx")
    pd.testing.assert_frame_equal(pd.read_csv(path, index_col=0), expected, check_names=False)
    assert pd.read_csv(tmp_path / "matrix.names.csv").iloc[:, 0].tolist() == list("abcde")


def test_an_export_spares_the_file_of_modules(arrows, tmp_path):
    (path := tmp_path / "modules.csv").write_text("a,x\nb,y\n")
    with pytest.raises(dgm.InputError, match="an input"):
        arrows.export(path, modules=path)


def test_another_reader_finds_each_cell_of_a_workbook_with_its_type():
    texts = ["007", " a & <b> ", "_x0041_", 'say "no"\nthen', "=1+1"]
    table = pd.DataFrame(
        {"text": texts, "number": [1e-300, np.nan, -2.5, 3, 1e22], "flag": [True, False] * 2 + [True]}
    )
    write_excel({"edges": table, "empty": table.head(0)}, file := io.BytesIO())
    found = pd.read_excel(file, None, engine="calamine", dtype={"text": str, "number": float})
    pd.testing.assert_frame_equal(found["edges"], table)
    assert list(found["empty"]) == list(table)
