"""Items, counts, scales and missing values: the parts against quadrature or algebra, and then whole fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import dgm
from dgm.data import subsets
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.model.dataset import Dataset
from dgm.prepare.columns import units
from dgm.prepare.columns.categories import allocate, chances
from dgm.prepare.columns.counts.poisson import Margins, find_dropouts, fit_margins
from dgm.prepare.columns.counts.recognition import find_counts
from dgm.prepare.columns.latent.fit import Fit, Missing
from dgm.prepare.columns.latent.graph import fit_covariance, recolouring
from dgm.prepare.columns.latent.model import partition
from dgm.prepare.columns.latent.noise import EXACT, Noise
from dgm.prepare.columns.linearity import entropy
from dgm.prepare.columns.normality import diagnose
from dgm.prepare.columns.ranks import interval_scores, normal_scores
from workflows.benchmark import cases, hard_cases
from workflows.benchmark.hard_cases import accuracy, caused, chain, named

pytestmark = pytest.mark.filterwarnings("ignore::dgm.DgmWarning")


def fit(data, **options):
    return dgm.fit(data, workers=1, **options)


def treatments(result):
    return result.tables["preparation"].set_index("name").treatment


@pytest.fixture
def sample_rows(monkeypatch):
    """Make any table tall, so that it is learned from so many rows."""

    def use(count):
        for name, value in ("HELD_CELLS", 0), ("BATCH_CELLS", 0), ("FEWEST_SAMPLED", count):
            monkeypatch.setattr(subsets, name, value)

    return use


def random_covariance(rng, p):
    return np.cov(rng.normal(size=(p, 3 * p)))


@pytest.mark.parametrize("count, dropout", [(0, 0), (0, 0.3), (1, 0), (7, 0.3), (5000, 0)])
@pytest.mark.parametrize("prior, variance", [(-4, 0.05), (-1, 1), (3, 0.3), (2, 4)])
def test_a_counts_posterior_matches_quadrature(count, dropout, prior, variance):
    e = np.linspace(-20, 20, 200_001)
    logs = count * (prior + e) - np.exp(prior + e)
    if dropout and not count:
        logs = np.log(dropout + (1 - dropout) * np.exp(logs))
    logs -= e**2 / (2 * variance)
    weights = np.exp(logs - logs.max())
    mean = np.average(e, weights=weights)
    spread = np.average((e - mean) ** 2, weights=weights)
    margins = Margins(np.zeros((1, 1)), np.array([variance], float), np.array([dropout], float))
    found = margins.posterior(np.full((1, 1), count, float), np.full((1, 1), prior, float))
    assert found.mean.item() == pytest.approx(mean, abs=0.02 * np.sqrt(spread))
    square = variance * (1 + found.excess(margins.variance).item())
    assert square - found.mean.item() ** 2 == pytest.approx(spread, rel=0.05)


@pytest.mark.parametrize("chance", [0, 0.05, 0.4])
def test_the_chance_of_a_dropout_is_recovered(chance):
    rng = np.random.default_rng(0)
    depth = rng.normal(0, 0.7, 1000)
    counts = rng.poisson(np.exp(rng.normal(1.5, 1, (30, 1)) + depth + rng.normal(size=(30, 1000))))
    found = find_dropouts(1.0 * counts * (rng.random(counts.shape) > chance), depth, np.ones((1, 1000)))
    assert found.mean == pytest.approx(chance, abs=0.02) if chance else found is None


def test_poisson_lognormal_parameters_are_recovered():
    rng = np.random.default_rng(0)
    design, depth = np.array([np.ones(20_000), rng.normal(size=20_000)]), rng.normal(0, 0.7, 20_000)
    effects, variance = np.array([[-1.5, 0.5], [1, -1], [6, 0]]), np.array([1, 0.5, 0.1])
    rates = np.exp(effects @ design + depth + np.sqrt(variance)[:, None] * rng.normal(size=(3, 20_000)))
    found = fit_margins(rng.poisson(rates).astype(float), depth, design)
    np.testing.assert_allclose(found.effects, effects, atol=0.06)
    np.testing.assert_allclose(found.variance, variance, rtol=0.1)


@pytest.mark.parametrize("rho", [-0.6, 0.3, 0.8])
def test_the_correlation_of_scores_matches_quadrature_and_is_undone(rho):
    shares = np.array([0.6, 0.25, 0.1, 0.05]), np.array([0.3, 0.7])
    (a, first), (b, second) = map(interval_scores, shares)
    cuts = stats.norm.ppf(np.r_[0, np.cumsum(shares[0])].clip(max=1))

    def given(z):
        low = stats.norm.cdf((stats.norm.ppf(0.3) - rho * z) / np.sqrt(1 - rho**2))
        return stats.norm.pdf(z) * (b[0] * low + b[1] * (1 - low))

    r = sum(a[k] * integrate.quad(given, *cuts[k : k + 2])[0] for k in range(4))
    r /= np.sqrt(shares[0] @ a**2 * (shares[1] @ b**2))
    noise = Noise(np.array([first, second]))
    signal = noise.removed(np.array([[1, r], [r, 1]]), ~np.eye(2, dtype=bool))
    assert signal[0, 1] / np.sqrt(signal[0, 0] * signal[1, 1]) == pytest.approx(rho, abs=0.005)
    assert noise.added(signal, np.ones(2))[0, 1] == pytest.approx(r, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_missing_cells_get_their_conditional_moments(seed, monkeypatch):
    monkeypatch.setattr("dgm.prepare.columns.latent.fit._LINKED", 0)
    rng = np.random.default_rng(seed)
    covariance, cells, missing = (
        random_covariance(rng, 7),
        rng.normal(size=(20, 7)),
        rng.random((20, 7)) < 0.4,
    )
    missing[15:], missing[3] = missing[0], False
    expected, total = cells.copy(), np.zeros((7, 7))
    for row, out in zip(expected, missing, strict=True):
        slopes = np.linalg.solve(covariance[~out][:, ~out], covariance[~out][:, out])
        row[out] = row[~out] @ slopes
        total[np.ix_(out, out)] += covariance[out][:, out] - covariance[out][:, ~out] @ slopes
    hidden = Missing.of(missing).expect(cells, np.linalg.inv(covariance)) * len(cells)
    np.testing.assert_allclose(cells, expected, atol=1e-9)
    np.testing.assert_allclose(hidden, total, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_on_a_graph_and_the_recolouring_solve_their_equations(seed):
    rng = np.random.default_rng(seed)
    wanted, upper = random_covariance(rng, 12), np.triu(rng.random((12, 12)) < 0.3, 1)
    fitted, free = fit_covariance(wanted, upper | upper.T), upper | upper.T | np.eye(12, dtype=bool)
    np.testing.assert_allclose(fitted[free], wanted[free], atol=1e-3)
    np.testing.assert_allclose(np.linalg.inv(fitted)[~free], 0, atol=1e-3)
    colouring = recolouring(fitted, wanted)
    np.testing.assert_allclose(colouring.T @ fitted @ colouring, wanted, atol=1e-9)


def test_an_edges_deviate_is_the_likelihood_ratio_in_a_decomposable_graph():
    covariance = np.cov(cases.ggm_band(np.random.default_rng(0), 8, 2000)[0].T)
    edges = np.isin(np.subtract.outer(range(8), range(8)), (-2, -1, 1, 2))
    without, model, exact = edges.copy(), Fit(covariance, 0 * covariance, 2000), Noise(np.tile(EXACT, (8, 1)))
    without[3, 5] = without[5, 3] = False
    model.maximise(without, exact)
    before = model.deviance()
    model.maximise(edges, exact)
    assert model.deviates(edges)[3, 5] ** 2 == pytest.approx(before - model.deviance(), rel=0.01)


def test_blocks_keep_the_strongest_links_and_cover_what_is_wanted():
    links = np.column_stack([np.arange(599), np.arange(1, 600)])
    blocks = partition(700, np.r_[:600, 650], links)
    assert np.flatnonzero(blocks >= 0).tolist() == [*range(600), 650]
    assert np.bincount(blocks[blocks >= 0]).max() == units.GROUP
    assert np.count_nonzero(np.diff(blocks[:600])) == 2


def test_a_levels_chances_follow_bayes_rule_and_are_allocated_in_proportion():
    rng, shares, means = np.random.default_rng(0), np.array([0.6, 0.3, 0.1]), np.array([0, 2, -1.5])
    level = rng.choice(3, 20_000, p=shares)
    x = np.column_stack([np.ones(20_000), means[level] + rng.normal(size=20_000)])
    exact = shares * stats.norm.pdf(x[:, 1:], means)
    exact /= exact.sum(axis=1, keepdims=True)
    found = chances(x @ np.linalg.lstsq(x, np.eye(3)[level, 1:])[0], shares)
    np.testing.assert_allclose(found, exact, atol=0.03)
    levels = allocate(found, rng.random(20_000)).astype(int)
    np.testing.assert_allclose(np.eye(3)[levels].T @ x, found.T @ x, atol=30)


def test_normal_scores_are_the_quantiles_of_mid_ranks():
    rng = np.random.default_rng(0)
    cells = np.where(rng.random((6, 200)) < 0.2, np.nan, rng.normal(size=(6, 200)).round(2))
    ranks = stats.rankdata(cells, axis=1, nan_policy="omit")
    expected = stats.norm.ppf((ranks - 0.5) / np.sum(cells == cells, axis=1, keepdims=True))
    np.testing.assert_allclose(normal_scores(cells, smooth=False)[0], expected)


def test_a_common_counts_interpolated_posterior_is_that_of_a_lone_one():
    rng = np.random.default_rng(0)
    prior = rng.normal(0, 1.5, (1, 500))
    counts = np.where(rng.random(500) < 0.1, np.nan, rng.poisson(np.exp(prior)))
    together, alone = (Margins(np.zeros((p, 1)), np.ones(p), np.full(p, 0.2)) for p in (1, 500))
    found, expected = together.posterior(counts, prior), alone.posterior(counts.T, prior.T)
    np.testing.assert_allclose(np.squeeze(found), np.squeeze(expected), atol=0.005)
    assert not found.share[np.isnan(counts)].any()


def test_entropy_matches_closed_forms():
    rng = np.random.default_rng(0)
    found = entropy(np.array([rng.normal(size=20_000), rng.exponential(size=20_000), rng.random(20_000)]))
    np.testing.assert_allclose(found, [stats.norm.entropy(), 1, 0] + found[2], atol=0.03)


@pytest.mark.parametrize("name", ["genotype", "skewed-cause", "likert", "counts"])
def test_kinds_of_column_give_their_graph(name):
    data, truth = hard_cases.make(name, 0)
    assert accuracy(fit(data), truth)["f1"] >= 0.9


@pytest.mark.parametrize("name, options", [("age", {"covariates": "age"}), ("counts-null", {})])
def test_what_has_no_graph_gives_none(name, options):
    assert len(fit(hard_cases.make(name, 0)[0], **options).edges()) <= 2


@pytest.mark.parametrize("is_cause", [False, True])
def test_levels_are_a_view_or_the_cause_as_their_neighbours_show(is_cause):
    rng = np.random.default_rng(0)
    z = rng.normal(size=2000)
    levels = np.digitize(z, [-0.5, 0.7])
    data, truth = caused(rng, levels if is_cause else z, 1.0, 5)
    result = fit(data.assign(v0=levels))
    assert accuracy(result, truth)["f1"] > 0.9
    assert treatments(result)["v0"].startswith("latent normal") != is_cause


@pytest.mark.parametrize("model, options", [("ordinal", {"levels": 3}), ("counts", {"rate": 1})])
def test_weights_are_those_behind_the_cells(model, options):
    simulation = dgm.simulate(model, n=2000, p=60, **options)
    data = simulation.data.mask(np.random.default_rng(0).random((2000, 60)) < 0.1)
    found = simulation.truth.merge(fit(data).edges(), on=["source", "target"], suffixes=("_true", ""))
    assert len(found) > 40
    assert found.weight_true.between(found.lower, found.upper).mean() > 0.88
    assert (found.weight / found.weight_true).mean() == pytest.approx(1, abs=0.08)


def test_neither_the_seed_nor_the_order_of_rows_matters():
    data = hard_cases.make("symptoms", 0)[0].assign(v0=lambda table: table.v0 > 1)
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.05)
    results = fit(data), fit(data[::-1], seed=1)
    both = pd.concat([r.edges(threshold=0.01).set_index(["source", "target"]) for r in results], axis=1)
    assert np.ptp(both.probability.fillna(0).to_numpy(), axis=1).max() < 0.1
    assert both.weight.abs().max(axis=None) < 1  # the binary item has no log odds


@pytest.mark.parametrize(
    "spoil, least",
    [
        (lambda x, _: np.digitize(x, [-1.2, -0.4, 0.4, 1.2]), 0.9),
        (lambda x, _: np.floor(np.exp(1.2 * x - 0.5)), 0.78),
        (lambda x, rng: np.where(rng.random(x.shape) < 0.3, np.nan, x), 0.9),
    ],
    ids=["items", "mostly zeros", "missing"],
)
def test_weak_edges_are_found_beside_strong_ones_whose_noise_cancels_them(spoil, least):
    rng = np.random.default_rng(0)
    x, truth = hard_cases.standard(cases.ggm_band, rng, 100, 400)
    data, edges = named(spoil(x, rng), truth)
    assert accuracy(fit(data), edges)["f1"] > least


def test_linked_genotypes_are_exact():
    rng = np.random.default_rng(0)
    alleles = rng.random((40, 2, 500)) < 0.3
    for j in range(1, 40):
        alleles[j] = np.where(rng.random((2, 500)) < 0.7, alleles[j - 1], alleles[j])
    data, edges = named(alleles.sum(axis=1).T, np.eye(40, k=1))
    assert accuracy(fit(data), edges)["f1"] > 0.95


def counted(rng, logs):
    n, p = logs.shape
    return rng.poisson(np.exp(logs + rng.normal(2, 1, p) + rng.normal(0, 0.7, (n, 1))))


@pytest.mark.parametrize("zeros", ["dropouts", "absences"])
def test_zeros_in_excess_are_dropouts_or_absences_as_their_neighbours_show(zeros):
    rng = np.random.default_rng(0)
    x, truth = hard_cases.standard(cases.ggm_random, rng, 60, 1000)
    present = (rng.normal(size=x.shape) if zeros == "dropouts" else x) > -0.5
    data, edges = named(counted(rng, x) * present, truth)
    result = fit(data)
    assert accuracy(result, edges)["f1"] > 0.9
    assert ("dropouts" in result.summary()) == (zeros == "dropouts")


@pytest.mark.parametrize("p", [20, 60])
def test_the_depth_of_repeated_counts_joins_no_columns(p):
    def f1(rng):
        x, truth = hard_cases.standard(cases.ggm_random, rng, p, 1200)
        data, edges = named(counted(rng, x + np.repeat(rng.normal(size=(200, p)), 6, axis=0)), truth)
        return accuracy(fit(data.assign(id=np.arange(1200) // 6), subject="id"), edges)["f1"]

    assert np.mean([f1(np.random.default_rng(seed)) for seed in range(3)]) > 0.93


def test_rare_counts_in_a_few_subjects_give_no_edges():
    rng = np.random.default_rng(0)
    logs = rng.normal(-3, 1, (1000, 60)) + np.repeat(rng.normal(0, 2, (10, 60)), 100, axis=0)
    assert len(fit(named(counted(rng, logs))[0].assign(id=np.arange(1000) // 100), subject="id").edges()) <= 1


NORMALISATIONS = {
    "counts": lambda y: y,
    "proportions": lambda y: y / y.sum(axis=1, keepdims=True),
    "log 2 per million, rounded": lambda y: np.log2(1 + 1e6 * y / y.sum(axis=1, keepdims=True)).round(3),
}


@pytest.mark.parametrize("name", NORMALISATIONS)
def test_counts_are_recovered(name):
    counts = dgm.simulate("counts", n=100, p=60, rate=0.5).data.to_numpy()
    table = open_table(NORMALISATIONS[name](counts), ReadOptions())
    found = find_counts(table)
    assert len(found.columns) >= 57
    np.testing.assert_array_equal(found.read(table.read(), table).T, counts[:, found.columns])


def test_normalised_counts_give_the_graph_of_the_raw_ones():
    counts = dgm.simulate("counts", n=1000, p=100, rate=0.3).data
    logs = np.log1p(1e4 * counts.div(counts.sum(axis=1), axis=0))
    pd.testing.assert_frame_equal(fit(logs).edges(), fit(counts).edges(), atol=1e-3)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.choice(4, (300, 30), p=[0.6, 0.25, 0.1, 0.05]),
        lambda rng: np.exp(rng.normal(4, 0.3, (300, 15))).round(),
        lambda rng: np.column_stack(
            [rng.poisson(np.exp(rng.normal(size=(300, 3)))), rng.normal(size=(300, 9))]
        ),
        lambda rng: np.maximum(rng.normal(size=(300, 30)), 0),
        lambda rng: np.exp(2 * rng.normal(size=(300, 30)) - 1).round(1),
        lambda rng: (rng.random((300, 30)) < 0.2) + 2 * np.eye(300, 30) * (np.arange(30) == 0),
    ],
    ids=["items", "measurements", "tallies", "censored", "rounded", "binary with a slip"],
)
def test_only_like_counts_get_a_depth(draw):
    assert find_counts(open_table(draw(np.random.default_rng(0)), ReadOptions())) is None


@pytest.mark.parametrize("tall", [False, True])
def test_counts_with_factors_and_a_batch(tall, request):
    if tall:
        request.getfixturevalue("small_memory").FEWEST_SAMPLED = 600
    rng = np.random.default_rng(0)
    x, truth = chain(rng, 120, 800, 0.5)
    batch = rng.integers(2, size=800)
    shifts = rng.normal(size=(800, 2)) @ rng.normal(0, 0.6, (2, 120)) + np.outer(batch, rng.normal(size=120))
    data, edges = named(rng.poisson(np.exp(1 + x + shifts + rng.normal(0, 0.7, (800, 1)))), truth)
    assert accuracy(fit(data.assign(batch=batch), covariates="batch"), edges)["f1"] > 0.9


def test_a_tall_table_of_sparse_counts_joins_no_second_neighbours(sample_rows):
    sample_rows(2000)
    rng = np.random.default_rng(0)
    x, truth = chain(rng, 40, 12_000, 0.7)
    data, edges = named(rng.poisson(np.exp(x - 1 + rng.normal(0, 0.4, (12_000, 1)))), truth)
    assert accuracy(fit(data), edges)["f1"] > 0.9


@pytest.mark.parametrize("sampled", [2000, 20_000])
def test_many_rows_of_very_low_counts_give_no_factors_or_false_edges(sampled, sample_rows):
    sample_rows(sampled)
    rng = np.random.default_rng(0)
    x, truth = hard_cases.standard(cases.ggm_random, rng, 40, 20_000)
    data, edges = named(counted(rng, x - 3.5), truth)
    assert accuracy(fit(data), edges)["f1"] > 0.9


@pytest.mark.parametrize("seed", range(2))
def test_factors_in_a_few_rows_of_counts_leave_no_edges(seed):
    rng = np.random.default_rng(seed)
    logs = rng.normal(-2, 1, (56, 300)) + rng.normal(size=(56, 3)) @ rng.normal(0, 0.5, (3, 300))
    assert len(fit(counted(rng, logs)).edges()) <= 3


def test_lone_counts_and_empty_rows_give_no_edges():
    counts = dgm.simulate("counts", n=300, p=40, degree=0, rate=1).data.to_numpy().copy()
    counts[0], counts[:, :3] = 0, 0
    counts[7, :2], counts[8:10, 2], counts[11, 5:7] = (1, 5), 1, 5000
    items = np.random.default_rng(0).integers(1, 5, (300, 12))
    items[5, :3] = 9
    for data in counts, items, np.random.default_rng(0).poisson(0.05, (100, 300)):
        result = fit(data)
        assert result.edges().empty
        assert np.isfinite(result.precision().data).all()


def test_a_subgroup_keeps_its_edge_and_a_faulty_row_makes_none():
    x = np.random.default_rng(0).normal(size=(1000, 12))
    subgroup, faulty = x.copy(), x.copy()
    subgroup[:10, :2] += 8
    faulty[:4] *= 50
    assert fit(subgroup).edges()[["source", "target"]].to_numpy().tolist() == [["v0", "v1"]]
    assert fit(faulty).edges().empty


def test_columns_that_are_missing_together_invent_no_edges():
    rng = np.random.default_rng(0)
    data, truth = named(*chain(rng, 40, 1000, 0.6))
    data.iloc[:600, :20] = np.nan
    assert accuracy(fit(data), truth)["f1"] > 0.95


def test_covariates_may_have_missing_values():
    rng = np.random.default_rng(0)
    (x, truth), age, site = chain(rng, 8, 2000, 0.4), rng.normal(size=2000), rng.integers(3, size=2000)
    data, edges = named(x + age[:, None] + rng.normal(size=(3, 8))[site], truth)
    known = pd.DataFrame({"age": age, "site": np.array([*"abc"])[site]}).mask(rng.random((2000, 2)) < 0.3)
    assert accuracy(fit(data.join(known), covariates="age,site"), edges)["f1"] > 0.9


def test_blocks_give_the_same_graph_as_stored_units(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    data, truth = named(*chain(rng, 300, 200, 0.7))
    data = np.exp(data).mask(rng.random(data.shape) < 0.1)
    direct = fit(data)
    monkeypatch.setattr(units, "SMALL", 0)
    pd.testing.assert_frame_equal(fit(data, out=tmp_path / "run").edges(), direct.edges())
    assert accuracy(direct, truth)["f1"] > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_a_sum_of_a_count_and_a_confounder_stays_as_recorded(seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(50, 10, 1500)
    visits = rng.poisson(np.exp(age / 25))
    data = pd.DataFrame({"age": age, "visits": visits, "cost": 2 * visits + age + rng.normal(0, 3, 1500)})
    result = dgm.fit(data, "search", knowledge={"tiers": list(data)})
    assert result.effect("visits", "cost").effect == pytest.approx(2, abs=0.08)


SHORT_AND_WIDE = {
    "lognormal": lambda rng: np.exp(0.6 * rng.normal(size=(30, 1000))),
    "nine rows": lambda rng: np.exp(1.5 * rng.normal(size=(9, 1000))),
    "long tails": lambda rng: rng.standard_t(3, (38, 2000)),
    "two clusters": lambda rng: rng.normal(size=(20, 1500)) + 6 * rng.integers(2, size=(20, 1500)),
    "half missing": lambda rng: np.where(rng.random((40, 1000)) < 0.5, np.nan, rng.normal(size=(40, 1000))),
}


@pytest.mark.parametrize("name", SHORT_AND_WIDE)
def test_unrelated_columns_of_a_few_rows_stay_apart(name):
    assert len(fit(SHORT_AND_WIDE[name](np.random.default_rng(0))).edges()) <= 4


@pytest.mark.parametrize("shape", [(6, 3000), (12, 3000), (40, 3000), (100, 1000), (300, 20)])
def test_normal_columns_are_not_skewed_together(shape):
    for seed in range(5):
        table = open_table(np.random.default_rng(seed).normal(size=shape), ReadOptions())
        assert not len(diagnose(table, np.arange(table.p), Dataset.of(table).covariates).skewed)


@pytest.mark.parametrize(("n", "seed"), [(12, 0), (12, 1), (20, 2), (20, 3)])
def test_two_groups_of_a_few_sequenced_samples_are_a_factor(n, seed):
    rng = np.random.default_rng(seed)
    changes = np.outer(rng.permutation(n) % 2, 1.2 * rng.normal(size=1000) * (rng.random(1000) < 0.2))
    logs = 0.4 * rng.normal(size=(n, 1000)) + changes + rng.normal(4, 2, 1000) + 0.4 * rng.normal(size=(n, 1))
    assert len(fit(rng.poisson(np.exp(logs))).edges()) <= 4
