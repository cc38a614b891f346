"""`search` and `dag-mcmc`, against enumeration of all DAGs and against known graphs."""

import json
import math
from functools import cache
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dgm
from dgm.engine.unit import Unit
from dgm.methods.scored import joining
from dgm.methods.scored.dag import Dag, closes_cycle
from dgm.methods.scored.mcmc import plan, proposals
from dgm.scores import graph_score, node_scores

NAMES = "abcd"
LEARNERS = [
    ("search", {}),
    ("search", {"algorithm": "hill-climbing", "restarts": 3}),
    ("dag-mcmc", {"iterations": 300}),
]
every_learner = pytest.mark.parametrize(
    ("method", "options"), LEARNERS, ids=["annealing", "climbing", "mcmc"]
)


def fit(data, method, **options):
    return dgm.fit(data, method, workers=1, transform="none", **options)


@cache
def all_dags():
    choices = [([], [(a, b)], [(b, a)]) for a, b in combinations(NAMES, 2)]
    graphs = ([arc for arcs in chosen for arc in arcs] for chosen in product(*choices))
    dags = [arcs for arcs in graphs if nx.is_directed_acyclic_graph(nx.DiGraph(arcs))]
    assert len(dags) == 543
    return dags


def four_columns(kind, seed=0, n=60):
    rng = np.random.default_rng(seed)
    mixing = np.eye(4) + np.triu(rng.uniform(-0.9, 0.9, (4, 4)), 1)
    data = pd.DataFrame(rng.normal(size=(n, 4)) @ mixing, columns=list(NAMES))
    for name, levels in zip(
        {"continuous": "", "mixed": "ab", "categorical": NAMES}[kind], (2, 3, 2, 3), strict=False
    ):
        data[name] = pd.qcut(data[name], levels, labels=list("xyz")[:levels]).astype(str)
    return data


def enumerate_scores(data, **options):
    @cache
    def family(node, parents):
        try:
            return node_scores(data, [(parent, node) for parent in parents], **options)[node]
        except dgm.InputError:
            return -math.inf

    return np.array(
        [sum(family(node, tuple(a for a, b in arcs if b == node)) for node in NAMES) for arcs in all_dags()]
    )


def sparse_prior():
    return -math.log(4) * np.array([len(arcs) for arcs in all_dags()])


def assert_matches(result, log_posterior, tolerance=0.02):
    weights = np.exp(log_posterior - log_posterior.max())
    found = result.edges(threshold=0).set_index(["source", "target"])["probability"]
    for arc in product(NAMES, repeat=2):
        exact = weights @ [arc in arcs for arcs in all_dags()] / weights.sum()
        assert found.get(arc, 0) == pytest.approx(exact, abs=tolerance), arc


@pytest.fixture(params=["independent", "tempering"])
def sampler(request, monkeypatch):
    """Four nodes, sampled as few are and as many are."""
    if request.param == "tempering":
        monkeypatch.setattr(plan, "MOST_NODES", 0)


@pytest.mark.parametrize(
    ("kind", "score"), [("continuous", "bge"), ("categorical", "bdeu"), ("mixed", "bic")]
)
def test_the_sampler_matches_enumeration(sampler, kind, score):
    data = four_columns(kind)
    exact = enumerate_scores(data, score=score)
    result = fit(data, "dag-mcmc", score=score, graph_prior="uniform", iterations=10_000)
    assert_matches(result, exact)
    assert result.info["best_log_score"] == pytest.approx(exact.max())
    assert graph_score(data, result.tables["best_dag"], score) == pytest.approx(exact.max())
    assert result.info["rhat"] < 1.01


def test_independence_proposals_from_few_candidates_keep_the_posterior(monkeypatch):
    monkeypatch.setattr(plan.Plan, "candidates", lambda *_: 2)
    data = four_columns("continuous", seed=3)
    assert_matches(fit(data, "dag-mcmc", graph_prior="uniform", iterations=10_000), enumerate_scores(data))


