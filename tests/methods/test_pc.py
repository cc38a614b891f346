import itertools
import json
import logging
import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dgm
from dgm.graphs import Graph
from dgm.graphs.equivalence import equivalence_class
from dgm.independence import Oracle, ci_test
from dgm.methods.constraint import batches, budget, revision, skeleton, units
from dgm.methods.constraint.orientation import Orientation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEEDS = st.integers(0, 10**6)
RULES = st.sampled_from(["max-p", "majority", "conservative", "first"])
BNLEARN = {"zf": {}, "mi": {"degrees": "all"}, "mi-adf": {"rows_per_cell": 5}, "fisherz": {}, "gsq": {}}


def pc(data, **options):
    return dgm.fit(data, method="pc", workers=1, transform="none", **options)


def graph_of(result):
    return Graph.from_edges(result.edges(), result.names)  # which refuses a directed cycle


def sample(seed, p=8, n=200, density=0.35, categories=0):
    """Data from a random DAG, with the first few columns cut into three categories."""
    rng = np.random.default_rng(seed)
    weights = (
        np.triu(rng.random((p, p)) < density, 1) * rng.uniform(0.4, 1, (p, p)) * rng.choice([-1, 1], (p, p))
    )
    names = [f"v{j}" for j in rng.permutation(p)]
    data = pd.DataFrame(rng.normal(size=(n, p)) @ np.linalg.inv(np.eye(p) - weights), columns=names)
    data = data[sorted(names)]
    for name in data.columns[:categories]:
        data[name] = pd.qcut(data[name], 3, labels=list("abc")).astype(str)
    return data, Graph([(names[a], names[b]) for a, b in np.argwhere(weights)], nodes=data.columns)


def test_the_peers_graphs(shared):
    folder = shared / "reference/directed"
    for peer in ("bnlearn", "causallearn"):
        for case in json.loads((folder / f"pc_{peer}.json").read_text()):
            found = graph_of(pc(folder / f"{case['data']}.csv", alpha=case["alpha"], **BNLEARN[case["test"]]))
            assert set(map(frozenset, found.arcs + found.edges)) == set(map(frozenset, case["skeleton"])), (
                case
            )
            if case.get("same_with_columns_reversed") and not case["colliders_skipped"]:
                assert found == Graph(case["directed"], case["undirected"], found.nodes), case


@settings(max_examples=40)
@given(SEEDS, st.sampled_from([0.2, 0.4, 0.7]), RULES, st.sampled_from(["stable", "classic"]))
def test_the_oracle_gives_the_equivalence_class(seed, density, colliders, variant):
    data, dag = sample(seed, n=30, density=density)
    result = pc(data, test=Oracle(dag), colliders=colliders, variant=variant)
    assert graph_of(result) == dag.equivalence_class()
    ours, theirs = graph_of(result).to_networkx(), result.to_networkx()
    assert set(ours.edges(data="directed")) == set(theirs.edges(data="directed"))
    assert Graph(result.network().arcs, nodes=dag.nodes).is_equivalent(dag)
    assert result.tables["conflicts"].empty
    for a, b in itertools.combinations(dag.nodes, 2):
        why = result.why(a, b)
        assert why.adjacent or dag.d_separated(a, b, why.given)


