"""Awkward data gives the graph of the clean data, and clean data is left alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scipy import stats

import dgm
from dgm import DgmWarning, InputError
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.engine.job import Job
from dgm.methods.registry import METHODS, Method
from dgm.model.dataset import Dataset
from dgm.model.estimate import Estimate, edge_table
from dgm.options import parse
from dgm.pipeline import stages
from dgm.pipeline.stages import run_stages
from dgm.prepare.columns.normality import abnormality
from dgm.prepare.options import PrepareOptions
from dgm.prepare.profile import shape_of


class Nothing(Method):
    def check(self, job, options):
        pass

    def fit(self, job, options):
        return Estimate(edge_table([], []))


def prepared(data, *, directed=False, logistic=False, folder=None, **options):
    """The table that a method would see, and what the user is told."""
    job = Job(Dataset.of(open_table(data, ReadOptions(), folder and folder / "data.zarr")), folder=folder)
    method = Nothing("", type(None), directed=directed, logistic=logistic)
    found, dataset, *_ = run_stages(job, parse(PrepareOptions, options), method, None)
    return dataset.nodes, found


def chain(n=600, p=30, rho=0.8, seed=0):
    """Columns of variance 1, each of which depends on the one before."""
    x = np.random.default_rng(seed).normal(size=(n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    return x


def errors(result):
    """How many edges differ from the chain's."""
    edges = result.edges()
    found = {frozenset(pair) for pair in zip(edges.source, edges.target, strict=True)}
    return len(found ^ {frozenset((f"v{j}", f"v{j + 1}")) for j in range(result.p - 1)})


def chosen(x, share, seed=1):
    return np.random.default_rng(seed).random(x.shape) < share


def test_shapes_and_tests_match_scipy():
    x = np.random.default_rng(0).gamma(3, size=(200, 4)) + 1e7
    x[0, 0] = np.nan
    shape = shape_of(x)
    np.testing.assert_allclose(shape.kurtosis, stats.kurtosis(x, nan_policy="omit"), rtol=1e-6)
    both = [test(x, nan_policy="omit").statistic for test in (stats.skewtest, stats.kurtosistest)]
    np.testing.assert_allclose(abnormality(shape), np.max(both, axis=0), rtol=1e-6)
    x = np.random.default_rng(0).standard_t(4, size=(200, 4))
    x = np.vstack([x, -x])
    np.testing.assert_allclose(abnormality(shape_of(x)), stats.kurtosistest(x).statistic, rtol=1e-6)


@pytest.mark.parametrize(("n", "p"), [(12, 300), (60, 5), (250, 500), (5000, 20)])
def test_normal_data_is_untouched(n, p):
    x = chain(n, p, 0.5) * np.geomspace(1e-8, 1e8, p)
    table, found = prepared(x)
    np.testing.assert_array_equal(table.read(), x)
    assert not found.notes + found.warnings


def test_reference_data_is_untouched(shared):
    for name in ("marks", "ecoli", "gene_expression", "coronary"):
        path = shared / "reference/undirected" / name / "data.csv"
        table, _ = prepared(path, transform="auto" if name == "marks" else "none")
        np.testing.assert_array_equal(table.read(), np.loadtxt(path, delimiter=",", skiprows=1))


def test_only_the_skewed_column_gets_normal_scores():
    x = chain(p=4)
    x[:, 2] **= 3
    table, found = prepared(x)
    scores = stats.norm.ppf((stats.rankdata(x, axis=0) - 0.5) / len(x))
    np.testing.assert_allclose(table.read(), np.where(np.arange(4) == 2, scores, x))
    assert found.tables["preparation"].name.tolist() == ["v2"]
    np.testing.assert_allclose(prepared(x, transform="rank")[0].read(), scores)
    np.testing.assert_array_equal(prepared(x, transform="none")[0].read(), x)


@pytest.mark.parametrize("unit", [1e-8, -3.0])
def test_a_lognormal_column_gets_a_smooth_map_whatever_its_origin(unit):
    x = chain(p=4)
    skewed = np.exp(2 * x)
    cells = prepared(skewed)[0].read()
    ranked = prepared(skewed, transform="rank")[0].read()
    standard = stats.zscore(x)
    assert np.std(cells - standard) < np.std(ranked - standard)
    np.testing.assert_allclose(prepared(unit * (skewed + 7))[0].read(), np.sign(unit) * cells, atol=1e-6)