def test_the_sampler_matches_enumeration_under_knowledge_and_a_parent_limit(sampler):
    data = four_columns("continuous", seed=1)
    knowledge = {
        "required_edges": [("a", "d")],
        "forbidden_arcs": [("b", "c")],
        "probabilities": {("b", "d"): 0.9},
    }
    exact = enumerate_scores(data) + sparse_prior()
    for number, arcs in enumerate(all_dags()):
        pairs, targets = set(map(frozenset, arcs)), [target for _, target in arcs]
        if {"a", "d"} not in pairs or ("b", "c") in arcs or max(map(targets.count, NAMES)) > 2:
            exact[number] = -math.inf
        exact[number] += math.log(4 * 9 / 2) * ({"b", "d"} in pairs)
    assert_matches(fit(data, "dag-mcmc", knowledge=knowledge, max_parents=2, iterations=10_000), exact)


def test_parents_are_drawn_with_their_proposal_probabilities():
    listed = proposals.Proposals(np.array([0, 0, 2, 2, 2, 2]), np.array([2, 4]), np.array([0.5, 0.75]))
    rng = np.random.default_rng(0)
    for node, expected in ((0, [0.2] * 5), (1, [0.05, 0.05, 0.55, 0.05, 0.3])):
        shares = np.bincount([proposals.draw_parent(listed, node, rng) for _ in range(5000)]) / 5000
        np.testing.assert_allclose(shares, expected, atol=0.02)
        assert [proposals.proposal_probability(listed, node, j) for j in range(5)] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["marks", "sachs_853", "sachs_7466"])
def test_the_default_length_reaches_the_exact_posterior_of_real_data(shared, name):
    folder = shared / "reference" / "directed"
    exact = json.loads((folder / "edge_posteriors.json").read_text())[name]
    if name == "marks":
        data = pd.read_csv(folder / "marks.csv")
    else:
        data = np.log(pd.read_csv(folder / "sachs_cytometry.csv").head(int(name.split("_")[1])))
    edges = fit(data, "dag-mcmc", score="bge", graph_prior="uniform").edges(threshold=0)
    found = edges.pivot(index="source", columns="target", values="probability")
    found = found.reindex(index=exact["nodes"], columns=exact["nodes"]).fillna(0)
    np.testing.assert_allclose(found, exact["edge_probability"], atol=0.03)


@settings(max_examples=6)
@given(st.sampled_from(["continuous", "categorical", "mixed"]), st.integers(0, 999))
def test_the_search_finds_the_best_of_all_dags(kind, seed):
    data = four_columns(kind, seed, n=200)
    info = fit(data, "search").info
    assert info["log_score"] + info["log_prior"] == pytest.approx(
        (enumerate_scores(data) + sparse_prior()).max()
    )


@pytest.mark.parametrize("seed", range(3))
def test_hill_climbing_stops_where_no_single_arc_helps(seed):
    data = four_columns("continuous", seed, n=300)
    scores = enumerate_scores(data, score="bic")
    result = fit(data, "search", algorithm="hill-climbing", score="bic", graph_prior="uniform")
    found = set(result.network().arcs)
    near = [len({frozenset(arc) for arc in found ^ set(arcs)}) <= 1 for arcs in all_dags()]
    assert found
    assert result.info["log_score"] == pytest.approx(scores[near].max())


@pytest.mark.parametrize(("p", "degree"), [(300, 3), (30, 8)])
def test_the_search_recovers_large_and_dense_graphs(p, degree):
    case = dgm.simulate("dag", n=1500, p=p, degree=degree, seed=5)
    result = fit(case.data, "search")
    assert dgm.compare(result, case)["f1"] > 0.95
    assert (
        result.info["log_score"] + result.info["log_prior"]
        > graph_score(case.data, case.truth, graph_prior="sparse") - 1e-3
    )