@given(SEEDS)
def test_the_oracle_with_true_knowledge_gives_the_narrowed_class(seed):
    data, dag = sample(seed, n=30, density=0.5)
    tiers = {name: place // 3 for place, name in enumerate(dag.topological_order()) if place % 4}
    result = pc(data, test=Oracle(dag), knowledge={"tiers": tiers, "required_arcs": dag.arcs[:1]})
    fixed = [arc == dag.arcs[0] or tiers.get(arc[0], 9) < tiers.get(arc[1], -1) for arc in dag.arcs]
    pairs, directed = equivalence_class(8, [list(map(dag.nodes.index, arc)) for arc in dag.arcs], fixed)
    names = np.array(dag.nodes, object)[pairs]
    assert graph_of(result) == Graph(names[directed], names[~directed], dag.nodes)


@given(SEEDS, st.sampled_from([0, 0, 3, 12]), RULES)
def test_the_order_of_the_columns_changes_nothing(seed, categories, colliders):
    data, _ = sample(seed, p=12, n=120, categories=categories)
    shuffled = data.sample(frac=1, axis=1, random_state=seed)
    first, second = (pc(table, alpha=0.1, colliders=colliders) for table in (data, shuffled))
    assert graph_of(first) == graph_of(second)
    assert set(first.network().arcs) == set(second.network().arcs)
    pd.testing.assert_frame_equal(first.tables["conflicts"], second.tables["conflicts"])
    np.testing.assert_allclose(*(np.sort(result.edges().weight) for result in (first, second)), atol=1e-9)
    assert all(
        first.why(*pair).given == second.why(*pair).given
        for pair in itertools.combinations(data.columns[:5], 2)
    )


@given(SEEDS, st.sampled_from([0, 12]))
def test_nor_do_their_names(seed, categories):
    data, _ = sample(seed, p=12, n=120, categories=categories)
    swap = dict(zip(data.columns, data.columns[::-1], strict=True))
    renamed = pc(data.rename(columns=swap), alpha=0.1).edges().replace({"source": swap, "target": swap})
    assert Graph.from_edges(renamed, data.columns) == graph_of(pc(data, alpha=0.1))


@settings(max_examples=50)
@given(SEEDS)
def test_even_false_knowledge_holds_in_the_output(seed):
    data, _ = sample(seed, density=0.6)
    rng = np.random.default_rng(seed)
    order = rng.permutation(data.columns).tolist()
    pairs = [tuple(pair) for pair in rng.permutation(list(itertools.combinations(order, 2))).tolist()]
    tiers = {name: place // 3 for place, name in enumerate(order) if rng.random() < 0.4}
    known = {
        "required_arcs": pairs[:2],
        "required_edges": pairs[2:4],
        "forbidden_edges": pairs[4:7],
        "tiers": tiers,
    }
    known["forbidden_arcs"] = [pair[:: rng.choice([1, -1])] for pair in pairs[7:]]
    result = pc(data, alpha=0.2, knowledge=known)
    found = graph_of(result)
    possible = {*found.arcs, *found.edges, *(edge[::-1] for edge in found.edges)}
    assert set(known["required_arcs"]) <= set(found.arcs)
    assert all({pair, pair[::-1]} & possible for pair in known["required_edges"])
    assert not any({pair, pair[::-1]} & possible for pair in known["forbidden_edges"])
    assert possible.isdisjoint(known["forbidden_arcs"])
    assert not any(tiers.get(a, -1) > tiers.get(b, 9) for a, b in possible)
    assert set(result.network().arcs) <= possible


def test_a_forbidden_edge_makes_no_collider():
    data = sample(0, p=3)[0].set_axis(list("abc"), axis=1)
    triangle = Oracle(Graph([("a", "b"), ("b", "c"), ("a", "c")]))
    result = pc(data, test=triangle, knowledge={"forbidden_edges": [("a", "c")]})
    assert graph_of(result) == Graph(edges=[("a", "b"), ("b", "c")])
    assert "forbids" in str(result.why("c", "a"))


def test_knowledge_that_forces_a_cycle_costs_the_weakest_edge():
    covariance = pd.DataFrame([[1, 0.7, 0.2], [0.7, 1, 0.6], [0.2, 0.6, 1]], list("abc"), list("abc"))
    data = pd.DataFrame(
        np.random.default_rng(0).multivariate_normal([0] * 3, covariance, 2000), columns=list("abc")
    )
    result = pc(data, knowledge={"forbidden_arcs": [("b", "a"), ("c", "b"), ("a", "c")]})
    assert graph_of(result) == Graph([("a", "b"), ("b", "c")])
    assert "cycle" in str(result.why("a", "c"))


@pytest.mark.parametrize(("evidence", "arcs"), [([2, 1], [[0, 1], [2, 1]]), ([1, 1], [[0, 1], [3, 2]])])
def test_colliders_in_conflict_are_listed(evidence, arcs):
    orientation = Orientation(4, np.array([[0, 1], [1, 2], [2, 3]]))
    orientation.follow_colliders(np.array([[0, 1, 2], [1, 2, 3]]), np.array(evidence, float))
    orientation.follow_rules()
    assert orientation.graph.arcs().tolist() == arcs
    assert [conflict.middle for conflict in orientation.conflicts] == ([1, 2] if evidence == [1, 1] else [2])


def test_sets_can_be_taken_up_anywhere():
    expected = sorted(itertools.combinations(range(8, -1, -1), 4))
    for start, stop in [(0, math.comb(9, 4)), (17, 90), (125, 126)]:
        sets = np.concatenate(list(batches.chunks(batches.SetRange(4, start, stop), 2, 20)))
        assert list(map(tuple, sets.tolist())) == expected[start:stop]


def test_a_hub_is_shared_between_units(monkeypatch, tmp_path):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(2000, 14))
    values[:, 0] += values[:, 1:].sum(axis=1)
    whole = pc(values)
    monkeypatch.setattr(batches, "UNIT_SECONDS", 3e-5)
    split = pc(values, out=tmp_path / "run")
    assert len(list((tmp_path / "run").rglob("depth-6/*.npz"))) > 3
    assert graph_of(split).parents("v0") == {f"v{j}" for j in range(1, 14)}
    pd.testing.assert_frame_equal(whole.edges(details=True), split.edges(details=True))


def test_weights_and_precision_are_those_of_least_squares():
    rng = np.random.default_rng(2)
    a, b, d = rng.normal(size=(3, 500))
    c, e = 2 * a - b + rng.normal(size=500), d + rng.normal(size=500)
    data = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e})
    result = pc(data)
    weights = result.edges().set_index(["source", "target"]).weight
    slopes = np.linalg.lstsq(np.column_stack([a, b, np.ones(500)]), c)[0]
    assert weights.to_dict() == pytest.approx(
        {("a", "c"): slopes[0], ("b", "c"): slopes[1], ("d", "e"): np.corrcoef(d, e)[0, 1]}
    )
    np.testing.assert_allclose(result.precision().toarray()[2, :3], np.linalg.inv(data[list("abc")].cov())[2])
    assert result.why("a", "b").p_value == pytest.approx(stats.pearsonr(a, b).pvalue, 0.01)
    assert graph_of(pc(data.cov(), covariance=500)) == graph_of(result)


