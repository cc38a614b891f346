"""A result with groups of rows: storing it, cutting it and exporting it."""

import networkx as nx
import pandas as pd
import pytest

import dgm


def test_groups_and_differences_are_stored(two_groups, tmp_path, run_dgm):
    two_groups.save(tmp_path)
    result = dgm.load(tmp_path)
    assert len(result.edges(group="007")) == 5 and result.edges(group="a, b", top=1)["weight"][0] == -0.4
    assert result.differences(fdr=0.02).to_numpy().tolist() == [["u", "v", 0.99, 0.3, -0.4]]
    assert result.differences(threshold=0.1, details=True)["selected"].tolist() == [True, True, False]
    assert result.centrality(group="007")["degree"].tolist() == [1, 2, 2, 2, 2, 1]
    assert "Edges by group: '007' 5, 'a, b' 6. Pairs that differ: 2." in result.summary()
    assert run_dgm("edges", tmp_path, "--differences", "--around", "z").stdout.splitlines() == [
        'source,target,probability,weight_007,"weight_a, b"',
        "u,z,0.9,0.0,0.3",
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "json", "dot", "mtx"])
def test_differences_can_be_exported_again_and_again(two_groups, tmp_path, suffix):
    two_groups.export(path := tmp_path / f"graph.{suffix}", group="007")
    sizes = []
    for top in (3, 3, 1):
        two_groups.export(path, differences=True, top=top)
        sizes.append(path.stat().st_size)
    assert sizes[2] < sizes[1]


def test_what_the_exports_hold(two_groups, tmp_path):
    two_groups.export(tmp_path / "graph.graphml", differences=True)
    assert nx.read_graphml(tmp_path / "graph.graphml").edges["u", "v"]["weight_a, b"] == -0.4
    two_groups.export(tmp_path / "book.xlsx")
    assert pd.read_excel(tmp_path / "book.xlsx", "differences", engine="openpyxl")["target"].tolist() == [
        "v",
        "z",
    ]


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"group": "7"}, "The groups are '007', 'a, b'"),
        ({"group": "007", "differences": True}, "only one of --group and --differences"),
        ({"around": "q"}, "no column 'q'"),
        ({"groups": {}}, "`modules`, your own groups of variables"),
    ],
)
def test_bad_cuts(two_groups, cut, message):
    with pytest.raises(dgm.InputError, match=message):
        two_groups.plot(**cut)


def test_a_run_without_groups_says_how_to_get_them(hostile):
    with pytest.raises(dgm.InputError, match="Fit with --groups"):
        hostile.differences()
