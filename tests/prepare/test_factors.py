"""Hidden factors are learned with the graph. Hubs, short scales and dense graphs are not taken for them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dgm
from dgm.data.table import Column, Table
from dgm.model.terms import Terms
from dgm.prepare.factors.inflation import inflation_of
from dgm.prepare.factors.sample import sample_of
from dgm.prepare.factors.scores import draw_scores
from dgm.prepare.factors.search import learn_factors
from dgm.prepare.factors.whitening import fit_whitening
from dgm.prepare.rows.scales import weights_given
from dgm.prepare.selection import select_forward
from workflows.benchmark.hard_cases import accuracy

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")


def chain(rng, n, p, rho=0.5):
    x = rng.normal(size=(n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    return x


def factored(seed=0, n=300, p=120, count=3):
    """A chain moved by factors, and the loadings."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(count, p)) * 0.8 / np.sqrt(np.arange(1, count + 1))[:, None]
    return chain(rng, n, p) + rng.normal(size=(n, count)) @ loadings, loadings


def errors(result, p=None):
    """False and missed edges, where the truth is a chain of p columns."""
    edges = result.cut()
    found = (edges.target - edges.source == 1).sum()
    return len(edges) - found + (p or result.p) - 1 - found


def table_of(x):
    return Table(x, tuple(Column(f"v{j}") for j in range(x.shape[1])))


def learned(x, small=False):
    return learn_factors(sample_of(table_of(x), np.arange(x.shape[1])), x.shape[1], small)


@given(st.integers(0, 1000))
def test_the_sparse_model_is_least_squares_on_earlier_columns(seed):
    n, p = 200, 12
    covariance = np.corrcoef(chain(np.random.default_rng(seed), n, p, 0.7).T)
    model = fit_whitening(covariance.astype(np.float32), np.arange(p), np.ones(p), n)
    root = model.root.toarray()
    for j, row in enumerate(root):
        parents = np.setdiff1d(np.flatnonzero(row), j)
        slopes = np.linalg.solve(covariance[np.ix_(parents, parents)], covariance[parents, j])
        np.testing.assert_allclose(-row[parents] / row[j], slopes, atol=1e-4)
    assert model.parents.sum() >= p - 1
    assert np.linalg.det(root) == pytest.approx(np.prod(model.variances**-0.5), rel=1e-3)  # no cycle


def test_scores_as_covariates_leave_the_models_covariance():
    x = factored()[0]
    factors, z = learned(x), (x - x.mean(axis=0)) / np.linalg.norm(x - x.mean(axis=0), axis=0)
    scores = draw_scores(table_of(x), np.arange(120), factors, x.std(axis=0) * np.sqrt(len(x)))
    rest = z - scores @ np.linalg.lstsq(scores, z)[0]
    np.testing.assert_allclose(rest.T @ rest, z.T @ z - factors.loadings @ factors.loadings.T, atol=1e-4)


@pytest.mark.parametrize(("n", "p"), [(300, 120), (150, 200), (120, 600)])
def test_the_default_finds_the_graph_given_the_factors(n, p):
    x, loadings = factored(n=n, p=p)
    result = dgm.fit(x, workers=1)
    assert result.info["factors"] == 3 and errors(result) < 0.12 * p
    assert "3 hidden factors" in result.summary() and "calibrated" in result.summary()
    found, true = result.tables["loadings"].iloc[:, 1:].to_numpy(), loadings.T / x.std(axis=0)[:, None]
    assert np.corrcoef((found @ found.T).ravel(), (true @ true.T).ravel())[0, 1] > 0.93
    assert result.tables["factors"].variance.sum() == pytest.approx(np.mean(true**2) * 3, rel=0.2)


def test_the_precision_is_that_of_what_the_factors_leave():
    precision = dgm.fit(factored(n=2_000)[0], workers=1).precision()
    assert np.median(precision.diagonal()) == pytest.approx(1.25 / 0.75, rel=0.04)
    assert np.median(precision.diagonal(1)) == pytest.approx(-0.5 / 0.75, rel=0.04)


def test_the_order_of_rows_and_a_covariance_matrix_give_the_same_graph():
    x = factored()[0]
    first = dgm.fit(x, workers=1).edges(top=100)
    for other in (dgm.fit(x[::-1], workers=1), dgm.fit(np.cov(x.T), covariance=len(x), workers=1)):
        np.testing.assert_allclose(other.edges(top=100).weight, first.weight, atol=2e-3)


