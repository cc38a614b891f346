"""What users see of `quasi-bayes` with the collapsed sampler."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dgm
from dgm.data import correlations
from dgm.data.moments import correlation_matrix
from dgm.data.table import Column, Table

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning", "error::RuntimeWarning")
FIGURES = ["probability", "weight", "lower", "upper"]


@pytest.fixture(scope="module")
def simulation():
    return dgm.simulate(p=150, n=300, seed=4)


@pytest.fixture(scope="module")
def result(simulation):
    return dgm.fit(simulation.data)


def pairs(edges):
    return {frozenset(pair) for pair in zip(edges.source, edges.target, strict=True)}


def by_pair(result, column="probability"):
    edges = result.edges(threshold=0.01, details=True)
    return pd.Series(
        edges[column].to_numpy(), ["~".join(sorted(pair)) for pair in edges.iloc[:, :2].to_numpy()]
    )


def largest_gap(one, other):
    return by_pair(one).sub(by_pair(other), fill_value=0).abs().max()


def test_marks_gives_the_textbook_graph(shared):
    found = dgm.fit(shared / "reference/undirected/marks/data.csv").edges()
    textbook = ["MECH VECT", "MECH ALG", "VECT ALG", "ALG ANL", "ALG STAT", "ANL STAT"]
    assert pairs(found) == {frozenset(edge.split()) for edge in textbook}


@pytest.mark.parametrize("name", ["gene_expression", "ecoli", "coronary"])
def test_real_data_gives_finite_edges(shared, name):
    edges = dgm.fit(shared / "reference/undirected" / name / "data.csv").edges(threshold=0.01)
    assert len(edges) and np.isfinite(edges[FIGURES]).all(axis=None)


def test_a_known_graph_is_recovered(simulation, result):
    scores = dgm.compare(result, simulation)
    assert scores["f1"] > 0.93 and scores["e"] < 0.16
    assert result.nodes.settled.all()


def test_false_discoveries_and_intervals_keep_their_promises():
    false, covered = [], []
    for seed in range(6):
        simulation = dgm.simulate(p=200, n=300, graph="hub", seed=seed)
        found = dgm.fit(simulation.data).edges(fdr=0.1)
        found = found.merge(simulation.truth, "left", on=["source", "target"], suffixes=("", "_true"))
        false += list(found.weight_true.isna())
        found = found.dropna(subset="weight_true")
        covered += list(found.weight_true.between(found.lower, found.upper))
    assert 0.05 < np.mean(false) < 0.13
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize("n", [30, 250])
def test_noise_gives_next_to_nothing(n):
    assert len(dgm.fit(np.random.default_rng(n).normal(size=(n, 500))).edges()) <= 1


def test_workers_do_not_change_a_byte(simulation, tmp_path):
    for workers in (1, 3):
        dgm.fit(simulation.data, out=tmp_path / str(workers), workers=workers)
    assert (tmp_path / "1/edges.csv").read_bytes() == (tmp_path / "3/edges.csv").read_bytes()


@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_units_origin_and_order_do_not_matter(simulation, result, seed):
    rng = np.random.default_rng(seed)
    scales = 10.0 ** rng.uniform(-8, 8, 150)
    changed = (simulation.data + 10.0 ** rng.uniform(-8, 8, 150)) * scales
    assert largest_gap(result, dgm.fit(changed)) < 0.05
    assert largest_gap(result, dgm.fit(changed.sample(frac=1, axis=1, random_state=seed))) < 0.08


def test_the_precision_matrix_follows_the_units(simulation, result):
    scales = np.arange(1, 151)
    scaled = dgm.fit(simulation.data * scales).precision().toarray() * np.outer(scales, scales)
    np.testing.assert_allclose(scaled.diagonal(), result.precision().diagonal(), rtol=0.02)


def test_weights_and_intervals_match_the_classical_ones_when_rows_abound():
    x = np.random.default_rng(0).normal(size=(20_000, 3)) @ [[1, 0.9, 0.2], [0, 0.5, -0.7], [0, 0, 1]]
    precision = np.linalg.inv(np.cov(x.T))
    for edge in dgm.fit(x).edges().itertuples():
        i, j = int(edge.source[1]), int(edge.target[1])
        z = np.arctanh(-precision[i, j] / np.sqrt(precision[i, i] * precision[j, j]))
        expected = np.tanh(z + np.array([0, -1.96, 1.96]) / np.sqrt(len(x)))
        np.testing.assert_allclose([edge.weight, edge.lower, edge.upper], expected, atol=1e-3)


@pytest.mark.parametrize("held", [2e9, 0], ids=["columns held", "rows streamed"])
def test_correlations_on_demand_find_a_marginally_uncorrelated_neighbour(monkeypatch, held):
    x = np.random.default_rng(5).normal(size=(300, 700))
    x[:, 2] += x[:, 0] + x[:, 1]  # v0 and v1 are independent, until v2 is known
    dense = dgm.fit(x)
    monkeypatch.setattr(correlations, "DENSE_COLUMNS", 0)
    monkeypatch.setattr(correlations, "HELD_BYTES", held)
    on_demand = dgm.fit(x)
    assert by_pair(on_demand)["v0~v1"] > 0.99
    assert largest_gap(dense, on_demand) < 0.05


def test_a_covariance_matrix_gives_the_graph_of_its_data(simulation, result):
    assert largest_gap(result, dgm.fit(simulation.data.cov(), covariance=300)) < 0.05


def test_duplicated_collinear_and_constant_columns(simulation):
    data = simulation.data.assign(
        copy=simulation.data.v0, total=simulation.data.v1 + simulation.data.v2, flat=3.5
    )
    result = dgm.fit(data, transform="none")  # which keeps the columns that others determine
    edges = result.edges(threshold=0.01)
    assert np.isfinite(edges[FIGURES]).all(axis=None) and np.isfinite(result.precision().data).all()
    assert by_pair(result)[["copy~v0", "total~v1", "total~v2"]].min() > 0.99
    assert "flat" not in {*edges.source, *edges.target}
    assert dgm.compare(result.edges().query("target not in ['copy', 'total']"), simulation)["f1"] > 0.9


def test_the_rules_are_nested(result):
    both, mean, either = (pairs(result.edges(rule=rule)) for rule in ("and", "mean", "or"))
    assert both < either and both <= mean


def test_a_fixed_prior_shows_and_is_not_calibrated_away(simulation, result):
    strict = dgm.fit(simulation.data, u=4)
    assert strict.info["q"] == pytest.approx(150.0**-4) and strict.info["fixed"] == ["u"]
    assert "u fixed" in strict.summary()
    assert len(strict.edges()) < 0.8 * len(result.edges())
    np.testing.assert_allclose(by_pair(strict), by_pair(strict, "raw_probability"), atol=1e-5)


def test_knowledge_holds_after_calibration(simulation, result):
    strongest = tuple(result.edges().iloc[0, :2])
    doubtful = tuple(result.edges(threshold=0.05).iloc[-1, :2])
    assert "v0~v149" not in by_pair(result)
    knowledge = {
        "forbidden_edges": [strongest],
        "required_edges": [("v0", "v149")],
        "probabilities": {doubtful: 0.5},
    }
    found = pairs(dgm.fit(simulation.data, knowledge=knowledge).edges())
    assert frozenset(strongest) not in found
    assert {frozenset(doubtful), frozenset(("v0", "v149"))} <= found


def test_a_trace_averages_to_the_inclusion_probability(simulation):
    result = dgm.fit(simulation.data, trace=["v3"], iterations=20_000, chains=3)
    trace, found = result.tables["trace"], result.tables["neighbourhoods"].query("node == 'v3'")
    assert set(trace.node) == {"v3"} and set(trace.chain) == {0, 1, 2}
    means = trace.groupby("neighbour").inclusion.mean()
    np.testing.assert_allclose(means[found.neighbour], found.inclusion, atol=0.01)
    with pytest.raises(dgm.InputError, match="v3x"):
        dgm.fit(simulation.data, trace="v3x")


def test_nodes_that_did_not_settle_are_named():
    rng = np.random.default_rng(0)
    alike = rng.normal(size=(100, 1)) + 0.05 * rng.normal(size=(100, 30))
    with pytest.warns(dgm.DgmWarning, match=r"did not settle.*'v\d+'.*--iterations"):
        dgm.fit(alike, iterations=20, remove_factors=0)


@pytest.mark.parametrize("model", ["gaussian", "ising"])
def test_a_longer_run_continues_to_what_a_fresh_one_gives(model, tmp_path):
    data = dgm.simulate(model, p=12, n=150).data
    dgm.fit(data, iterations=500, out=tmp_path / "run")
    dgm.fit(data, iterations=2_000, chains=3, out=tmp_path / "run")
    dgm.fit(data, iterations=2_000, chains=3, out=tmp_path / "fresh")
    assert (tmp_path / "run/edges.csv").read_bytes() == (tmp_path / "fresh/edges.csv").read_bytes()


@pytest.mark.parametrize("model", ["ising", "mixed"])
def test_binary_and_mixed_models_are_recovered_on_their_own_scale(model):
    simulation = dgm.simulate(model, p=60, n=2_000, seed=1)
    result = dgm.fit(simulation.data)
    assert dgm.compare(result, simulation)["f1"] > 0.95
    found = result.edges().merge(simulation.truth, on=["source", "target"], suffixes=("", "_true"))
    assert found.weight_true.between(found.lower, found.upper).mean() > 0.87


def test_any_two_values_give_the_same_couplings():
    data = dgm.simulate("ising", p=8, n=400).data.astype(int)
    expected = dgm.fit(data).edges()
    for recoded in (2 * data - 1, data == 1, data.map({0: "no", 1: "yes"}.get)):
        pd.testing.assert_frame_equal(dgm.fit(recoded).edges(), expected)


def test_rare_and_separated_columns_are_finite_and_named():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(1_000, 6)), columns=list("abcdef"))
    size = rng.normal(size=1_000)
    data = data.assign(twin=data.a, size=size, large=size > 0.3, once=np.arange(1_000) == 7)
    data["vote"] = data.b + data.c + data.d > 1
    result = dgm.fit(data, transform="none")
    rare, separated = (
        next(w for w in result.estimate.warnings if word in w) for word in ("Rare", "separate")
    )
    assert "'once'" in rare and "'a'" not in rare
    assert all(f"'{name}'" in separated for name in ("twin", "large", "vote")) and "'f'" not in separated
    assert np.isfinite(result.edges(threshold=0.01)[FIGURES]).all(axis=None)


@pytest.mark.parametrize(("n", "share"), [(100, 0.05), (8, 0.5), (16, 0.5), (50, 0.5), (30, 0.35)])
def test_independent_binary_columns_give_next_to_nothing(n, share):
    assert len(dgm.fit(np.random.default_rng(1).random((n, 400)) < share).edges()) <= 2


@given(seed=st.integers(0, 1000), steps=st.integers(2, 20))
def test_columns_that_vary_in_their_last_bits_keep_valid_correlations(seed, steps):
    rng = np.random.default_rng(seed)
    x = 0.1 + np.spacing(0.1) * rng.integers(steps, size=(40, 3))[:, [0, 0, 0, 1, 1, 2]]
    matrix = correlation_matrix(Table(x, tuple(Column(f"v{j}") for j in range(6))))
    assert np.linalg.eigvalsh(matrix)[0] > -1e-12
