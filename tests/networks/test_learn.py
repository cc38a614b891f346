import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import dgm
from dgm.data.table import Column, Table
from dgm.networks import Discrete, Gaussian, Network
from dgm.networks.learn import fit_nodes

ANSWERS = pd.DataFrame({"a": list("xxxxxyyy"), "b": [True, True, True, False, False, True, True, True]})


def fit_network(*arguments):
    return Network(fit_nodes(*arguments))


def continuous(*columns):
    return Table(np.column_stack(columns), tuple(Column(name) for name in "xyzw"[: len(columns)]))


def test_reference_tables(shared):
    folder = shared / "reference" / "directed"
    asia = dgm.read_network(folder / "asia.bif")
    data = pd.read_csv(folder / "asia_500.csv").map(["yes", "no"].__getitem__)
    expected = pd.read_csv(folder / "asia_cpts.csv").fillna({"given": ""})
    settings = [{"estimator": "ml"}, {}, {"prior_size": 10}]
    for (_, rows), options in zip(expected.groupby("method", sort=False), settings, strict=True):
        found = {
            (row.variable, row.term, frozenset(row.given.replace(",", "").split())): row.estimate
            for row in Network.fit(data, asia.arcs, **options).parameters().itertuples()
        }
        assert len(found) == len(rows)
        ours = [found[row.node, row.state, frozenset(row.given.split())] for row in rows.itertuples()]
        assert ours == approx(rows.probability.tolist(), abs=1e-12, nan_ok=True)


def test_dirichlet_posterior():
    network = Network.fit(ANSWERS, [("a", "b")], prior_size=2)
    assert network["b"].states == (False, True)
    table = network.parameters("b", level=0.9).set_index(["given", "term"])
    for key, (hits, misses) in {("a=x", True): (3, 2), ("a=y", True): (3, 0), ("a=y", False): (0, 3)}.items():
        beta = stats.beta(hits + 0.5, misses + 0.5)
        row = table.loc[key]
        assert [row.estimate, row.lower, row.upper] == approx([beta.mean(), *beta.interval(0.9)])
        assert row.rows == hits + misses
    assert Network.fit(ANSWERS, [("a", "b")], estimator="ml")["b"].table.ravel() == approx([0.4, 0.6, 0, 1])


def test_refitting_keeps_the_states_that_the_data_lack(fuel_gauge):
    data = pd.DataFrame({"fuel": ["some"] * 3, "battery": ["flat", "flat", "fine"], "gauge": "empty"})
    network = fuel_gauge.refit(data, prior_size=8)
    assert network.arcs == fuel_gauge.arcs
    assert network.query("fuel")["fuel"] == approx({"some": 7 / 11, "none": 4 / 11})
    assert network["gauge"].table[:, :, 1] == approx(np.array([[2 / 3, 0.5], [3 / 4, 0.5]]))

    curved = Network([Gaussian("x", 0.5, 2, knots=[(-1, -1), (2, 0), (9, 1), (10, 20)])])
    node = curved.refit(curved.sample(20_000))["x"]
    assert (node.intercept, node.sd) == approx((0.5, 2), abs=0.06)


def test_regression_matches_scipy_far_from_the_origin(monkeypatch):
    monkeypatch.setattr("dgm.data.table.BATCH_CELLS", 30)
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    x, y = x + 1e7, 1e-6 * (2 * x + noise)
    line, t = stats.linregress(x, y), stats.t(48).ppf(0.975)
    table = fit_network(continuous(x, y), [(0, 1)]).parameters("y").set_index("term")
    squares = np.var(y - line.slope * (x - 1e7)) * 50
    assert table.estimate.tolist() == approx([line.intercept, line.slope, np.sqrt(squares / 48)], rel=1e-6)
    assert (table.upper - table.estimate).tolist()[:2] == approx([t * line.intercept_stderr, t * line.stderr])
    assert table.lower["(sd)"] == approx(np.sqrt(squares / stats.chi2(48).ppf(0.975)))
    assert fit_network(continuous(x, y), [(0, 1)], "ml")["y"].sd == approx(np.sqrt(squares / 50))


