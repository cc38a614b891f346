"""The parts of the DAG search against plain scoring, and the search on dense and wide tables."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dgm
from dgm.data import correlations
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.methods.scored.dag import Dag
from dgm.methods.scored.scanning import best_additions
from dgm.methods.scored.search.orders import Sweeper
from dgm.scores import graph_score
from dgm.scores.prior import ArcPrior
from dgm.scores.scorer import evaluate, new_scorer
from dgm.scores.statistics import Score
from workflows.benchmark import dag_cases
from workflows.benchmark.scoring import hamming_distance

pytestmark = pytest.mark.filterwarnings("ignore:.*hidden factor")
NO_ARCS = np.empty((0, 2), np.int64)


def fit(data, method="search", **options):
    return dgm.fit(data, method, workers=1, transform="none", **options)


def case(name, seed):
    data, truth = dag_cases.make(name, seed)
    return pd.DataFrame(data).add_prefix("v"), truth


def shuffled_dag(seed, score):
    """A table, its scorer with an uneven prior, and a DAG after one hot sweep."""
    rng, table = np.random.default_rng(seed), open_table(case("er-11-5", seed)[0][:80], ReadOptions())
    prior = ArcPrior.flat(11, -1.0).listing(rng.integers(11, size=(30, 2)), rng.choice([-np.inf, -4, 1], 30))
    scorer = new_scorer(table.cached(Score(score)), prior, 4, 4096)
    dag = Dag.of(scorer, NO_ARCS)
    Sweeper(scorer, np.argwhere(np.ones((11, 11)))).sweep(dag, 30.0, rng)
    return table, scorer, dag


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from(["bge", "bic"]))
def test_the_sweep_operator_keeps_the_true_scores_of_an_acyclic_graph(seed, score):
    _, scorer, dag = shuffled_dag(seed, score)
    assert dag.sizes.sum() > 5
    assert nx.is_directed_acyclic_graph(nx.DiGraph(dag.arcs().tolist()))
    np.testing.assert_allclose(dag.scores, Dag.of(scorer, dag.arcs()).scores, atol=1e-7)
    for node, k in enumerate(dag.sizes):
        for dropped in range(k):
            rest = np.delete(dag.parents[node, :k], dropped)
            assert evaluate(scorer, node, rest, k - 1) < dag.scores[node] + 1e-5


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_a_scan_finds_every_arc_that_can_be_added(seed):
    table, scorer, dag = shuffled_dag(seed, "bic")
    graph, expected = nx.DiGraph(dag.arcs().tolist()), {}
    graph.add_nodes_from(range(11))
    for node in np.flatnonzero(dag.sizes < 4).tolist():
        for other in set(range(11)) - nx.descendants(graph, node) - {node, *graph.pred[node]}:
            family = np.array([*graph.pred[node], other])
            if {node, other} != {0, 1} and (score := evaluate(scorer, node, family, len(family))) > -np.inf:
                expected[other, node] = score - dag.scores[node]
    arcs, gains = best_additions(table, scorer, dag, np.arange(11), 11, np.array([[0, 1]]))
    assert dict(zip(map(tuple, arcs.tolist()), gains, strict=True)) == pytest.approx(expected, abs=1e-6)

    fits = {arc: gain - scorer.arc_prior.of(*np.array(arc)) for arc, gain in expected.items()}
    for source, target in best_additions(table, scorer, dag, np.arange(11), 1, np.array([[0, 1]]))[0]:
        assert fits[source, target] > max(gain for arc, gain in fits.items() if arc[1] == target) - 0.01


@pytest.mark.parametrize("name", ["er-40-14", "sf-100-8"])
def test_a_dense_graph_is_recovered(name):
    data, truth = case(name, 2)
    result = fit(data)
    assert hamming_distance(result.edges(), truth) < 0.05 * len(truth)
    true_score = graph_score(data, truth[["source", "target"]].to_numpy().tolist(), graph_prior="sparse")
    assert result.info["log_score"] + result.info["log_prior"] > true_score - 1e-3


def test_restarts_that_disagree_are_reported():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 40)) + rng.normal(size=(200, 40))
    with pytest.warns(dgm.DgmWarning, match="3 restarts disagree.*restarts.12"):
        result = fit(data, restarts=3)
    assert set(result.edges(details=True)["restarts"]) == {1, 2, 3}
    assert "All 3 restarts found" in fit(case("er-20-2", 0)[0], restarts=3).summary()


@pytest.mark.parametrize("method", ["search", "dag-mcmc"])
def test_a_table_too_wide_for_its_correlation_matrix_gives_the_same_graph(monkeypatch, method):
    data, options = (
        case("er-110-2", 1)[0][:200],
        {"iterations": 50, "chains": 1} if method != "search" else {},
    )
    expected = fit(data, method, **options).edges()
    monkeypatch.setattr(correlations, "DENSE_COLUMNS", 0)
    monkeypatch.setattr(correlations, "_Dense", None)
    found = fit(data, method, **options).edges()
    pairs = [set(map(frozenset, edges[["source", "target"]].to_numpy())) for edges in (expected, found)]
    assert len(pairs[0] ^ pairs[1]) < 0.05 * len(expected)


@pytest.mark.parametrize("method", ["search", "dag-mcmc"])
def test_nearly_determined_columns_get_no_false_arcs_and_keep_their_units(method):
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 1000))
    total = 30 * a + 30 * b + c
    data = pd.DataFrame({"a": a, "b": b, "total": total, "reading": total + d})
    weights = fit(data, method).edges().set_index(["source", "target"])["weight"].to_dict()
    assert weights == pytest.approx(
        {("a", "total"): 30, ("b", "total"): 30, ("total", "reading"): 1}, rel=0.01
    )


def test_the_kept_dags_are_a_sample_of_the_posterior():
    result = fit(case("er-8-2", 3)[0][:100], "dag-mcmc", iterations=3000)
    dags, count = result.estimate.tables["_dags"], result.info["draws"]
    assert 128 <= count == dags["draw"].max() + 1 <= 256
    shares = dags.groupby(["source", "target"]).size() / count
    probabilities = result.estimate.edges.set_index(["source", "target"])["probability"]
    assert shares.sub(probabilities, fill_value=0).abs().max() < 0.12


@pytest.mark.parametrize("method", ["search", "dag-mcmc", "pc"])
def test_arcs_run_from_regulators_to_targets(method):
    regulators, targets = [f"v{j}" for j in range(6)], [f"v{j}" for j in range(4, 10)]
    edges = fit(case("er-10-5", 0)[0], method, regulators=regulators, targets=targets).edges()
    assert len(edges) > 5
    assert edges["source"].isin(regulators).all() and edges["target"].isin(targets).all()