@pytest.mark.parametrize("off", [{"remove_factors": 0}, {"as_is": True}])
def test_they_can_be_left_in(off):
    result = dgm.fit(factored(p=60)[0], workers=1, **off)
    assert "factors" not in result.tables and errors(result) > 30


@pytest.mark.parametrize("method", ["lasso", "pc"])
def test_other_methods_warn_of_them_and_take_the_option(method):
    x = factored()[0]
    plain = dgm.fit(x, method, workers=1)
    assert "3 hidden factors" in plain.estimate.warnings[0] and "loadings" not in plain.tables
    for count in ("auto", 3):
        assert errors(dgm.fit(x, method, remove_factors=count, workers=1)) < 30 < errors(plain)


def test_covariates_missing_values_and_a_constant_column():
    rng = np.random.default_rng(1)
    batch = rng.integers(3, size=300)
    x = factored()[0] + rng.normal(size=(3, 120))[batch]
    x[rng.random(x.shape) < 0.03] = np.nan
    data = pd.DataFrame(x).add_prefix("v").assign(constant=1.5, batch=np.array(list("abc"))[batch])
    result = dgm.fit(data, covariates="batch", workers=1)
    assert result.info["factors"] == 3 and errors(result, 120) <= 10


def test_binary_nodes_keep_their_couplings():
    rng, n, p = np.random.default_rng(0), 1_000, 80
    coupling, x = 1.2 * (np.eye(p, k=1) + np.eye(p, k=-1)), np.zeros((n, p))
    fields = rng.normal(size=(n, 1)) * rng.normal(size=p)
    for j in np.tile(np.arange(p), 20):
        x[:, j] = rng.logistic(size=n) < fields[:, j] + (x - 0.5) @ coupling[j]
    result = dgm.fit(x, workers=1)
    assert result.info["factors"] == 1 and set(result.nodes.kind) == {"binary"} and errors(result) <= 6
    assert result.edges().weight.median() == pytest.approx(1.2, abs=0.15)


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("leaves", [15, 60, 100])
def test_a_measured_hub_is_not_a_factor(leaves, count):
    rng = np.random.default_rng(leaves)
    x = rng.normal(size=(400, 300))
    x[:, 1 : leaves + 1] += 0.7 * x[:, :1]
    x += 0.6 * rng.normal(size=(400, count)) @ rng.normal(size=(count, 300))
    result = dgm.fit(x, workers=1)
    assert result.info.get("factors", 0) == count and abs(result.nodes.degree[0] - leaves) <= 2


