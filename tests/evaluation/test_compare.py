import json

import numpy as np
import pandas as pd
import pytest

import dgm


def edges(pairs, **columns):
    return pd.DataFrame([tuple(pair) for pair in pairs.split()], columns=["source", "target"]).assign(
        **columns
    )


def test_undirected_scores_worked_out_on_paper():
    truth = edges("ab bc cd de", weight=[1, -1, 1, 1])
    found = edges(
        "ba bc ae cd",
        weight=[1, 1, 1, 1],
        probability=[0.9, 0.8, 0.8, 0.2],
        selected=[True, True, True, False],
    )
    assert dgm.compare(found, truth) == pytest.approx(
        {"edges": 3, "true_edges": 4, "precision": 2 / 3, "recall": 1 / 2, "f1": 4 / 7}
        | {"average_precision": (1 + 2 / 3 + 3 / 4) / 4, "sen": 1 / 4, "prec": 1 / 3}
    )


def test_arrows_are_judged_against_the_dag_and_the_distance_against_its_class():
    chain, collider = edges("ab bc", directed=True), edges("ab cb", directed=True)
    assert dgm.compare(edges("ba cb", directed=True), chain)["shd"] == 0
    assert dgm.compare(edges("ab bc", directed=False), chain)["shd"] == 0
    scores = dgm.compare(collider, chain)
    assert (scores["arrow_precision"], scores["arrow_recall"], scores["shd"]) == (0.5, 0.5, 2)
    assert "shd" not in dgm.compare(edges("ab bc ca", directed=True), chain)


def test_the_two_arcs_of_a_pair_add_up():
    found = edges("ab ba bc", probability=[0.4, 0.4, 0.6], directed=True, selected=[False, False, True])
    assert dgm.compare(found, edges("ab"))["average_precision"] == 1


def test_empty_graphs():
    assert dgm.compare(edges(""), edges(""))["f1"] == 1
    assert dgm.compare(edges("", probability=0.5), edges("ab", directed=True))["f1"] == 0


def test_the_error_of_a_run_whose_columns_were_reordered(run_dgm, tmp_path):
    simulation = dgm.simulate(p=8, out=tmp_path / "truth")
    result = dgm.fit(simulation.data.iloc[:, ::-1], "inverse", out=tmp_path / "run", workers=1)
    true = simulation.precision.toarray()
    error = np.linalg.norm(np.linalg.inv(simulation.data.cov()) - true) / np.linalg.norm(true)
    scores = json.loads(run_dgm("compare", tmp_path / "run", tmp_path / "truth", "--json").stdout)
    assert scores["e"] == pytest.approx(error, rel=1e-4)
    assert scores == pytest.approx(dgm.compare(result, simulation))
    with pytest.raises(dgm.InputError, match="'a', 'b'"):
        dgm.compare(result, edges("ab"))


def test_a_file_as_a_spreadsheet_saves_it(tmp_path):
    path = tmp_path / "truth.csv"
    path.write_text("\ufeffKnown edges;;\n\nFrom;To;Weight\nNA;007;-0,5\n\n", encoding="utf-8")
    found = pd.DataFrame({"source": ["007"], "target": ["NA"], "weight": [-0.1]})
    assert dgm.compare(found, path)["sen"] == 1


@pytest.mark.parametrize(
    "text, cause",
    [
        ("a,b\nx,y\n", "header"),
        ("source,target\nx\n", "line 2"),
        ("source,target\nx,x\n", "line 2"),
        ("source,target\nx,y,z\n", "line 2"),
        ("source,target,weight\nx,y,1\nx,z,big\n", "line 3: weight is 'big'"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, cause):
    (tmp_path / "truth.csv").write_text(text)
    with pytest.raises(dgm.InputError, match=cause):
        dgm.compare(edges("xy"), tmp_path)


def test_two_runs_can_be_compared(tmp_path):
    data = dgm.simulate(n=300, p=10, graph="band", seed=1).data
    dense, sparse = (dgm.fit(data, "inverse", fdr=fdr, out=tmp_path / str(fdr)) for fdr in (0.5, 0.001))
    for pair in ((dense, sparse), (tmp_path / "0.5", tmp_path / "0.001")):
        scores = dgm.compare(*pair)
        assert scores["recall"] == 1 > scores["precision"] == len(sparse.edges()) / len(dense.edges())