def test_noise_gives_few_arcs_even_with_few_rows():
    assert len(fit(np.random.default_rng(0).normal(size=(40, 300)), "search").edges()) < 25


def test_a_parent_with_no_marginal_correlation_is_found():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 60))).add_prefix("v")
    data["v1"] += data["v0"]
    data["v2"] += data["v1"] - data["v0"] + data["v3"]
    assert {"v0", "v2"} in [
        set(pair) for pair in fit(data, "search").edges()[["source", "target"]].to_numpy()
    ]


def test_dependence_between_columns_of_many_levels_is_found():
    rng = np.random.default_rng(0)
    cells = rng.integers(40, size=(3000, 4))
    cells[:, 1] = np.where(rng.random(3000) < 0.5, cells[:, 0], cells[:, 1])
    edges = fit(pd.DataFrame(cells, columns=list(NAMES)).map("s{}".format), "search").edges()
    assert edges[["source", "target"]].to_numpy().tolist() == [["a", "b"]]


def test_joining_takes_the_better_of_each_part_and_makes_no_cycle():
    first = {"arcs": np.array([[0, 1], [2, 3]]), "scores": np.array([0.0, 5, 0, 1])}
    second = {"arcs": np.array([[1, 0], [3, 2]]), "scores": np.array([4.0, 0, 3, 0])}
    joined = joining.join(first, second)
    assert joined["arcs"].tolist() == [[0, 1], [3, 2]]
    assert joined["scores"].sum() == 8


def test_the_search_lists_the_equivalence_class_with_its_coefficients():
    a, b, c, d, e = np.random.default_rng(0).normal(size=(5, 3000))
    data = pd.DataFrame({"a": a, "b": b, "c": a - b + c, "d": d, "e": 2 * d + e})
    result = fit(data, "search")
    edges = result.edges(details=True).set_index(["source", "target"])
    assert edges["directed"].to_dict() == {("d", "e"): False, ("a", "c"): True, ("b", "c"): True}
    z = data / data.std()
    expected = np.linalg.lstsq(z[["a", "b"]] - z[["a", "b"]].mean(), z["c"])[0]
    np.testing.assert_allclose(edges["standardised"][[("a", "c"), ("b", "c")]], expected, rtol=1e-3)
    np.testing.assert_allclose(result.precision().toarray(), np.linalg.inv(data.cov()), atol=0.08)

    ratio = data["c"].std() / data["a"].std()
    arc = fit(data, "dag-mcmc", iterations=500).edges().set_index(["source", "target"]).loc["a", "c"]
    error = ratio * math.sqrt((1 - expected @ expected) / 3000)
    assert arc["weight"] == pytest.approx(ratio * expected[0], abs=0.003)
    assert arc["upper"] - arc["lower"] == pytest.approx(2 * 1.96 * error, rel=0.1)


@pytest.mark.parametrize("method", ["search", "dag-mcmc"])
@pytest.mark.parametrize("seed", range(4))
def test_a_weight_is_the_slope_of_the_target_on_the_source_in_the_datas_units(method, seed):
    rng = np.random.default_rng(seed)
    x, y, z = rng.normal(size=(3, 2000))
    dosed = rng.random(2000) < 0.3
    data = pd.DataFrame({"x": x, "y": 200 * x + 100 * y, "z": z + 3 * dosed, "dosed": dosed})
    edges = fit(data.iloc[:, :: (-1) ** seed], method, seed=seed).edges()
    slopes = {("x", "y"): 200, ("y", "x"): 0.004, ("dosed", "z"): 3, ("z", "dosed"): 3}
    assert edges["weight"].tolist() == pytest.approx(
        [slopes[row.source, row.target] for row in edges.itertuples()], rel=0.06
    )
    assert len(edges) == 2