@pytest.mark.parametrize(("size", "expected"), [(5, 0), (15, 0), (50, 3)])
def test_a_factor_must_move_dozens_of_columns(size, expected):
    rng = np.random.default_rng(size)
    x = rng.normal(size=(800, 150)) + 0.8 * np.repeat(rng.normal(size=(800, 150 // size)), size, axis=1)
    factors = learned(x)
    assert (factors.count if factors else 0) == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_dense_dag_and_a_strong_chain_have_no_factor(seed):
    rng = np.random.default_rng(seed)
    arcs = (
        np.triu(rng.random((50, 50)) < 0.3, 1)
        * rng.uniform(0.25, 1, (50, 50))
        * rng.choice([-1, 1], (50, 50))
    )
    assert learned(rng.normal(size=(1_000, 50)) @ np.linalg.inv(np.eye(50) - arcs)) is None
    assert learned(chain(rng, 200, 300, 0.95)) is None


def test_with_too_few_factors_the_probabilities_are_not_called_calibrated():
    x = factored(n=400, p=300, count=20)[0]
    few, enough = (dgm.fit(x, "shrinkage", remove_factors=count).summary() for count in (2, 20))
    assert "does not fit" in few and "Expected false" not in few and "does not fit" not in enough


def test_a_stored_run_gives_the_same_bytes(tmp_path):
    x = factored()[0]
    dgm.import_data(x, tmp_path / "data.zarr")
    stored = [dgm.fit(tmp_path / "data.zarr", out=tmp_path / "run", workers=1) for _ in range(2)]
    held = dgm.fit(x, workers=2)
    for result in (*stored, dgm.load(tmp_path / "run")):
        pd.testing.assert_frame_equal(result.edges(), held.edges())
        pd.testing.assert_frame_equal(result.tables["loadings"], held.tables["loadings"])


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_others_determine_do_not_inflate_the_tests(seed):
    rng, data = np.random.default_rng(seed), pd.DataFrame(factored(seed, p=50, count=1)[0]).add_prefix("v")
    for more in (
        {name: rng.choice(["red", "green", "blue"], len(data)) for name in ("a", "b")},
        {"total": data.v0 + data.v1, "gap": data.v5 - data.v9},
    ):
        result = dgm.fit(data.assign(**more), transform="none")
        assert result.info["factors"] == 1 and result.info["inflation"] < 1.15 and len(result.edges()) > 40


def test_a_category_has_the_loading_of_the_level_that_is_moved_most():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=600)
    data = pd.DataFrame(chain(rng, 600, 50) + np.outer(factor, rng.normal(size=50))).add_prefix("v")
    high = factor + rng.normal(size=600) > 0
    result = dgm.fit(data.assign(kind=np.where(high, "high", rng.choice(["a", "b", "c"], 600))))
    assert abs(result.loadings[-1, 0]) == pytest.approx(np.corrcoef(factor, high)[0, 1], abs=0.05)


@pytest.mark.parametrize(("n", "p"), [(3_000, 40), (20_000, 60)])
def test_many_rows_do_not_leave_part_of_a_factor_in_the_graph(n, p):
    for seed in range(3):
        simulation = dgm.simulate(n=n, p=p, factors=2, seed=seed)
        assert dgm.compare(dgm.fit(simulation.data), simulation)["f1"] > 0.9


@pytest.mark.parametrize(("n", "p", "count"), [(500, 24, 1), (1_000, 28, 2), (1_000, 33, 3)])
def test_a_small_table_of_measurements_has_factors_too(n, p, count):
    results = [dgm.fit(factored(seed, n, p, count)[0], workers=1) for seed in range(3)]
    assert [result.info.get("factors") for result in results] == [count] * 3
    assert np.mean([errors(result) for result in results]) <= 3


def test_a_questionnaire_of_one_scale_keeps_its_edges():
    rng = np.random.default_rng(0)
    items = np.digitize(rng.normal(size=(600, 20)) + 0.8 * rng.normal(size=(600, 1)), [-1, 0, 1])
    result = dgm.fit(items, workers=1)
    assert "factors" not in result.info and len(result.edges()) > 20


@pytest.mark.parametrize(("scales", "size"), [(2, 10), (3, 7), (5, 5)])
def test_short_scales_of_a_small_table_stay_in_the_graph(scales, size):
    rng = np.random.default_rng(size)
    x = rng.normal(size=(1_000, scales * size)) + np.repeat(rng.normal(size=(1_000, scales)), size, axis=1)
    assert learned(x, small=True) is None


@pytest.mark.parametrize(("n", "p", "density"), [(300, 20, 0.3), (1_000, 30, 0.4), (20_000, 50, 0.3)])
def test_a_small_dense_dag_has_no_factor_however_many_rows(n, p, density):
    rng = np.random.default_rng(p)
    arcs = (
        np.triu(rng.random((p, p)) < density, 1) * rng.uniform(0.25, 1, (p, p)) * rng.choice([-1, 1], (p, p))
    )
    assert learned(rng.normal(size=(n, p)) @ np.linalg.inv(np.eye(p) - arcs), small=True) is None


def test_dense_graphs_of_weak_edges_get_next_to_no_factors():
    designs = (200, 20, 6), (300, 30, 8), (300, 100, 10), (500, 100, 14)
    tables = (dgm.simulate(n=n, p=p, degree=d, seed=seed).data for n, p, d in designs for seed in range(8))
    assert np.mean([getattr(learned(x.to_numpy(), small=True), "count", 0) for x in tables]) < 0.6


def test_a_dense_graph_adds_few_factors_to_the_true_ones():
    tables = (dgm.simulate(n=300, p=100, degree=10, factors=2, seed=s).data.to_numpy() for s in range(4))
    assert np.median([learned(x, small=True).count for x in tables]) <= 3


def test_items_under_factors_get_few_false_edges():
    simulations = [dgm.simulate("ordinal", n=1_000, p=35, factors=2, seed=seed) for seed in range(3)]
    pairs = [list(zip(one.truth.source, one.truth.target, strict=True)) for one in simulations]
    found = map(accuracy, (dgm.fit(one.data, workers=1) for one in simulations), pairs)
    assert np.mean([one["f1"] for one in found]) > 0.88


def test_a_market_and_its_sectors_are_found_although_the_graph_soaks_most_of_them_up():
    rng, n, p = np.random.default_rng(0), 1_200, 240
    industries = np.repeat(rng.normal(size=(n, p // 4)), 4, axis=1) * rng.uniform(0.2, 0.8, p)
    sectors = np.repeat(rng.normal(size=(n, 6)), p // 6, axis=1) * rng.uniform(0.4, 0.7, p)
    x = rng.normal(size=(n, p)) + industries + sectors + rng.normal(size=(n, 1)) * rng.uniform(0.6, 1, p)
    assert learned(x).count in (6, 7)


@pytest.mark.parametrize("spread", [0, 0.1])
def test_rows_are_weighted_by_what_the_factors_leave_of_them(spread):
    rng, n, p = np.random.default_rng(0), 80, 800
    scales, factors = np.exp(spread * rng.normal(size=(n, 1))), rng.normal(size=(n, 5))
    x = scales * chain(rng, n, p) + factors @ rng.normal(size=(5, p))
    weights = weights_given(table_of(x), Terms.of(factors), np.ones(p, bool))
    if spread:
        assert np.std(np.log(weights * scales[:, 0] ** 2)) < 0.4 * np.std(np.log(scales**2))
        assert dgm.fit(x, workers=1).info["inflation"] < 1.02
    else:
        assert weights is None


def test_the_inflation_is_that_of_a_weak_factor():
    rng, n, p, share = np.random.default_rng(0), 400, 600, 0.02
    noise, factor = chain(rng, n, p, 0), rng.normal(size=(n, 1))
    x = np.sqrt(1 - share) * noise + np.sqrt(share) * factor / factor.std()
    excess = inflation_of(table_of(x), np.zeros((p, 1))) - 1
    assert 0.6 < excess / (n * share**2) < 1.1  # the sparse model's false arcs take up a little of it
    assert inflation_of(table_of(chain(rng, n, p)), np.zeros((p, 1))) < 1.01


def test_with_few_columns_for_each_factor_the_probabilities_are_not_called_calibrated():
    crowded, roomy = (dgm.fit(factored(0, 1_000, p, 2)[0], remove_factors=2, workers=1) for p in (16, 28))
    assert not crowded.info["calibrated"] and roomy.info["calibrated"]


@pytest.mark.parametrize("seed", range(3))
def test_forward_selection_is_that_of_plain_regressions(seed):
    rng = np.random.default_rng(seed)
    covariance = np.corrcoef(
        (rng.normal(size=(200, 12)) @ rng.normal(size=(12, 12)) + rng.normal(size=(200, 12))).T
    )
    found = select_forward(covariance, np.ones(12), np.full(5, 0.05))

    def left(j, some):
        return 1 - covariance[j, some] @ np.linalg.solve(covariance[np.ix_(some, some)], covariance[some, j])

    for j in range(12):
        chosen = []
        while len(chosen) < 5:
            least, best = min((left(j, [*chosen, k]), k) for k in range(12) if k not in (j, *chosen))
            if least > 0.95 * (left(j, chosen) if chosen else 1):
                break
            chosen.append(best)
        own = found.column == j
        assert found.predictor[own].tolist() == chosen
        slopes = np.linalg.solve(covariance[np.ix_(chosen, chosen)], covariance[chosen, j])
        gains = [left(j, np.setdiff1d(chosen, k)) - left(j, chosen) for k in chosen]
        np.testing.assert_allclose([found.slope[own], found.gain[own]], [slopes, gains], atol=1e-4)
        assert found.left[j] == pytest.approx(left(j, chosen), abs=1e-4)


@pytest.mark.parametrize("n", [100, 400], ids=["wide", "tall"])
def test_a_column_that_is_mostly_imputed_does_not_measure_a_factor(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 300)) + (factor := rng.normal(size=(n, 1))) * rng.normal(0, 0.7, 300)
    x[:, 0] = factor[:, 0] + 0.03 * rng.normal(size=n)
    table = Table(x, (Column("v0", unseen=0.5), *table_of(x).columns[1:]))
    assert learned(x) is None
    assert learn_factors(sample_of(table, np.arange(300)), 300).count == 1


def test_the_levels_of_a_few_categories_do_not_make_a_table_wide_enough_for_factors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 1)) + 0.5 * rng.normal(size=(600, 9))
    stages = {f"stage {k}": pd.qcut(x[:, k], 5, labels=list("daceb")).astype(str) for k in (6, 7, 8)}
    assert (
        "factors" not in dgm.fit(pd.DataFrame(x[:, :6]).assign(**stages), "lasso", remove_factors="auto").info
    )
