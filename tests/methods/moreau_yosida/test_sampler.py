"""The sampler as users meet it."""

from concurrent.futures import CancelledError

import numpy as np
import pandas as pd
import pytest

import dgm
from dgm.engine.unit import Unit
from dgm.methods.nodewise.quasi_bayes.moreau_yosida import unit
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.summary import summarise_pairs

pytestmark = pytest.mark.filterwarnings("ignore::dgm.DgmWarning")


def fit(data, **options):
    return dgm.fit(data, **{"sampler": "moreau-yosida", "iterations": 200, "workers": 1} | options)


@pytest.fixture(scope="module")
def small():
    return dgm.simulate(p=12, n=400)


@pytest.mark.parametrize("model", ["gaussian", "ising", "mixed"])
def test_finds_the_graph_and_its_weights_from_an_empty_start(model):
    simulation = dgm.simulate(model, p=16, n=1500)
    result = fit(simulation.data, start="empty")
    assert dgm.compare(result, simulation)["f1"] > 0.9
    edges = result.edges().merge(dgm.fit(simulation.data, workers=1).edges(), on=["source", "target"])
    width = edges.upper_y - edges.lower_y
    assert ((edges.weight_x - edges.weight_y).abs() < width / 4).all()
    assert ((edges.upper_x - edges.lower_x) / width).mean() == pytest.approx(1, abs=0.15)
    assert result.nodes.rhat.max() < 1.1
    assert 0.4 < result.info["acceptance"]["active"] < 0.8
    assert "effective sample size" in result.summary()


def test_more_variables_than_rows():
    simulation = dgm.simulate(p=130, n=120, degree=0.3)
    assert dgm.compare(fit(simulation.data, chains=1), simulation)["f1"] > 0.85


def test_twins_share_an_edge():
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, 300))
    data = pd.DataFrame({"y": x + noise, "a": x, "b": -x, "constant": 1})
    result = fit(data, u=8, iterations=1000, transform="none")
    found = result.tables["neighbourhoods"].set_index(["node", "neighbour"]).inclusion
    assert found["y", "a"] == pytest.approx(0.5, abs=0.05) and found["y", "b"] == pytest.approx(0.5, abs=0.05)
    assert np.isfinite(result.edges()[["weight", "lower", "upper"]]).all(axis=None)


def test_separated_rare_and_constant_binary_columns_stay_finite():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(1000, 2)), columns=["a", "b"])
    edges = fit(data.assign(copy=data.a, rare=np.arange(1000) == 3, never=0), as_is=True).edges()
    assert list(zip(edges.source, edges.target, strict=True)) == [("a", "copy")]
    assert 5 < edges.lower[0] < edges.upper[0] < 50


def test_a_run_is_extended_and_resumed_to_the_same_bytes(small, tmp_path, monkeypatch):
    options = {"iterations": 300, "chains": 3, "trace": "v0"}
    whole = fit(small.data, out=tmp_path / "whole", workers=2, **options)
    fit(small.data, out=tmp_path / "parts", iterations=100, trace="v0")
    checkpoint, burn_in, burn_ins = Unit.checkpoint, unit.burn_in, []

    def stop_midway(self, state, final=False):
        checkpoint(self, state, final=True)
        if state["done"] == 4:
            raise CancelledError

    monkeypatch.setattr(unit, "burn_in", lambda *arguments: burn_ins.append(burn_in(*arguments)))
    with monkeypatch.context() as patch, pytest.raises(CancelledError):
        patch.setattr(Unit, "checkpoint", stop_midway)
        fit(small.data, out=tmp_path / "parts", **options)
    parts = fit(small.data, out=tmp_path / "parts", **options)
    assert len(burn_ins) == 2  # the third chain's two blocks
    assert (tmp_path / "parts/edges.csv").read_bytes() == (tmp_path / "whole/edges.csv").read_bytes()
    pd.testing.assert_frame_equal(parts.tables["trace"], whole.tables["trace"])
    assert set(whole.tables["trace"].iteration) == set(range(50, 301, 50))