def test_an_outlier_is_replaced_and_little_else_changes():
    x = chain(p=4)
    wild = x.copy()
    wild[0, 1] = 500
    cells = prepared(wild)[0].read()
    np.testing.assert_array_equal(cells[:, [0, 2, 3]], x[:, [0, 2, 3]])
    np.testing.assert_allclose(cells[1:], x[1:], atol=0.01)
    assert abs(cells[0, 1] - x[0, 1]) < 2


def test_a_mixture_over_a_category_is_not_transformed():
    frame = pd.DataFrame(chain(p=3)).assign(treated=np.arange(600) % 10 == 0)
    frame[0] += 8 * frame.treated
    np.testing.assert_array_equal(prepared(frame, directed=True)[0].read(), frame.astype(float))


AWKWARD = {
    "gaps": lambda x: np.where(chosen(x, 0.15), np.nan, x),
    "gaps that depend on a neighbour": lambda x: np.where(
        chosen(x, 0.5) & (np.roll(x, 1, axis=1) > 0) & (np.arange(x.shape[1]) % 2 == 1), np.nan, x
    ),
    "skew": lambda x: np.exp(2 * x),
    "wild cells": lambda x: np.where(chosen(x, 0.003), 100 * x, x),
    "ordinal": lambda x: np.digitize(x, [-0.8, 0, 0.8]),
    "counts": lambda x: np.floor(np.exp(x)),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_data_keeps_the_graph(kind):
    assert errors(dgm.fit(AWKWARD[kind](chain(2000)), workers=1)) <= 2


@pytest.mark.parametrize("method", ["quasi-bayes", "shrinkage"])
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_independent_sparse_counts_give_no_graph(method):
    counts = np.random.default_rng(0).poisson(np.repeat([0.05, 0.4], 100), (100, 200))
    assert len(dgm.fit(counts, method, workers=1).edges()) <= 5


@pytest.mark.parametrize("tall", [False, True])
def test_filling_keeps_the_covariance_and_the_complete_columns(tall, request):
    if tall:
        request.getfixturevalue("small_memory").FEWEST_SAMPLED = 2500
    x = chain(6000, 5)
    gaps = (x[:, :1] > 0) & chosen(x, 0.6) & (np.arange(5) > 0)
    cells = prepared(np.where(gaps, np.nan, x))[0].read()
    np.testing.assert_array_equal(cells[:, 0], x[:, 0])
    np.testing.assert_allclose(np.cov(cells.T), np.cov(x.T), atol=0.07)
    np.testing.assert_allclose(cells.mean(axis=0), x.mean(axis=0), atol=0.05)


def test_gaps_widen_intervals():
    x = chain(p=4, rho=0.3)
    full, half = (dgm.fit(data, workers=1).edges() for data in (x, np.where(chosen(x, 0.3), np.nan, x)))
    assert (half.upper - half.lower).mean() > 1.25 * (full.upper - full.lower).mean()


def test_gaps_among_categories_respect_an_interaction():
    rng = np.random.default_rng(0)
    a, b = rng.choice(3, (2, 3000), p=[0.5, 0.3, 0.2])
    codes = np.column_stack([a, b, (a + b) % 3])
    cells = prepared(np.where(chosen(codes, 0.1), np.nan, codes), directed=True)[0].read()
    assert np.mean((cells[:, 0] + cells[:, 1]) % 3 == cells[:, 2]) > 0.98


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_every_method_takes_a_mixed_table_with_gaps(method):
    x = chain(400, 5)
    frame = pd.DataFrame(x).add_prefix("v").assign(v0=x[:, 0] > 0, v2=np.exp(x[:, 2]), same=1)
    frame["v4"] = np.digitize(x[:, 4], [-0.5, 0.5])
    result = dgm.fit(frame.mask(chosen(frame, 0.1)), method, workers=1)
    edges = result.edges()
    assert {"v1", "v2"} in [{*pair} for pair in zip(edges.source, edges.target, strict=True)]
    assert "same" not in {*edges.source, *edges.target}
    assert "Constant columns stay as isolated nodes: 'same'" in result.summary()


def test_a_network_answers_in_the_original_units():
    x = np.exp(chain(2000, 3)) * 1000
    drawn = dgm.fit(x, "search", workers=1).network().sample(4000, seed=0)
    np.testing.assert_allclose(np.quantile(drawn.v1, [0.1, 0.9]), np.quantile(x[:, 1], [0.1, 0.9]), rtol=0.1)


@pytest.mark.parametrize("tall", [False, True])
def test_covariates_leave_the_residual_covariance(tall, request):
    if tall:
        request.getfixturevalue("small_memory").FEWEST_SAMPLED = 100
    rng = np.random.default_rng(0)
    batch, age = rng.integers(4, size=300), rng.normal(50, 9, 300)
    x = chain(300, 4) + 9 * rng.normal(size=(4, 4))[batch] + 0.1 * age[:, None]
    frame = pd.DataFrame(x).assign(batch=np.array([*"abcd"])[batch], age=age)
    table, _ = prepared(frame, covariates="batch,age")
    design = np.column_stack([np.eye(4)[batch], age])
    residuals = x - design @ np.linalg.lstsq(design, x)[0]
    assert (table.n, table.p) == (300 if tall else 296, 4)
    np.testing.assert_allclose(np.cov(table.read().T) * (table.n - 1), residuals.T @ residuals)
    np.testing.assert_allclose(table.read().mean(axis=0), x.mean(axis=0))


def test_covariates_with_gaps_elsewhere_and_knowledge():
    batch = np.arange(600) % 3
    x = chain(p=10) + 3 * np.random.default_rng(0).normal(size=(3, 10))[batch]
    frame = pd.DataFrame(np.where(chosen(x, 0.1), np.nan, x)).add_prefix("v")
    frame.insert(0, "batch", batch)
    result = dgm.fit(frame, covariates="batch", knowledge={"forbidden_edges": [("v0", "v1")]}, workers=1)
    edges = result.edges()
    assert ("v0", "v1") not in set(zip(edges.source, edges.target, strict=True))
    assert errors(result) <= 3


def test_a_hub_is_not_a_hidden_factor():
    x = np.random.default_rng(0).normal(size=(500, 80))
    x[:, 1:] += 0.7 * x[:, :1]
    assert not prepared(x)[1].warnings


def test_a_graph_of_small_hubs_has_no_hidden_factor():
    for seed in range(12):
        assert not prepared(dgm.simulate(graph="hub", seed=seed).data)[1].warnings


def test_rounding_to_small_whole_numbers_invents_no_edges():
    x = np.round(2.2 * chain(2000, 12, 0.98))
    assert errors(dgm.fit(x, workers=1)) <= 1 < errors(dgm.fit(x, transform="none", workers=1))


def test_discretise():
    x = chain(p=2)
    table, found = prepared(x, directed=True, discretise=3)
    assert table.columns[0].levels == ("low", "medium", "high")
    np.testing.assert_array_equal(table.read()[:, 0], pd.qcut(x[:, 0], 3, labels=False))
    first_cut = float(found.tables["preparation"].treatment[0].removeprefix("cut at ").split(",")[0])
    assert np.sort(x[:, 0])[199] < first_cut < np.sort(x[:, 0])[200]


@pytest.mark.parametrize("method", ["lasso", "glasso", "shrinkage", "pc", "search"])
def test_bootstrap(method, tmp_path):
    x = chain(150, 6, 0.6)
    plain = dgm.fit(x, method, workers=1).edges()
    dgm.fit(x, method, bootstrap=4, workers=2, out=tmp_path / "run")
    dgm.fit(x, method, bootstrap=10, workers=2, out=tmp_path / "run")
    edges = dgm.load(tmp_path / "run").edges(threshold=0.01)
    pd.testing.assert_frame_equal(edges, dgm.fit(x, method, bootstrap=10, workers=1).edges(threshold=0.01))
    is_true = (edges.source.str[1:].astype(int) - edges.target.str[1:].astype(int)).abs() == 1
    assert is_true.sum() == 5
    assert edges.probability[is_true].mean() > 0.9
    assert edges.probability[~is_true].sum() < 5
    assert len(dgm.load(tmp_path / "run").edges()) == len(plain)


def test_a_stored_table_is_prepared_once_and_alike(tmp_path, monkeypatch):
    x = AWKWARD["gaps"](np.exp(chain(p=6)))
    in_memory, first = prepared(x), prepared(x, folder=tmp_path)
    monkeypatch.delattr(stages, "fit_pilot")
    again = prepared(x, folder=tmp_path)
    for stored in (first[0], again[0]):
        np.testing.assert_array_equal(stored.read(), in_memory[0].read())
        assert stored.columns == in_memory[0].columns
    assert in_memory[1].notes == again[1].notes
    assert again[0].path.parent == tmp_path


COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: np.exp(3 * rng.normal(size=n)),
    "rare": lambda rng, n: rng.poisson(0.1, n) * 1.0,
    "inflated": lambda rng, n: np.maximum(rng.normal(size=n) - 0.7, 0),
    "items": lambda rng, n: rng.integers(4, size=n) * 1.0,
    "constant": lambda rng, n: np.full(n, 0.1),
    "copy": lambda rng, n: np.sin(np.arange(n)) * 1e9,
}


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=2, max_size=6),
    st.sampled_from([4, 9, 40]),
    st.sampled_from([0, 0.2, 0.8]),
    st.sampled_from(
        [{}, {"transform": "rank"}, {"covariates": "v0"}, {"remove_factors": 1}, {"discretise": 3}]
    ),
    st.sampled_from([{}, {"directed": True}, {"logistic": True}]),
    st.integers(0, 999),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_table_ends_up_complete_and_valid(kinds, n, share, options, method, seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([COLUMNS[kind](rng, n) for kind in kinds])
    x[:, 1:][chosen(x[:, 1:], share, seed)] = np.nan
    try:
        table, _ = prepared(x, **options, **method)
    except InputError:
        reject()  # the test fails if most tables are refused
    assert np.isfinite(table.read()).all()
    assert "directed" in method or set(table.kinds) <= {"continuous", "binary"}
    for cells, column in zip(table.read().T, table.columns, strict=True):
        assert column.kind == "continuous" or set(cells) <= set(range(len(column.levels)))


def test_mostly_missing_columns_are_warned_of():
    x = chain(p=3)
    x[5:, 0] = np.nan
    with pytest.warns(DgmWarning, match="half of the values are missing in 'v0'"):
        dgm.fit(x, "inverse", workers=1)


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("glasso", {}, "nominal columns.*'site'.*--method quasi-bayes"),
        ("quasi-bayes", {"bootstrap": 5}, "no posterior"),
        ("pc", {"covariates": "v0"}, "cannot adjust categories"),
        ("pc", {"covariates": "site", "discretise": 2}, "Use only one"),
        ("lasso", {"covariates": "place"}, "no column 'place'"),
        ("lasso", {"covariates": "site", "remove_factors": 2}, "too many"),
        ("lasso", {"covariates": "site", "knowledge": {"required_edges": [("site", "v0")]}}, "a covariate"),
        ("lasso", {"drop": "site", "knowledge": {"probabilities": {("v0", "v1"): 0.9}}}, "need --method"),
    ],
)
def test_what_cannot_work_is_refused(method, options, cause):
    frame = pd.DataFrame(chain(60, 4)).add_prefix("v").assign(site=[*"abc"] * 20)
    frame.loc[0, "v1"] = np.nan
    with pytest.raises(InputError, match=cause):
        dgm.fit(frame, method, **options)


def test_a_covariance_matrix_has_no_rows_to_prepare():
    with pytest.raises(InputError, match="--transform rank needs the observations"):
        dgm.fit(np.cov(chain(p=4).T), covariance=600, transform="rank")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_constant_column_does_not_upset_the_search_for_factors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 100))
    x[:, :35] += rng.normal(size=(300, 1))  # few enough columns that a hub has to be ruled out
    x[:, -1] = 2.5
    with pytest.warns(dgm.DgmWarning):
        assert len(dgm.fit(x, "inverse").tables["factors"]) == 1


@pytest.mark.parametrize("method", METHODS)
def test_one_varying_column_gives_an_empty_graph_and_none_is_refused(method):
    x = np.column_stack([np.random.default_rng(0).normal(size=30), np.ones((30, 2))])
    with pytest.warns(DgmWarning):
        assert dgm.fit(x, method).edges().empty
    with pytest.raises(InputError, match="Every column is constant"):
        dgm.fit(x[:, 1:], method)
