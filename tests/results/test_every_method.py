"""What a real fit gives is stored, reported and exported, whatever the method."""

import networkx as nx
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import dgm
from dgm.methods.registry import METHODS


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_run_serves_every_output(method, tmp_path):
    data = dgm.simulate(n=500, p=8, graph="band", seed=1).data.rename(columns={"v0": "NA", "v1": "007"})
    fitted = dgm.fit(data, method, out=tmp_path / "run", workers=1)
    result = dgm.load(tmp_path / "run")
    assert_frame_equal(result.edges(details=True), fitted.edges(details=True))
    assert_frame_equal(result.nodes, fitted.nodes)
    assert len(result.edges()) > 3 and result.summary() == fitted.summary()

    for name in ("report.html", "graph.graphml", "graph.xlsx"):
        result.export(tmp_path / name)
    assert dict(nx.read_graphml(tmp_path / "graph.graphml").edges) == dict(result.to_networkx().edges)
    assert f"--method {method} --seed 0" in (tmp_path / "report.html").read_text(encoding="utf-8")

    if result.directed:
        assert result.network().query(["NA"], given={"007": 1}) == fitted.network().query(
            ["NA"], given={"007": 1}
        )
    else:
        np.testing.assert_array_equal(dense(result.precision()), dense(fitted.precision()))
        variances = np.linalg.inv(dense(result.precision(refit=True))).diagonal()
        np.testing.assert_allclose(variances, data.var(), rtol=1e-6)


def test_the_network_is_that_of_the_data_as_it_was():
    data = dgm.simulate(n=200, p=4, graph="band").data.to_numpy().copy()
    result, mean = dgm.fit(data, "pc"), data[:, 0].mean()
    data += 100
    assert result.network().query(["v0"])["v0"]["mean"] == pytest.approx(mean)