def test_intervals_cover_a_conditional_gaussian_truth_despite_missing_cells():
    group = Discrete("g", ["a", "b"], [0.3, 0.7])
    truth = Network([group, Gaussian("x", 5, 2), Gaussian("y", [1, -1], [0.5, 3], {"x": [2, -1]}, "g")])
    data = truth.sample(4000)
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.1)
    found = Network.fit(data, truth.arcs).parameters(level=0.9999)
    assert truth.parameters().estimate.between(found.lower, found.upper).all()
    assert (found.upper - found.lower).max() < 2


def test_constant_duplicate_and_unseen_cases_still_give_a_network():
    x = np.random.default_rng(0).normal(size=40)
    network = fit_network(continuous(x, x, np.full(40, 3.0), 2 * x), [(0, 1), (0, 3), (1, 3), (2, 3)])
    answer = network.query(given={"x": 1})
    assert [answer[name]["mean"] for name in "yzw"] == approx([1, 3, 2])
    assert max(row["sd"] for row in answer.values()) < 1e-5

    columns = (Column("g", "nominal", ("common", "once", "never")), Column("x"))
    node = fit_network(Table(np.column_stack([np.arange(40) == 0, x]), columns), [(0, 1)])["x"]
    assert node.sd == approx([x[1:].std(ddof=1), x.std(ddof=1), x.std(ddof=1)])


def test_a_covariance_matrix_gives_the_same_slopes(random_network):
    truth = random_network(1, gaussian=5)
    data = truth.sample(100)
    rows, matrix = Network.fit(data, truth.arcs), Network.fit(data.cov(), truth.arcs, covariance=100)
    slopes = [network.parameters().query("term != '(intercept)'").estimate for network in (rows, matrix)]
    assert slopes[0].tolist() == approx(slopes[1].tolist())


def test_a_run_on_skewed_columns_answers_in_their_units():
    truth = Network([Gaussian("x"), Gaussian("y", 3, 0.5, {"x": 0.8})])
    network = dgm.fit(np.exp(truth.sample(5000)), "search").network()
    assert network["y"].knots is not None
    y = stats.lognorm(0.5, scale=np.exp(3) * 2**0.8)
    assert network.query("y", {"x": 2})["y"] == approx({"mean": y.mean(), "sd": y.std()}, rel=0.06)
    assert network.sample(100_000).min().min() >= 0


@pytest.mark.parametrize(
    ("arcs", "options", "message"),
    [
        ([("a", "b"), ("b", "a")], {}, "cycle"),
        ([("a", "c")], {}, "no variable 'c'"),
        ([], {"prior_size": 0}, "prior"),
        ([], {"prior": 1}, "no option 'prior'"),
    ],
)
def test_bad_fits(arcs, options, message):
    with pytest.raises(dgm.InputError, match=message):
        Network.fit(ANSWERS.assign(x=np.sin(np.arange(8))), arcs, **options)


def test_a_huge_table_is_refused_before_counting():
    table = Table(np.zeros((5, 12)), tuple(Column(f"c{j}", "ordinal", tuple(range(20))) for j in range(12)))
    with pytest.raises(dgm.InputError, match=r"table of 'c0'.*too large"):
        fit_network(table, [(j, 0) for j in range(1, 12)])


LABELS = [
    *(
        ["no", "yes", "maybe"],
        ["a10", "a9", "B"],
        ["Yes", "yes", "no"],
        ["low ", "low", "NA"],
        ["inf", "x", "e5"],
    ),
    *(
        ["2", "0", "5"],
        ["*", "a", "b"],
        ["true", "false", "none"],
        ["2020-01-01", "2020-01-02", "2020-01-03"],
    ),
    *([0, 1, 2], [1, 4, 7], [1, 2, 9], [-1, 0, 1], [True, False, True], [1, "a", "b"]),
]


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from(LABELS), st.sampled_from([None, "category", object]), st.booleans()),
        min_size=3,
        max_size=3,
    ),
    st.integers(0, 99),
)
def test_plain_frames_are_fitted_as_if_they_had_been_read(columns, seed):
    rng, data = np.random.default_rng(seed), pd.DataFrame()
    for name, (labels, dtype, missing) in zip("abc", columns, strict=True):
        cells = pd.Series([None if missing and k == 3 else labels[k % 3] for k in rng.integers(4, size=40)])
        data[name] = cells.astype(dtype) if dtype else cells

    def outcome(**reading):
        try:
            return Network.fit(data, [("c", "b"), ("a", "b")], **reading).parameters().to_csv()
        except dgm.InputError as error:
            return str(error)

    assert outcome() == outcome(missing="absent from the data")
