import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dgm
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.scores import graph_score, log_bayes_factor, node_scores
from dgm.scores.prior import ArcPrior
from dgm.scores.scorer import evaluate, new_scorer
from dgm.scores.statistics import Score

RAW = {"score": "bge", "standardise": False}
BNLEARN = {
    "loglik": {"score": "loglik"},
    "bic": {"score": "bic"},
    "k2": {"score": "k2"},
    "bde_1": {"score": "bdeu"},
    "bde_10": {"score": "bdeu", "prior_rows": 10},
    "loglik_g": {"score": "loglik", "unbiased": True},
    "bic_g": {"score": "bic", "unbiased": True},
    "bge_mean": RAW,
    "bge_zero": RAW | {"centre": False},
    "bge_zero_mu5_w10": RAW | {"centre": False, "prior_rows": 5, "prior_df": 10},
}


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    group, x = rng.integers(3, size=90), rng.normal(5, 2, 90)
    y = (group - 1) * x + rng.normal(size=90) * (1 + group)
    flag = rng.random(90) < 0.2 + 0.3 * group
    return pd.DataFrame({"group": np.array(list("abc"))[group], "flag": flag, "x": x, "y": y})


def test_the_reference_scores_are_reproduced(shared):
    folder = shared / "reference" / "directed"
    for (name, score), rows in pd.read_csv(folder / "scores.csv").fillna("").groupby(["data", "score"]):
        arcs = [(parent, row.node) for row in rows.itertuples() for parent in row.parents.split()]
        found = node_scores(folder / f"{name}.csv", arcs, **BNLEARN[score])
        np.testing.assert_allclose(found[rows["node"]], rows["value"], rtol=1e-10, err_msg=f"{name} {score}")


@given(
    st.lists(st.integers(2, 20), min_size=2, max_size=4), st.integers(0, 99), st.sampled_from([0.1, 1, 30])
)
def test_bdeu_is_the_probability_of_predicting_row_after_row(levels, seed, prior_rows):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {f"v{j}": rng.permutation(np.arange(130) ** 2 // 130 % r) for j, r in enumerate(levels)}
    )
    child, *parents = data
    states, weight = data[child].nunique(), prior_rows / data.nunique().prod()
    in_cell = data.groupby([child, *parents]).cumcount()
    in_row = data.groupby(parents).cumcount()
    expected = np.log((in_cell + weight) / (in_row + states * weight)).sum()
    found = node_scores(
        data.map("s{}".format), [(parent, child) for parent in parents], "bdeu", prior_rows=prior_rows
    )
    assert found[child] == pytest.approx(expected, rel=1e-11)


def test_mixed_likelihood_and_bic_fit_one_regression_per_category(mixed):
    expected = 0.0
    for _, rows in mixed.groupby("group"):
        residuals = rows["y"] - np.polyval(np.polyfit(rows["x"], rows["y"], 1), rows["x"])
        expected += stats.norm.logpdf(residuals, scale=residuals.std(ddof=0)).sum()
    arcs = [("group", "y"), ("x", "y")]
    assert node_scores(mixed, arcs, "loglik")["y"] == pytest.approx(expected)
    assert node_scores(mixed, arcs, "bic")["y"] == pytest.approx(expected - 9 * math.log(90) / 2)


def test_mixed_bge_is_a_student_density_in_each_category(mixed):
    z = (mixed["y"] - mixed["y"].mean()) / mixed["y"].std()
    expected = -90 * math.log(mixed["y"].std())
    for _, cells in z.groupby(mixed["group"]):
        expected += stats.multivariate_t(shape=0.5 / 3 * (np.eye(len(cells)) + 1), df=3).logpdf(cells)
    assert node_scores(mixed, [("group", "y")])["y"] == pytest.approx(expected)


@pytest.mark.parametrize("score", ["bge", "bic", "loglik"])
def test_equivalent_dags_tie_and_units_cancel(mixed, score):
    common = [("group", "x"), ("group", "y")]
    first, second = [*common, ("x", "y"), ("group", "flag")], [*common, ("y", "x"), ("flag", "group")]
    assert graph_score(mixed, first, score) == pytest.approx(graph_score(mixed, second, score))
    rescaled = mixed.assign(x=1e6 * mixed["x"] + 1e9)
    assert graph_score(rescaled, first, score) == pytest.approx(
        graph_score(mixed, first, score) - 90 * math.log(1e6)
    )


def test_bayes_factors_priors_and_the_forms_of_a_graph(mixed):
    arcs = [("group", "y"), ("x", "y")]
    score = graph_score(mixed, arcs)
    assert log_bayes_factor(mixed, arcs, []) == pytest.approx(score - graph_score(mixed, nx.DiGraph()))
    assert graph_score(mixed, arcs, graph_prior="sparse") == pytest.approx(score - 2 * math.log(4))
    for graph in (nx.DiGraph(arcs), dgm.graphs.Graph(arcs), pd.DataFrame(arcs, columns=["source", "target"])):
        assert graph_score(mixed, graph) == score
    result = dgm.fit(mixed, "search", transform="none")
    assert graph_score(mixed, result.network()) == pytest.approx(result.info["log_score"])


def test_a_covariance_matrix_scores_like_its_rows(mixed):
    data = mixed[["x", "y"]]
    assert graph_score(data.cov(), [("x", "y")], covariance=90) == pytest.approx(
        graph_score(data, [("x", "y")])
    )


def test_a_score_does_not_depend_on_the_families_scored_before_it():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({f"c{j}": rng.choice(list("abc")[: 2 + j % 2], 200) for j in range(6)})
    table = open_table(data.assign(**{f"x{j}": rng.normal(size=200) for j in range(5)}), ReadOptions())

    def scorer():
        return new_scorer(table.cached(Score("bge")), ArcPrior.flat(11), 5, 4096)

    used = scorer()
    for _ in range(300):
        node, *parents = rng.permutation([np.arange(6), np.arange(6, 11), np.arange(4, 10)][rng.integers(3)])
        family = node, np.sort(parents), rng.integers(len(parents) + 1)
        assert evaluate(used, *family) == evaluate(scorer(), *family)


@pytest.mark.parametrize(
    ("change", "arcs", "options", "message"),
    [
        ({}, [("x", "z")], {}, "no column 'z'"),
        ({}, [("x", "y"), ("y", "x")], {}, "cycle"),
        ({}, [], {"score": "k2"}, "these columns are continuous"),
        ({}, [], {"iss": 1}, "does not take 'iss'"),
        ({}, [], {"prior_rows": 0}, "prior-rows"),
        ({"x": [np.nan, *np.linspace(0, 1, 89)]}, [], {}, "missing values"),
        ({"x": 0.5}, [], {}, "never vary"),
        ({"group": ["c", *"ab" * 44, "a"]}, [("group", "y")], {"score": "bic"}, "Too few rows"),
    ],
)
def test_bad_input_is_named(mixed, change, arcs, options, message):
    with pytest.raises(dgm.InputError, match=message):
        node_scores(mixed.assign(**change), arcs, **options)


def test_a_huge_table_is_refused():
    data = pd.DataFrame(np.random.default_rng(0).choice(list("abcd"), (60, 16))).add_prefix("v")
    with pytest.raises(dgm.InputError, match="table of 'v0'"):
        node_scores(data, [(name, "v0") for name in data.columns[1:]])
