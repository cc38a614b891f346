"""Repeated rows, subjects, series and unequal scales."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import dgm
from dgm.data.table import Column, Table
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.model.rows import Rows
from dgm.model.terms import Terms
from dgm.prepare import rewriting
from dgm.prepare.residuals import residuals
from dgm.prepare.rows.resemblance import are_repeated_measures, serial_inflation
from dgm.prepare.rows.scales import are_unequal, row_weights
from dgm.prepare.rows.series import independent_rows
from dgm.prepare.rows.wandering import steadiest_scales
from workflows.benchmark import cases, hard_cases

pytestmark = pytest.mark.filterwarnings("ignore::dgm.DgmWarning", "error::RuntimeWarning")


def fit(data, method="quasi-bayes", **options):
    return dgm.fit(data, method, workers=1, **options)


def pairs(result):
    return set(map(frozenset, result.edges()[["source", "target"]].to_numpy()))


def dataset_of(cells, **rows):
    table = Table(cells, tuple(Column(f"v{j}") for j in range(cells.shape[1])))
    return Dataset(table, Terms(np.empty((len(cells), 0))), Rows(**rows))


def scatter(table):
    cells = table.read() - table.read().mean(axis=0)
    return cells.T @ cells


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("drift", "series in order of 'date'"),
        ("drift-irregular", "series in order of 'date'"),
        ("drift-undated", "series in the table's order"),
        ("drift-missing", "series in order of 'date'"),
        ("subjects", "'id' names 300 subjects"),
        ("subjects-uneven", "within subjects"),
        ("subjects-in-time", "series in order of 'date'"),
        ("subjects-missing", "within subjects"),
        ("before-and-after", "a linear trend"),
        ("heavy-rows", "differ in scale"),
    ],
)
def test_dependent_and_unequal_rows_give_the_true_graph(case, said):
    data, truth = hard_cases.make(case, 1)
    result = fit(data)
    assert said in result.summary()
    assert hard_cases.accuracy(result, truth)["f1"] > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_contrasts_are_the_fixed_effects_model(seed):
    rng = np.random.default_rng(seed)
    subject = np.unique(rng.integers(30, size=80), return_inverse=True)[1]
    cells = rng.normal(size=(80, 4)) + 1e3 * rng.normal(size=(30, 4))[subject]
    dataset = dataset_of(cells, subject=subject)
    within = independent_rows(Job(dataset), dataset)[0].nodes
    centred = cells - pd.DataFrame(cells).groupby(subject).transform("mean").to_numpy()
    assert within.n - 1 == 80 - len(set(subject))
    np.testing.assert_allclose(scatter(within), centred.T @ centred, atol=1e-8)


def test_weighted_residuals_are_those_of_weighted_least_squares():
    rng = np.random.default_rng(0)
    cells, known, weight = rng.normal(size=(50, 3)), rng.normal(size=(50, 2)), rng.gamma(2, size=50)
    dataset = Dataset(dataset_of(cells).nodes, Terms.of(known), Rows(weight=weight))
    root = np.sqrt(weight)[:, None]
    design = root * np.column_stack([np.ones(50), known])
    expected = root * cells - design @ np.linalg.lstsq(design, root * cells)[0]
    found = residuals(Job(dataset), dataset)
    assert found.n == 48
    np.testing.assert_allclose(scatter(found), expected.T @ expected, atol=1e-10)


def test_innovations_are_those_of_each_columns_autoregression():
    noise = np.random.default_rng(0).normal(size=(2000, 3))
    filters = [[1, -1.5, 0.7], [1, 0.5], [1, -1]]
    cells = np.column_stack([signal.lfilter([1], a, e) for a, e in zip(filters, noise.T, strict=True)])
    dataset = dataset_of(cells, time=np.arange(2000.0))
    found, lags = independent_rows(Job(dataset), dataset)
    assert lags in (1, 2)
    assert stats.pearsonr(found.nodes.read(), noise[1:]).statistic.min() > 0.99


def test_a_table_too_large_to_hold_gives_the_same_rows(monkeypatch):
    rng = np.random.default_rng(0)
    dataset = dataset_of(rng.normal(size=(300, 7)), subject=rng.integers(20, size=300), time=rng.random(300))
    held = independent_rows(Job(dataset), dataset)[0].nodes.read()
    monkeypatch.setattr(rewriting, "HELD_CELLS", 10)
    monkeypatch.setattr("dgm.prepare.rows.series.BATCH_CELLS", 2400)
    np.testing.assert_allclose(independent_rows(Job(dataset), dataset)[0].nodes.read(), held, atol=1e-10)


def test_weights_follow_the_noise_and_not_the_factor_scores():
    rng = np.random.default_rng(0)
    scores, scale = rng.standard_t(3, size=(200, 4)), np.exp(0.3 * rng.normal(size=200))
    shared, noise, every = scores @ rng.normal(size=(4, 300)), rng.normal(size=(200, 300)), np.ones(300, bool)
    alike, unequal = dataset_of(shared + noise), dataset_of(shared + scale[:, None] * noise)
    assert not are_unequal(alike.nodes, alike.covariates, every)
    assert are_unequal(unequal.nodes, unequal.covariates, every)
    weights = row_weights(unequal.nodes, unequal.covariates, every)
    assert np.corrcoef(np.log(weights), np.log(scale))[0, 1] < -0.95


@pytest.mark.parametrize(("p", "factors"), [(40, 0), (200, 4)])
@pytest.mark.parametrize("pattern", ["a skipped section", "some rows more than others"])
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_rows_with_many_missing_cells_do_not_pass_for_quiet_ones(p, factors, pattern):
    rng, data = np.random.default_rng(0), dgm.simulate(p=p, n=600, factors=factors, seed=0).data
    if pattern == "a skipped section":
        missing = np.outer(rng.random(600) < 0.5, rng.random(p) < 0.35)
    else:
        missing = rng.random(data.shape) < rng.beta(1, 3, (600, 1))
    scales = np.exp(0.4 * rng.normal(size=(600, 1)))
    alike, unequal = (dgm.fit(cells.mask(missing), workers=1).summary() for cells in (data, data * scales))
    assert "noisier ones count for less" not in alike
    assert "noisier ones count for less" in unequal


@pytest.mark.parametrize("method", ["quasi-bayes", "glasso"])
def test_a_column_that_is_constant_within_subjects_is_judged_between_them(method):
    """Three traits of 60 subjects. Counted once for each of 20 visits, they would be joined to everything."""
    rng = np.random.default_rng(0)
    subject, treated = np.repeat(np.arange(60), 20), rng.integers(2, size=60)
    levels = rng.normal(size=(60, 5)) + np.outer(3 * treated, np.eye(5)[4])
    data = hard_cases.named(hard_cases.chain(rng, 5, 1200, 0.5)[0] + levels[subject])[0]
    traits = {"treated": treated, "age": rng.normal(50, 9, 60), "height": rng.normal(170, 9, 60)}
    result = fit(data.assign(id=subject, **{name: cells[subject] for name, cells in traits.items()}), method)
    edges = result.edges(details=True)
    assert edges[edges.between][["source", "target"]].to_numpy().tolist() == [["v4", "treated"]]
    assert pairs(result) >= {frozenset((f"v{j}", f"v{j + 1}")) for j in range(4)}
    assert "the subjects' means: 'treated', 'age', 'height'" in result.summary()
    assert "Constant columns" not in result.summary()


def test_binary_nodes_stay_logistic_among_a_few_subjects():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(12), 100)
    x = rng.normal(size=(1200, 3)) + rng.normal(size=(12, 3))[subject]
    odds = x[:, 0] + rng.normal(size=12)[subject]
    result = fit(hard_cases.named(x)[0].assign(id=subject, ill=rng.logistic(size=1200) < odds), subject="id")
    assert result.nodes.set_index("name").kind["ill"] == "binary"
    assert pairs(result) == {frozenset(("v0", "ill"))}


def test_subjects_that_seldom_return_count_once():
    data = hard_cases.subjects(np.random.default_rng(0), people=400, visits=3)[0]
    result = fit(data[(data.index % 3 == 0) | (data.index < 120)])
    assert result.n == 400
    assert "counts once, by its first row" in result.summary()


@pytest.mark.parametrize("keys", [["v0"], ["group", "v0"], ["hidden"]])
def test_a_sorted_table_keeps_its_graph(keys):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(120, 1))
    data = hard_cases.named(np.hstack([cause, cause + 0.2 * rng.normal(size=(120, 7))]))[0]
    data = data.assign(group=rng.integers(12, size=120) + 0.5, hidden=data.sum(axis=1))
    expected = fit(data, drop="hidden")
    found = fit(data.sort_values(keys), drop="hidden")
    assert "series" not in found.summary()
    assert pairs(found) == pairs(expected)


def test_an_identifier_and_a_date_that_mean_nothing_change_nothing():
    data = hard_cases.named(cases.ggm_random(np.random.default_rng(0), 10, 300)[0])[0]
    marked = data.assign(id=[f"s{k // 5}" for k in range(300)], date=pd.date_range("2020", periods=300))
    pd.testing.assert_frame_equal(fit(marked).edges(), fit(data).edges())


def test_repeated_rows_count_once():
    data = hard_cases.named(cases.ggm_random(np.random.default_rng(0), 10, 150)[0])[0].round(2)
    data.iloc[3, 4] = np.nan
    result = fit(pd.concat([data, data[:60], data[:9]]))
    assert "69 of the 219 copy an earlier row" in result.summary()
    pd.testing.assert_frame_equal(result.edges(), fit(data).edges())


def test_a_second_assay_of_a_sample_counts_once():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(60, 200))
    result = fit(np.vstack([cells, cells[:8] + 0.2 * rng.normal(size=(8, 200))]))
    assert (result.n, "8 of the 68 all but copy" in result.summary()) == (60, True)


@pytest.mark.parametrize("kind", ["items", "counts", "rounded", "mostly zero"])
def test_rows_that_may_tie_are_all_kept(kind):
    rng = np.random.default_rng(0)
    cells = {
        "items": rng.integers(5, size=(600, 4)),
        "counts": rng.poisson(6, size=(600, 3)),
        "rounded": rng.normal(size=(600, 3)).round(1),
        "mostly zero": rng.gamma(2, size=(600, 8)) * (rng.random((600, 1)) < 0.7),
    }[kind]
    assert len(np.unique(cells, axis=0)) < 600
    assert fit(cells, "shrinkage").n == 600


@pytest.mark.parametrize(("case", "option"), [("subjects", {"subject": "id"}), ("drift", {"time": "date"})])
def test_a_directed_method_says_what_it_saw_and_acts_when_told(case, option):
    data, truth = hard_cases.make(case, 1)
    untold, told = fit(data, "pc"), fit(data, "pc", **option)
    assert untold.n == len(data)
    assert untold.estimate.misfit
    assert f"--{next(iter(option))}" in " ".join(untold.estimate.warnings)
    assert not told.estimate.misfit
    assert (
        len(pairs(told) - set(map(frozenset, truth))) <= 3 < len(pairs(untold) - set(map(frozenset, truth)))
    )


@pytest.mark.parametrize("switch", [{"transform": "none"}, {"as_is": True}])
def test_the_switches_turn_off_what_is_automatic_and_not_what_is_given(switch):
    data = hard_cases.subjects(np.random.default_rng(0), p=6, people=40, visits=5)[0]
    data = pd.concat([data, data[:5]]).assign(id=lambda d: pd.factorize(d.id)[0], twice=lambda d: 2 * d.v0)
    plain = fit(data, drop="id", **switch)
    assert (plain.n, plain.p) == (205, 7)
    assert fit(data, subject="id", **switch).n == 205 - 39


def test_rows_that_stay_autocorrelated_are_not_called_calibrated():
    rng = np.random.default_rng(0)
    data = hard_cases.named(rng.normal(size=(600, 30)) + 2 * rng.normal(size=(40, 30))[np.arange(600) % 40])[
        0
    ]
    summary = fit(data.assign(step=np.arange(600) / 2), time="step").summary()
    assert "does not fit" in summary
    assert "Expected false" not in summary
    assert "are calibrated" not in summary


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject": "nobody"}, "no column 'nobody'"),
        ({"time": "never"}, "no column 'never'"),
        ({"subject": "v0"}, "nothing to learn from: only 0 of the 60 rows"),
        ({"subject": "v*"}, "takes one column"),
        ({"time": "same"}, "hardly ever changes"),
        ({"subject": "pair", "time": "born"}, "hardly ever changes within a subject"),
        ({"time": "holes"}, "missing in 1 of the rows"),
        ({"time": "colour"}, "labels with no order"),
        ({"subject": "pair", "discretise": 3}, "Use only one"),
        ({"subject": "pair", "columns": "born,same,v0"}, "Fewer than two columns change"),
        ({"subject": "pair"}, "'colour' hold unordered categories"),
    ],
)
def test_a_subject_or_time_that_cannot_work_is_refused(options, message):
    rng = np.random.default_rng(0)
    data = hard_cases.named(rng.normal(size=(60, 3)))[0].assign(
        pair=np.arange(60) // 2,
        born=rng.normal(size=30).repeat(2),
        same=rng.normal(size=1)[0] + (np.arange(60) > 29),
        holes=np.append(np.nan, rng.random(59)),
        colour=rng.choice(["red", "green", "blue"], 60),
    )
    with pytest.raises(dgm.InputError, match=message):
        fit(data, "pc", **options)


def test_a_stored_run_with_subjects_resumes_to_the_same_edges(tmp_path):
    data = hard_cases.subjects(np.random.default_rng(0), p=6, people=40, visits=5)[0]
    data = data.assign(trait=data.groupby("id").v0.transform("mean") + np.arange(200) // 5 % 3 / 4)
    data.to_csv(tmp_path / "data.csv", index=False)
    first = fit(tmp_path / "data.csv", out=tmp_path / "run")
    (tmp_path / "run" / "edges.csv").unlink()
    again = fit(tmp_path / "data.csv", out=tmp_path / "run")
    assert frozenset(("v0", "trait")) in pairs(first)
    pd.testing.assert_frame_equal(again.edges(), first.edges())
    pd.testing.assert_frame_equal(dgm.load(tmp_path / "run").edges(), fit(tmp_path / "data.csv").edges())


@pytest.mark.parametrize("seed", range(4))
def test_subjects_are_recognised_through_long_tails(seed):
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(100), 4)
    logs = rng.normal(size=(100, 12))[subject] + rng.normal(size=(400, 12)) + rng.normal(size=(400, 1))
    table = Table(np.exp(1.5 * logs), tuple(Column(f"v{j}") for j in range(12)))
    assert are_repeated_measures(Dataset.of(table), subject)
    assert not are_repeated_measures(Dataset.of(table), rng.permutation(subject))


def test_rows_that_are_nearly_empty_are_neither_replicates_nor_of_another_scale():
    rng = np.random.default_rng(3)
    cells = (rng.random((200, 100)) < 0.04) * rng.lognormal(size=(200, 100))
    summary = dgm.fit(cells, "shrinkage", workers=1).summary()
    assert "200 rows" in summary and "differ in scale" not in summary


def studies(seed, visits):
    """A chain within people, whose numbers start again in each of 12 studies. The studies differ."""
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(360), visits)
    cells, truth = hard_cases.chain(rng, 10, len(person), 0.5)
    data, truth = hard_cases.named(cells + (visits > 1) * rng.normal(size=(360, 10))[person], truth)
    data += 0.7 * np.cumsum(rng.normal(size=(12, 10)), axis=0)[person // 30]
    return data.assign(id=person % 30, study=[f"s{k}" for k in person // 30]), set(map(frozenset, truth))


@pytest.mark.parametrize("seed", range(2))
def test_subjects_may_be_numbered_anew_in_each_study(seed):
    data, truth = studies(seed, 3)
    result = fit(data.sample(frac=1, random_state=0) if seed else data)
    assert "'id' within 'study' names 360 subjects" in result.summary()
    assert len({pair for pair in pairs(result) if "study" not in pair} ^ truth) <= 1


def test_a_number_that_only_recurs_in_other_studies_is_no_subject():
    assert "Repeated measures" not in fit(studies(0, 1)[0]).summary()


def test_a_condition_that_changes_within_subjects_does_not_split_them():
    data = hard_cases.make("subjects", 0)[0]
    data["drug"] = np.arange(len(data)) % 2
    data["v0"] += data.drug
    assert "'id' names 300 subjects" in fit(data).summary()


def test_the_levels_of_a_category_give_the_rows_no_scale():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(4, size=(1200, 8))) + rng.integers(3, size=(300, 8)).repeat(4, axis=0)
    room = [f"room {k}" for k in rng.choice(20, 1200, p=np.arange(1, 21) / 210)]
    assert "differ in scale" not in fit(data.assign(room=room, id=np.arange(1200) // 4)).summary()


def test_correlated_columns_do_not_pass_for_autocorrelated():
    rng = np.random.default_rng(0)
    cells = (0.3 * rng.normal(size=(2000, 4)) + rng.normal(size=(2000, 1))) * np.linspace(1, 4, 2000)[:, None]
    assert abs(serial_inflation(dataset_of(cells))) < 0.12
    series = signal.lfilter([1], [1, -0.5], rng.normal(size=(2000, 20)), axis=0)
    assert serial_inflation(dataset_of(series)) == pytest.approx(2 * 0.25 / (1 - 0.25), rel=0.1)


def series_errors(cells, simulation):
    found = dgm.fit(pd.DataFrame(cells, columns=simulation.data.columns), workers=1).edges()
    pairs = (set(map(frozenset, zip(e.source, e.target, strict=True))) for e in (found, simulation.truth))
    return len(set.symmetric_difference(*pairs))


@pytest.mark.parametrize("seed", range(3))
def test_prices_get_the_graph_of_their_returns(seed):
    returns = dgm.simulate(p=20, n=1_000, seed=seed)
    assert series_errors(np.exp(0.03 * returns.data.to_numpy().cumsum(axis=0)), returns) <= 3


def test_a_long_series_is_judged_over_all_its_length():
    """Its first rows hardly move, so they cannot tell logarithms from the recorded values."""
    steps = np.random.default_rng(0).normal(1e-5, 3e-4, (400_000, 8))
    series = dataset_of(np.exp(steps.cumsum(axis=0)), time=np.arange(400_000.0))
    assert [len(columns) for columns in steadiest_scales(series, np.arange(8))] == [0, 8, 0]


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_weekly_figures_in_a_daily_table_get_few_false_edges():
    def errors(seed):
        simulation = dgm.simulate(p=20, n=1_000, seed=seed)
        cells = simulation.data.to_numpy().copy()
        cells[:, :10] = cells[np.arange(1_000) // 5 * 5, :10]
        return series_errors(cells, simulation)

    assert np.mean([errors(seed) for seed in range(3)]) < 8


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize(("doses", "timetables"), [(1, 1), (3, 3), (3, 1)])
def test_repeats_are_made_missing_only_in_columns_that_change_together(doses, timetables):
    rng, day = np.random.default_rng(0), np.arange(800)
    last_set = np.maximum.accumulate(day[:, None] * (rng.random((800, timetables)) < 0.15))
    held = rng.normal(size=(800, doses))[last_set, np.arange(doses)]
    data = pd.DataFrame(np.hstack([held, rng.normal(size=(800, 5))])).add_prefix("v").assign(day=day)
    assert ("carried forward" in dgm.fit(data, time="day", workers=1).summary()) == (timetables < doses)


def test_dry_days_and_rounded_readings_are_not_carried_forward():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(1_000, 4)).cumsum(axis=0)
    data = pd.DataFrame(walks, columns=list("abcd"))
    rain = rng.exponential(size=(2, 1_000)) * (rng.random(1_000) < 0.2)
    data = data.assign(a=(data.a / 3).round(), coarser=(data.a / 9).round(), rain=rain[0], runoff=rain[1])
    summary = dgm.fit(data, workers=1).summary()
    assert "a series" in summary and "carried forward" not in summary


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_siblings_with_no_identifier_are_not_called_calibrated():
    cells = dgm.simulate(p=300, n=400, seed=0).data.to_numpy()
    assert dgm.fit(cells[:200], workers=1).info["calibrated"]
    siblings = np.random.default_rng(0).permutation(cells[:200] + cells[200 + np.arange(200) // 4])
    assert "one litter" in dgm.fit(siblings, workers=1).summary()