def test_a_given_diagonal_is_used_and_checked(small, tmp_path):
    scale = np.logspace(-3, 3, 12)
    (tmp_path / "diagonal.txt").write_text("\r\n".join(map(str, scale**-2)))
    result = fit(small.data * scale, diagonal=tmp_path / "diagonal.txt")
    assert result.precision().diagonal() == pytest.approx(scale**-2)
    assert "contradicts" not in result.summary()
    assert "contradicts --diagonal" in fit(small.data * 5, diagonal=small.precision).summary()


def test_the_theorys_rho_shrinks_every_edge_away(small):
    result = fit(small.data, rho="theory", u=1.5, gamma0=1e-4)
    assert result.info["rho"] == {"gaussian": pytest.approx(24 * np.sqrt(400 * np.log(12)))}
    assert result.edges().empty


def test_knowledge_holds(small):
    true = tuple(small.truth.iloc[0, :2])
    false = next(("v0", name) for name in small.data.columns[1:] if small.precision[0, int(name[1:])] == 0)
    edges = fit(small.data, knowledge={"required_edges": [false], "forbidden_edges": [true]}).edges()
    pairs = set(zip(edges.source, edges.target, strict=True))
    assert false in pairs and true not in pairs


def test_a_covariance_matrix_gives_the_same_graph(small):
    ends = ["source", "target"]
    from_rows, from_matrix = fit(small.data), fit(small.data.cov(), covariance=400)
    assert from_matrix.edges().sort_values(ends).weight.to_numpy() == pytest.approx(
        from_rows.edges().sort_values(ends).weight.to_numpy(), abs=0.02
    )


@pytest.mark.parametrize(
    "options",
    [
        {"gamma0": 0},
        {"gamma0": 0.26},
        {"rho": -1},
        {"rho": "best"},
        {"diagonal": [1, 2]},
        {"diagonal": [0] * 12},
        {"diagonal": "absent.txt"},
        {"diagonal": "absent.mtx"},
        {"start": "empty", "sampler": "collapsed"},
    ],
)
def test_bad_options_are_named(small, options):
    with pytest.raises(dgm.InputError, match=f"--{next(iter(options))}"):
        fit(small.data, **options)


def diagnose(draws):
    batches = draws.reshape(len(draws), -1, unit.BATCH).sum(axis=2)
    sums = {
        "sums": draws.sum(axis=1),
        "squares": (draws**2).sum(axis=1),
        "batch_squares": (batches**2).sum(axis=1),
    }
    table = pd.DataFrame({"node": 0, "neighbour": 1, "visits": draws.shape[1], "spreads": 1} | sums)
    return summarise_pairs(table, np.ones(2), *draws.shape).iloc[0]


def test_diagnostics_of_an_autoregression():
    from scipy.signal import lfilter

    draws = 3 + lfilter([1], [1, -0.5], np.random.default_rng(0).standard_normal((2, 50_000)))
    agreed, apart = diagnose(draws), diagnose(draws + np.array([[0], [2]]))
    assert agreed.ess == pytest.approx(draws.size / 3, rel=0.15)
    assert agreed.rhat == pytest.approx(1, abs=0.001)
    assert apart.rhat == pytest.approx(np.sqrt(1 + 2 / (4 / 3)), rel=0.02)


def test_scores_agree_with_the_collapsed_samplers_and_a_fixed_rho_is_not_calibrated():
    data = dgm.simulate(p=30, n=250).data
    ours, collapsed = fit(data, iterations=1000), dgm.fit(data, workers=1)
    both = ours.tables["neighbourhoods"].merge(collapsed.tables["neighbourhoods"], on=["node", "neighbour"])
    both = both[both.z_y.abs().between(2, 4)]
    assert len(both) > 20 and (both.z_x - both.z_y).abs().median() < 0.15
    assert ours.info["calibrated"] and not fit(data, rho=3, iterations=50).info["calibrated"]