def test_the_consensus_is_acyclic_and_keeps_reversible_edges():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 6))  # a clique: every arc has probability 1/2
    for seed in range(3):
        edges = fit(data, "dag-mcmc", iterations=200, seed=seed).edges()
        assert len(edges) == 15
        assert nx.is_directed_acyclic_graph(nx.from_pandas_edgelist(edges, create_using=nx.DiGraph))


@pytest.mark.filterwarnings("ignore:.*hidden factors")
def test_chains_that_disagree_are_reported():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 30)) + rng.normal(size=(500, 30))
    with pytest.warns(dgm.DgmWarning, match="chains disagree"):
        result = fit(data, "dag-mcmc", iterations=20, chains=2)
    assert result.edges(details=True)["rhat"].max() > 1.1


@pytest.mark.filterwarnings("ignore:.*chains disagree")
def test_a_small_table_runs_until_its_chains_agree():
    data = dgm.simulate("dag", p=24, n=80, seed=2).data
    result, brief = fit(data, "dag-mcmc"), fit(data, "dag-mcmc", iterations=400)
    assert result.info["mc_error"] <= 0.05 < brief.info["mc_error"]


@pytest.mark.parametrize("seed", range(3))
def test_levels_shorten_the_search_for_cycles_and_miss_none(seed):
    p, rng, graph = 12, np.random.default_rng(seed), nx.empty_graph(12, nx.DiGraph)
    dag = Dag(np.zeros((p, p), np.int64), np.zeros(p, np.int64), np.zeros(p))
    scratch = np.zeros((3, p), np.int64)
    scratch[2] = rng.permutation(p)
    for source, target in (rng.choice(p, 2, replace=False) for _ in range(60)):
        if not graph.has_edge(source, target) and not graph.has_edge(target, source):
            assert closes_cycle(dag, source, target, scratch) == nx.has_path(graph, target, source)
            if not nx.has_path(graph, target, source):
                graph.add_edge(source, target)
                dag.parents[target, dag.sizes[target]] = source
                dag.sizes[target] += 1


@every_learner
@settings(max_examples=5)
@given(seed=st.integers(0, 999))
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_knowledge_always_holds(method, options, seed):
    data = dgm.simulate("dag", n=300, p=8, degree=4, seed=seed).data
    v = np.random.default_rng(seed).permutation(data.columns).tolist()
    knowledge = {
        "required_arcs": [(v[0], v[1]), (v[1], v[2])],
        "required_edges": [(v[3], v[4])],
        "forbidden_edges": [(v[0], v[5])],
        "forbidden_arcs": [("*", v[6])],
        "tiers": [[v[7]], v[:3]],
    }
    result = fit(data, method, knowledge=knowledge, **options)
    edges = result.edges()
    listed = set(zip(edges["source"], edges["target"], strict=True))
    listed |= {(row.target, row.source) for row in edges.itertuples() if not row.directed}
    for arcs in (listed, set(result.network().arcs)):
        assert {(v[0], v[1]), (v[1], v[2])} <= arcs
        assert {(v[3], v[4]), (v[4], v[3])} & arcs
        assert not {(v[1], v[0]), (v[2], v[1]), (v[0], v[5]), (v[5], v[0]), *product(v[:3], [v[7]])} & arcs
        assert v[6] not in [target for _, target in arcs]


@pytest.mark.parametrize("method", ["search", "dag-mcmc"])
def test_units_order_and_covariance_input_change_nothing(method):
    data = dgm.simulate("dag", n=400, p=7, degree=3, seed=2).data

    def found(table, **options):
        result = fit(table, method, **options)
        if method == "search":
            return pd.Series({(*sorted(row[:2]), row[0] * row[-1]): 1 for row in result.edges().to_numpy()})
        return result.edges(threshold=0).set_index(["source", "target"])["probability"]

    expected = found(data)
    for other in (
        found((data * 10.0 ** np.arange(-3, 4) + 7).iloc[:, ::-1]),
        found(data.cov(), covariance=400),
    ):
        assert other.sub(expected, fill_value=0).abs().max() < 0.04