def test_genes_and_a_treatment():
    rng = np.random.default_rng(3)
    dose, noise = rng.integers(3, size=600), rng.normal(size=(4, 600))
    response = (dose == 1) + noise[0] + noise[1]
    data = pd.DataFrame({"dose": np.array(["none", "low", "high"])[dose], "g1": noise[0], "g2": response})
    result = pc(data.assign(g3=response + noise[2], g4=(dose == 1) + noise[3]))
    assert result.info["test"] == "conditional-gaussian"
    assert graph_of(result) == Graph([("dose", "g2"), ("g1", "g2"), ("g2", "g3")], [("dose", "g4")])


def test_a_wide_run_explains_pairs_that_it_does_not_list(monkeypatch):
    data, _ = sample(4, density=0.2)
    full = pc(data)
    monkeypatch.setattr(units, "LISTED_COLUMNS", 0)
    short = pc(data)
    assert graph_of(short) == graph_of(full)
    pairs = list(itertools.combinations(data.columns, 2))
    assert [short.why(*pair).given for pair in pairs] == [full.why(*pair).given for pair in pairs]
    assert any(short.why(*pair).p_value is None for pair in pairs)


def test_the_bootstrap_leaves_the_explanations_alone():
    data, _ = sample(4, n=60)
    plain, resampled = pc(data), pc(data, bootstrap=10)
    assert not resampled.estimate.edges.selected.all()
    assert all(plain.why(*pair) == resampled.why(*pair) for pair in itertools.combinations(data.columns, 2))


def test_collinear_and_constant_columns():
    data, _ = sample(5, p=4, density=0)
    with pytest.warns(dgm.DgmWarning) as caught:
        result = pc(data.assign(total=data.v0 + data.v1, copy=data.v2, flat=1.5))
    assert any("collinear" in str(warning.message) for warning in caught)
    assert graph_of(result) == Graph([("v0", "total"), ("v1", "total")], [("v2", "copy")], result.names)
    assert np.isfinite(result.edges().weight).all()


