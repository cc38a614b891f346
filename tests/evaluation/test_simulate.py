from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import mmread

import dgm
from dgm.evaluation.models import inverse_root_times
from dgm.evaluation.options import MODELS
from dgm.evaluation.shapes import SHAPES

BIF = """network n {}
variable rain { type discrete [2] {no, yes}; }
variable wet { type discrete [2] {no, yes}; }
probability (rain) { table 0.7, 0.3; }
probability (wet | rain) { (no) 0.9, 0.1; (yes) 0.2, 0.8; }
"""


def weight_matrix(simulation):
    position, truth = simulation.data.columns.get_indexer, simulation.truth
    matrix = np.zeros((simulation.data.shape[1],) * 2)
    matrix[position(truth.source), position(truth.target)] = truth.weight
    return matrix


@given(
    st.sampled_from(MODELS),
    st.sampled_from(list(SHAPES)),
    st.integers(2, 130),
    st.sampled_from([None, 0, 1, 4]),
    st.sampled_from([None, 2, 7]),
)
def test_every_design_gives_a_simple_graph_and_finite_data(model, graph, p, degree, block):
    simulation = dgm.simulate(model, graph=graph, p=p, n=5, degree=degree, block=block)
    pairs = {frozenset(pair) for pair in zip(simulation.truth.source, simulation.truth.target, strict=True)}
    assert len(pairs) == len(simulation.truth) and all(len(pair) == 2 for pair in pairs)
    assert simulation.data.shape == (5, p) and np.isfinite(simulation.data.to_numpy()).all()


@pytest.mark.parametrize("graph, block", [*product(SHAPES, [None]), ("random", 7)])
def test_gaussian_data_has_the_true_precision(graph, block):
    simulation = dgm.simulate(graph=graph, block=block, p=24, n=20_000)
    weights, precision = weight_matrix(simulation), simulation.precision.toarray()
    assert precision == pytest.approx(np.eye(24) - weights - weights.T)
    assert np.linalg.inv(simulation.data.cov()) == pytest.approx(precision, abs=0.04)


def test_factors_add_a_part_of_their_rank_and_leave_the_truth():
    plain, moved = (dgm.simulate(n=300, p=100, factors=count) for count in (0, 3))
    assert np.linalg.matrix_rank(moved.data - plain.data, tol=1e-8) == 3
    assert moved.truth.equals(plain.truth)
    result = dgm.fit(moved.data)
    assert result.info["factors"] == 3 and dgm.compare(result, moved)["f1"] > 0.9


def test_the_series_gives_the_inverse_root():
    precision = dgm.simulate(graph="hub", n=1).precision
    root = inverse_root_times(precision, np.linalg.eigvalsh(precision.toarray())[0], np.eye(100))
    assert root @ precision @ root == pytest.approx(np.eye(100), abs=1e-8)


@pytest.mark.parametrize("mean", [0.5, 0.05])
def test_ising_frequencies_match_enumeration(mean):
    simulation = dgm.simulate("ising", p=4, n=20_000, degree=2, mean=mean)
    coupling, states = weight_matrix(simulation), np.array(list(product([0, 1], repeat=4)))
    field = np.log(mean / (1 - mean)) - mean * (coupling + coupling.T).sum(axis=1)
    weights = np.exp(states @ field + (states @ coupling * states).sum(axis=1))
    expected = 20_000 * weights / weights.sum()
    counts = np.bincount(simulation.data.to_numpy() @ [8, 4, 2, 1], minlength=16)
    assert (abs(counts - expected) < 4 * np.sqrt(expected) + 2).all()
    assert simulation.data.mean().to_numpy() == pytest.approx(mean, rel=0.3)


@pytest.mark.parametrize("model", ["mixed", "dag"])
def test_regressions_recover_the_weights(model):
    simulation = dgm.simulate(model, p=8, n=20_000)
    weights, x = weight_matrix(simulation), simulation.data.to_numpy()
    x = x - x.mean(axis=0)
    for j in range(8) if model == "dag" else range(0, 8, 2):
        true = weights[:, j] if model == "dag" else weights[:, j] + weights[j]
        used = true != 0 if model == "dag" else np.arange(8) != j
        assert np.linalg.lstsq(x[:, used], x[:, j])[0] == pytest.approx(true[used], abs=0.06)


def test_a_network_file_is_sampled(tmp_path):
    (tmp_path / "rain.bif").write_text(BIF)
    simulation = dgm.simulate(tmp_path / "rain.bif", n=5000, out=tmp_path)
    assert (pd.read_csv(tmp_path / "data.csv").wet == "yes").mean() == pytest.approx(0.31, abs=0.02)
    assert dgm.compare(simulation.truth, tmp_path / "rain.bif")["arrow_f1"] == 1
    with pytest.raises(dgm.InputError, match="--p"):
        dgm.simulate(tmp_path / "rain.bif", p=5)


@pytest.mark.parametrize("model, options", [("ordinal", {"levels": 20}), ("counts", {"rate": 1e4})])
def test_items_and_counts_are_views_of_the_gaussian_model(model, options):
    seen, hidden = dgm.simulate(model, p=30, **options), dgm.simulate(p=30)
    pd.testing.assert_frame_equal(seen.truth, hidden.truth)
    assert (seen.data.dtypes == np.int64).all()
    logs = np.log(seen.data)
    scale = seen.data if model == "ordinal" else logs.sub(logs.mean(axis=1), axis=0)
    assert scale.corrwith(hidden.data).min() > 0.9


def test_the_command_repeats_itself_but_replaces_nothing(run_dgm, tmp_path):
    run_dgm("simulate", "--out", tmp_path)
    simulation = dgm.simulate(out=tmp_path)
    assert "data.csv exists" in run_dgm("simulate", "--out", tmp_path, "--seed", 1, status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "precision.mtx", "truth.csv"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "data.csv"), simulation.data)
    assert abs(mmread(tmp_path / "precision.mtx", spmatrix=False) - simulation.precision).max() < 1e-7


@pytest.mark.parametrize(
    "model, options, cause",
    [
        ("gauss", {}, "neither a network file"),
        (3, {}, "neither a network file"),
        ("gaussian", {"mean": 0.1}, "--mean"),
        ("counts", {"levels": 3}, "--levels"),
        ("gaussian", {"rows": 5}, "'rows'"),
        ("gaussian", {"n": 10**9, "p": 10**6}, "GB"),
        ("dag", {"p": 300, "degree": 200}, "--degree"),
    ],
)
def test_bad_requests_are_refused(model, options, cause):
    with pytest.raises(dgm.InputError, match=cause):
        dgm.simulate(model, **options)
