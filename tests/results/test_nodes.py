"""Modules and central variables, against simulated truths, networkx and direct sampling."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dgm
from dgm.data.table import Column
from dgm.model.estimate import edge_table
from dgm.results.nodes.centrality import centralities
from dgm.results.nodes.modules import find_modules


def astray(found, truth):
    """How many variables are out of place, whether true modules were split or merged."""
    table = pd.crosstab(found, truth)
    return len(truth) - min(table.max(axis=0).sum(), table.max(axis=1).sum())


def random_edges(rng, p, count, **figures):
    pairs = np.unique(np.sort(rng.integers(p, size=(count, 2))), axis=0)
    source, target = pairs[pairs[:, 0] < pairs[:, 1]].T
    return edge_table(source, target, **{name: draw(len(source)) for name, draw in figures.items()})


def principal_loadings(data, count):
    left, values, _ = np.linalg.svd(((data - data.mean(axis=0)) / data.std(axis=0)).T, full_matrices=False)
    return left[:, :count] * values[:count] / np.sqrt(len(data))


@given(st.integers(0, 999))
def test_modules_are_the_blocks_that_edges_keep_to(seed):
    rng = np.random.default_rng(seed)
    block = rng.permutation(np.repeat(np.arange(5), [25, 20, 15, 10, 10]))
    edges = random_edges(rng, 80, 3000, weight=lambda count: rng.choice([-0.1, 0.1], count))
    edges = edges[(block[edges.source] == block[edges.target]) | (rng.random(len(edges)) < 0.02)]
    modules = find_modules(edges, np.empty((82, 0)), 500)
    assert astray(modules.number[:80], block) <= 1 and not modules.by_factor.any()
    assert modules.by_variable[80:].tolist() == ["unassigned"] * 2
    assert (np.diff(np.bincount(modules.number[:80])) <= 0).all()
    assert (find_modules(edges[::-1], np.empty((82, 0)), 500).number == modules.number).all()


@pytest.mark.parametrize(("groups", "factors"), [(6, 6), (6, 7), (6, 10), (2, 3)])
def test_a_group_that_one_factor_explains_is_a_module(groups, factors):
    """Beside a factor that is common to all, and edges that ignore the groups."""
    rng, (n, p) = np.random.default_rng(factors), (300, 240)
    group, sign = rng.integers(groups, size=p), rng.choice([-1, 1], p)
    common = rng.standard_normal((n, 1)) * rng.uniform(0.3, 0.9, p)
    own = rng.standard_normal((n, groups))[:, group] * rng.uniform(0.5, 1, p)
    loadings = principal_loadings(sign * (rng.standard_normal((n, p)) + common + own), factors)
    modules = find_modules(random_edges(rng, p, p, weight=lambda count: np.full(count, 0.3)), loadings, n)
    assert astray(modules.number, group) <= 0.03 * p and modules.by_factor[:groups].all()


def test_a_factor_that_moves_everything_leaves_the_modules_to_the_edges():
    block = np.arange(60) // 10
    edges = edge_table(*np.nonzero(np.triu(block[:, None] == block, 1)), weight=0.1)
    modules = find_modules(edges, np.random.default_rng(0).uniform(0.3, 0.8, (60, 1)), 300)
    assert astray(modules.number, block) == 0 and not modules.by_factor.any()


def test_a_broad_factor_still_groups_the_variables_that_it_mostly_explains():
    loadings = np.linspace(-0.9, 0.9, 100)[:, None] * np.linspace(-1, 1, 100)[:, None] ** 2
    loadings += 0.1 * np.sign(loadings)
    modules = find_modules(edge_table([], []), loadings, 300)
    assert ((modules.number == 0) == (abs(loadings[:, 0]) > 0.6)).all()


def test_the_sums_are_those_of_networkx(hostile):
    graph, nodes = hostile.to_networkx(), hostile.nodes.set_index("name")
    bridges = graph.edge_subgraph(
        edge for edge in graph.edges if nodes.module[edge[0]] != nodes.module[edge[1]]
    )
    assert nodes["degree"].to_dict() == dict(graph.degree) and bridges.number_of_edges()
    assert nodes["strength"].to_dict() == pytest.approx(dict(graph.degree(weight="abs_weight")))
    assert nodes["expected_influence"].to_dict() == pytest.approx(dict(graph.degree(weight="weight")))
    expected = dict.fromkeys(graph, 0) | dict(bridges.degree(weight="abs_weight"))
    assert nodes["bridge_strength"].to_dict() == pytest.approx(expected)


def test_intervals_and_hubs_agree_with_sampled_graphs():
    rng, p = np.random.default_rng(0), 100
    edges = random_edges(
        rng,
        p,
        600,
        probability=rng.random,
        weight=lambda count: rng.choice([-1, 1], count) * rng.uniform(0.1, 0.3, count),
    )
    edges = edges.assign(
        lower=edges.weight - 0.06, upper=edges.weight + 0.06, selected=edges.probability > 0.5
    )
    table = centralities(edges, np.sign(edges.weight.to_numpy()), np.zeros(p, int), np.zeros(p), 1000)
    present = rng.random((2000, len(edges))) < edges.probability.to_numpy()
    weights = present * rng.normal(edges.weight, 0.06 / 1.96, present.shape)
    ends = np.eye(p)[edges.source] + np.eye(p)[edges.target]
    for name, sums in {"strength": abs(weights) @ ends, "expected_influence": weights @ ends}.items():
        covered = (table[f"{name}_lower"].to_numpy() <= sums) & (sums <= table[f"{name}_upper"].to_numpy())
        assert covered.mean() == pytest.approx(0.95, abs=0.01) and covered.mean(axis=0).min() > 0.9
    strongest = (abs(weights) @ ends).argsort(axis=1).argsort(axis=1) >= 95
    np.testing.assert_allclose(table["hub_probability"], strongest.mean(axis=0), atol=0.07)


def test_two_arcs_are_one_link(posterior):
    nodes = posterior.nodes.set_index("name")
    assert nodes.loc["a", ["degree", "degree_lower", "degree_upper"]].tolist() == [1, 1, 1]
    assert nodes.loc["b", ["degree", "degree_lower", "degree_upper"]].tolist() == [2, 1, 2]


def test_predictability_is_the_r_squared_of_a_regression():
    data = dgm.simulate(n=400, p=5, graph="band", seed=1).data
    nodes = dgm.fit(data, "inverse", transform="none").nodes
    x, y = np.c_[np.ones(400), data.drop(columns="v2")], data["v2"]
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    assert nodes["predictability"][2] == pytest.approx(1 - residuals.var() / y.var(), abs=1e-4)
    assert nodes[["strength_lower", "hub_probability"]].isna().all(axis=None)  # it has no probabilities


@pytest.mark.parametrize(("probability", "said"), [(0.999, "Hubs, among"), (0.51, "No variable stands out")])
def test_a_hub_is_named_only_if_it_is_sure(make_result, probability, said):
    pairs = [(j, j + 1) for j in range(39)] + [(0, j) for j in (5, 10, 15, 20)]
    chances = [0.999] * 39 + [probability] * 4
    result = make_result(
        [f"v{j}" for j in range(40)], pairs, probability=chances, weight=0.3, lower=0.2, upper=0.4
    )
    assert said in result.summary() and ("'v0'" in result.summary()) == (probability > 0.9)


def test_a_model_that_does_not_fit_gives_no_intervals(hostile):
    assert hostile.nodes["strength_upper"].notna().all()
    hostile.estimate.misfit = True
    assert hostile.nodes["strength_upper"].isna().all() and "gives no uncertainty" in hostile.summary()


def test_every_run_writes_its_nodes(result, tmp_path):
    result.save(tmp_path)
    read = pd.read_csv(tmp_path / "nodes.csv", dtype={"name": str}, keep_default_na=False, na_values=[""])
    pd.testing.assert_frame_equal(read, result.nodes, check_dtype=False)
    assert {"name", "module", "degree", "strength"} < set(read)


def test_labels_are_stored_and_exported(arrows, tmp_path):
    arrows.columns = (Column("a", label="=TP53"), Column("b", label="MYC"), *arrows.columns[2:])
    arrows.save(tmp_path / "run")
    loaded = dgm.load(tmp_path / "run")
    assert loaded.nodes["label"].tolist() == ["=TP53", "MYC", "", "", ""]
    assert pd.read_csv(tmp_path / "run/nodes.csv")["label"][0] == "'=TP53"
    for suffix in ("graphml", "dot", "json", "csv", "svg", "html"):
        loaded.export(path := tmp_path / f"graph.{suffix}")
        assert "MYC" in path.read_text(encoding="utf-8")
    assert loaded.centrality(modules={"MYC": "x"})["module"][1] == "x"
    assert nx.read_graphml(tmp_path / "graph.graphml").nodes["c"]["label"] == "c"


@pytest.mark.parametrize(
    "given",
    [
        {"007": ["a", "b"], "NA": ["d", "absent"]},
        {"a": "007", "b": "007", "d": "NA", "e": None},
        pd.Series({"a": "007", "b": "007", "d": "NA"}),
        pd.DataFrame({"scale": ["007", "007", "NA"], "item": list("abd")}),
        "a,007\nb,007\nd,NA\n",
        "\ufeffname;note;Module\r\na;x;007\r\nb;y;007\r\nc;z;\r\nd;;NA\r\ne;;unassigned\r\n",
    ],
)
def test_your_own_modules(arrows, given, tmp_path):
    if isinstance(given, str):
        (tmp_path / "modules.csv").write_bytes(given.encode())
        given = tmp_path / "modules.csv"
    assert arrows.centrality(modules=given)["module"].tolist() == [
        "007",
        "007",
        "unassigned",
        "NA",
        "unassigned",
    ]


def test_spellings_of_a_module_are_one(arrows):
    modules = arrows.centrality(modules={"a": "Mood", "b": "mood", "c": "mood", "d": "mood."})["module"]
    assert modules.tolist() == ["mood"] * 4 + ["unassigned"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": ["a"], "y": ["a"]}, "'a' in two modules"),
        ({"x": ["A"]}, "none of the run's variables"),
        (pd.DataFrame({"name": ["a"], "x": [1], "y": [2]}), "head the latter 'module'"),
        (["x", "y"], "a dict such as"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_bad_modules(arrows, given, message):
    with pytest.raises(dgm.InputError, match=message):
        arrows.centrality(modules=given)