@pytest.mark.filterwarnings("ignore:.*are copies")
@pytest.mark.parametrize("noise", [0.003, 0.1])
@pytest.mark.parametrize("treated", [False, True])
def test_near_copies_do_not_hide_each_others_edges(noise, treated):
    a, *errors = np.random.default_rng(9).normal(size=(5, 500))
    b = (a > 0 if treated else a) + errors[0]
    data = pd.DataFrame({"a": a > 0 if treated else a, "b": b, "c": b + errors[1]})
    edges = pc(data.assign(b2=b + noise * errors[2], b3=noise * errors[3] - b)).edges()
    joined = {
        frozenset((source[0], target[0])) for source, target in zip(edges.source, edges.target, strict=True)
    }
    assert joined == {frozenset("ab"), frozenset("b"), frozenset("bc")}


@pytest.mark.parametrize("categories", [0, 1, 3])
@pytest.mark.parametrize("colliders", ["max-p", "first"])
def test_exact_copies_share_edges_and_add_no_sets_or_colliders(categories, colliders):
    chain = pd.DataFrame(np.random.default_rng(10).normal(size=(300, 3)).cumsum(axis=1), columns=list("bac"))
    for name in "abc"[:categories]:
        chain[name] = (chain[name] > 0).astype(int)
    if categories == 1:
        chain["b"], chain["c"] = 2 * chain.a.to_numpy() + np.random.default_rng(11).normal(size=(2, 300))
    data = chain.assign(**{f"a{k}": k - chain.a for k in range(12)})
    with pytest.warns(dgm.DgmWarning) as caught:
        result = pc(data, colliders=colliders)
    assert any("are copies" in str(warning.message) for warning in caught)
    assert graph_of(result) == Graph(edges=set(itertools.combinations(data.columns, 2)) - {("b", "c")})
    assert result.info["max_depth"] <= 2


def test_a_constant_column_is_independent_of_a_category():
    dose = np.random.default_rng(12).integers(3, size=200)
    data = pd.DataFrame({"k1": 1.5, "dose": np.array(list("abc"))[dose], "k2": 2.5})
    data["gene"] = dose + np.random.default_rng(13).normal(size=200)
    with pytest.warns(dgm.DgmWarning, match="Constant"):
        assert graph_of(pc(data)) == Graph(edges=[("dose", "gene")], nodes=data.columns)
    assert ci_test(data, "k1", "dose", "gene").p_value == 1


def test_too_few_rows_stop_the_search():
    with pytest.warns(dgm.DgmWarning) as caught:
        result = pc(sample(6, n=5)[0], alpha=0.9999)
    assert any("5 rows are too few" in str(warning.message) for warning in caught)
    assert result.info["max_depth"] == 1


def test_a_long_depth_that_was_asked_for_is_announced(monkeypatch, caplog):
    monkeypatch.setattr(skeleton, "NOTICE_SECONDS", 0)
    with caplog.at_level(logging.WARNING, "dgm"):
        assert pc(sample(7, density=0.8, n=1000)[0], max_depth=2).info["max_depth"] == 2
    assert "--max-depth 1 would stop before it" in caplog.text


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize("variant", ["stable", "classic"])
def test_a_hub_is_cut_short_and_the_run_says_so(monkeypatch, tmp_path, variant):
    monkeypatch.setattr(budget, "SECONDS", 0)
    monkeypatch.setattr(budget, "SECONDS_PER_COLUMN", 0)
    monkeypatch.setattr(budget, "PIECE_TARGETS", 4)
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 21))).add_prefix("v")
    data.iloc[:, 1:19] += data[["v0"]].to_numpy()
    data["v20"] += data["v19"]
    options = {"alpha": 1e-4, "variant": variant}
    result = pc(data, out=tmp_path, **options)
    assert re.search(r"sets around 'v0'.* 18 of the 19 edges", " ".join(result.summary().split()))
    edges = result.edges(details=True).set_index(["source", "target"])["fully_tested"]
    assert edges.to_dict() == {("v0", f"v{j}"): False for j in range(1, 19)} | {("v19", "v20"): True}
    assert "too many" in str(result.why("v0", "v1"))
    assert result.tables["depths"]["untested"].sum() > 0

    options["max_depth"] = result.info["max_depth"]
    full = pc(data, out=tmp_path, **options)  # which must not reuse the bounded rounds
    assert full.edges(details=True)["fully_tested"].all()
    pd.testing.assert_frame_equal(full.edges(details=True), pc(data, **options).edges(details=True))