@every_learner
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize("score", ["auto", "bic"])
def test_constant_and_duplicate_columns(method, options, score):
    data = four_columns("mixed").assign(flat=1.5, same="x", twin=lambda table: 2 * table["c"])
    result = fit(data, method, score=score, **options)
    pairs = [set(pair) for pair in result.edges()[["source", "target"]].to_numpy()]
    assert {"c", "twin"} in pairs
    assert not {"flat", "same"} & set().union(*pairs)
    assert math.isfinite(result.info["log_score"])
    assert fit(data[["flat", "c"]], method, score=score, **options).edges().empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "bdeu"}, "these columns are continuous"),
        ({"score": "bge", "columns": ["a", "b"]}, "every column was read as categories"),
        (
            {"knowledge": {"required_arcs": [("a", "d"), ("b", "d")]}, "max_parents": 1},
            "more than --max-parents",
        ),
        ({"knowledge": {"required_edges": list(combinations(NAMES, 2))}, "max_parents": 2}, "No room"),
    ],
)
@pytest.mark.parametrize("method", ["search", "dag-mcmc"])
def test_impossible_requests_are_refused(method, options, message):
    with pytest.raises(dgm.InputError, match=message):
        fit(four_columns("mixed"), method, **options)


@pytest.mark.parametrize("method", ["search", "dag-mcmc"])
def test_a_wrong_score_is_refused_before_gaps_are_filled(tmp_path, method):
    data = four_columns("mixed").mask(np.eye(60, 4, dtype=bool))
    with pytest.raises(dgm.InputError, match="these columns are continuous"):
        fit(data, method, score="k2", out=tmp_path / "run")
    assert fit(data, method, score="bic", out=tmp_path / "run").info["score"] == "bic"


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize(
    ("method", "p", "short", "long"),
    [
        ("search", 40, {"restarts": 1}, {"restarts": 3}),
        ("dag-mcmc", 8, {"iterations": 620, "chains": 2}, {"iterations": 1100, "chains": 5}),
        ("dag-mcmc", 24, {"iterations": 300, "chains": 1}, {"iterations": 600, "chains": 2}),
    ],
)
def test_an_extended_run_equals_a_fresh_one(tmp_path, monkeypatch, method, p, short, long):
    monkeypatch.setattr(plan, "STRETCH_MOVES", 1)
    data = dgm.simulate("dag", n=150, p=p, degree=3).data
    dgm.fit(data, method, out=tmp_path / "extended", workers=1, **short)
    dgm.fit(data, method, out=tmp_path / "extended", workers=1, **long)
    dgm.fit(data, method, out=tmp_path / "fresh", workers=2, **long)
    assert (tmp_path / "extended/edges.csv").read_bytes() == (tmp_path / "fresh/edges.csv").read_bytes()


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize(
    ("method", "p", "options"),
    [
        ("search", 60, {"restarts": 1}),
        ("search", 400, {"algorithm": "hill-climbing"}),
        ("dag-mcmc", 6, {"iterations": 1000, "chains": 1}),
    ],
)
def test_a_run_stopped_at_every_checkpoint_gives_the_same_edges(tmp_path, monkeypatch, method, p, options):
    monkeypatch.setattr(plan, "STRETCH_MOVES", 1)
    data = dgm.simulate("dag", n=400, p=p, degree=4).data
    expected, save, stops = fit(data, method, **options).edges(), Unit.checkpoint, 0

    def stop(unit, state, final=False):
        save(unit, state, final=True)
        raise dgm.RunError("stopped")

    monkeypatch.setattr(Unit, "checkpoint", stop)
    while stops < 60:
        try:
            found = fit(data, method, out=tmp_path / "run", **options).edges()
            break
        except dgm.RunError:
            stops += 1
    assert 0 < stops < 60
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