def test_the_default_level_follows_the_number_of_variables():
    noise = np.random.default_rng(0).normal(size=(200, 500))
    assert [pc(noise[:, :p]).info["alpha"] for p in (5, 100, 500)] == [0.01, 0.01, 0.002]


def test_a_deeper_run_continues_a_stored_one(tmp_path):
    data, _ = sample(8, p=15)
    pc(data, max_depth=1, out=tmp_path)
    done = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("depth-*/*.npz")}
    pc(data, max_depth=4, out=tmp_path)
    assert done and done == {path: path.stat().st_mtime_ns for path in done}
    stored, fresh = dgm.load(tmp_path), pc(data, max_depth=4)
    pd.testing.assert_frame_equal(stored.edges(), fresh.edges())
    assert all(stored.why("v0", name) == fresh.why("v0", name) for name in data.columns[1:])


def cancelling_paths():
    """a -> c is cancelled by a -> b -> c, so a and c look independent."""
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 2000))
    b += a
    return pd.DataFrame({"a": a, "b": b, "c": c + b - a, "d": d + a})


@pytest.mark.parametrize("tiers", [["a", "d", "b", "c"], [["a"], ["b", "d"], ["c"]]])
@pytest.mark.parametrize("all_pairs", [0, 300])
def test_earlier_parents_bring_back_an_edge_that_paths_cancel(monkeypatch, tiers, all_pairs):
    monkeypatch.setattr(revision, "ALL_PAIRS", all_pairs)
    result = pc(cancelling_paths(), knowledge={"tiers": tiers})
    assert set(graph_of(result).arcs) == {("a", "b"), ("a", "c"), ("b", "c"), ("a", "d")}
    assert "came back" in result.summary()


def test_a_self_lag_is_not_lost_to_a_cancelling_path():
    x, y = np.random.default_rng(0).normal(size=(2, 3000))
    for t in range(1, len(x)):
        x[t] += 0.7 * x[t - 1] - 0.7 * y[t - 1]
        y[t] += x[t]
    edges = pc(pd.DataFrame({"x": x, "y": y}), lags=1).edges()
    found = set(map(frozenset, zip(edges.source, edges.target, strict=True)))
    assert found == {frozenset(pair) for pair in [("x@1", "x"), ("y@1", "x"), ("x", "y")]}


@given(SEEDS, st.integers(1, 4))
def test_the_second_look_leaves_the_oracles_skeleton_and_explains_what_it_removes(seed, width):
    data, dag = sample(seed, density=0.5)
    knowledge = {"tiers": {name: place // width for place, name in enumerate(dag.topological_order())}}
    found = graph_of(pc(data, test=Oracle(dag), knowledge=knowledge))
    assert set(map(frozenset, found.arcs + found.edges)) == set(map(frozenset, dag.arcs))
    result = pc(data, knowledge=knowledge)
    for a, b in itertools.combinations(dag.nodes, 2):
        if not (why := result.why(a, b)).adjacent:
            assert ci_test(data, a, b, why.given).p_value == pytest.approx(why.p_value, 1e-3)
            assert why.p_value > 0.01


def test_only_arrows_beside_a_conflict_are_disputed():
    hidden, a, b, c, d, e, f, g = np.random.default_rng(0).normal(size=(8, 2000))
    columns = {"a": a, "b": a + b + hidden, "c": c + d + hidden, "d": d, "e": e, "f": f, "g": e + f + g}
    edges = pc(pd.DataFrame(columns)).edges(details=True)
    assert edges["disputed"].tolist() == (edges["directed"] & (edges["target"] != "g")).tolist()
    assert edges["disputed"].any()


def test_ratings_are_tested_as_numbers():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(1500, 6))
    latent[:, 5] += 0.3 * latent[:, :5].sum(axis=1)
    ratings = pd.DataFrame(np.digitize(latent, [-1.5, -0.75, 0, 0.75, 1.5]) + 1).add_prefix("v")
    assert graph_of(pc(ratings)) == Graph([(f"v{j}", "v5") for j in range(5)], nodes=ratings.columns)
    assert len(pc(ratings, test="g2").edges()) < 5
