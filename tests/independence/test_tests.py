import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from dgm.data.table import Column, Table
from dgm.errors import InputError
from dgm.graphs import Graph
from dgm.independence import Oracle, ci_test
from dgm.independence.choice import make_tester
from dgm.independence.contingency import log_chi2_tail
from dgm.independence.options import IndependenceOptions
from dgm.independence.tester import NOT_TESTED, Star

BNLEARN = {
    "zf": {"test": "fisher-z"},
    "cor": {"test": "t"},
    "mi-g": {"test": "gaussian-lr"},
    "mi": {"test": "g2", "degrees": "all"},
    "x2": {"test": "chi2", "degrees": "all"},
    "mi-adf": {"test": "g2", "rows_per_cell": 5},
    "x2-adf": {"test": "chi2", "rows_per_cell": 5},
}


def build(values, levels, test):
    kinds = [
        Column(f"v{j}", "nominal", tuple(range(k))) if k else Column(f"v{j}") for j, k in enumerate(levels)
    ]
    return make_tester(Table(np.asarray(values, float), tuple(kinds)), IndependenceOptions(test))


def test_bnlearns_values(shared):
    folder = shared / "reference/directed"
    for name, rows in pd.read_csv(folder / "ci_tests.csv", keep_default_na=False).groupby("data"):
        data = pd.read_csv(folder / f"{name}.csv")
        for row in rows.itertuples():
            outcome = ci_test(data, row.x, row.y, row.given.split(), **BNLEARN[row.test])
            if row.test == "cor":  # bnlearn reports the correlation rather than t
                outcome = outcome._replace(
                    statistic=outcome.statistic / np.hypot(outcome.statistic, outcome.df**0.5)
                )
            assert outcome == pytest.approx((row.statistic, row.df, row.p_value), rel=1e-9, abs=1e-9), row


@pytest.mark.parametrize("df", [1, 2, 3, 8, 45, 1000, 10**6 + 1])
def test_chi_square_tail(df):
    for statistic in [1e-9, df / 3, df - 0.1, df, df + 3 * np.sqrt(df), df + 1250]:
        assert log_chi2_tail(statistic, float(df)) == pytest.approx(
            stats.chi2.logsf(statistic, df), 1e-8, 1e-9
        )
    assert log_chi2_tail(1e5, 1.0) == pytest.approx(np.log(2) + special.log_ndtr(-np.sqrt(1e5)), 1e-12)


@given(
    st.lists(st.sampled_from([2, 3, 7, 40]), min_size=2, max_size=5),
    st.sampled_from([20, 64, 1500]),
    st.sampled_from(["g2", "chi2"]),
)
def test_categories_agree_with_scipy_in_every_stratum(levels, n, test):
    values = pd.DataFrame(np.random.default_rng(n).integers(levels, size=(n, len(levels))))
    statistic = df = 0
    for _, stratum in values.groupby(list(values.columns[2:]) or np.zeros(n)):
        if len(stratum) > 1:
            counts = stats.contingency.crosstab(stratum[0], stratum[1]).count
            peer = stats.chi2_contingency(counts, correction=False, lambda_=float(test == "chi2"))
            statistic, df = statistic + peer.statistic, df + peer.dof
    expected = statistic, df, stats.chi2.sf(statistic, df) if df else 1
    assert build(values, levels, test).outcome(0, 1, range(2, len(levels))) == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize(
    ("test", "levels"),
    [
        ("fisher-z", [0] * 6),
        ("t", [0] * 6),
        ("gaussian-lr", [0] * 6),
        ("g2", [2, 3, 20, 2, 4, 2]),
        ("conditional-gaussian", [0, 3, 0, 2, 0, 0]),
        ("conditional-gaussian", [2, 3, 0, 2, 0, 0]),
    ],
)
def test_tests_in_bulk_equal_single_ones(test, levels):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(300, 6)) + 0.5 * rng.normal(size=(300, 1))
    values = np.where(levels, np.floor(stats.norm.cdf(values) * levels), values)
    tester, others = build(values, levels, test), np.arange(1, 6)
    (scorer,) = tester.scorers([Star(0, others)])
    for size in range(4):
        sets = np.array(list(itertools.combinations(range(5), size)), int)
        scores = scorer(sets, np.arange(5))
        for members, log_p in zip(others[sets], tester.to_log_p(scores, size), strict=True):
            single = [
                NOT_TESTED if y in members else np.log(tester.outcome(y, 0, members).p_value) for y in others
            ]
            assert log_p == pytest.approx(single, 1e-5, 1e-5)
        assert tester.to_score(tester.to_log_p(scores, size), size) == pytest.approx(scores, abs=1e-9)
    marginal = tester.to_log_p(tester.marginal(range(1, 4)), 0)
    for x, y in itertools.product(range(1, 4), range(4, 6)):
        assert np.exp(marginal[x - 1, y]) == pytest.approx(tester.outcome(x, y, []).p_value, 1e-4)


def test_a_treatment_against_a_gene_is_an_analysis_of_variance():
    rng = np.random.default_rng(2)
    dose = rng.integers(3, size=90)
    gene = rng.normal(size=90) + 0.3 * dose
    outcome = ci_test(pd.DataFrame({"dose": np.array(list("abc"))[dose], "gene": gene}), "dose", "gene")
    assert outcome.df == 2
    assert outcome.p_value == pytest.approx(stats.f_oneway(*(gene[dose == k] for k in range(3))).pvalue, 1e-3)


@pytest.mark.parametrize(("x", "y"), [(2, 3), (2, 4), (4, 5)], ids=["numbers", "mixed", "categories"])
def test_mixed_tests_hold_their_level_and_have_power(x, y):
    rng, p_values = np.random.default_rng(3), []
    for _ in range(200):
        group, level = rng.integers(2, size=300), rng.normal(size=300)
        signal = np.where(group, 2 * level + 1, -level)  # the slope differs between the groups
        numbers, categories = (
            signal + rng.normal(size=(2, 300)) * (1 + group),
            signal > rng.logistic(size=(2, 300)),
        )
        tester = build(
            np.vstack([group, level, numbers, categories]).T, [2, 0, 0, 0, 2, 2], "conditional-gaussian"
        )
        p_values.append([tester.outcome(x, y, given_columns).p_value for given_columns in ([0, 1], [0])])
    separated, dependent = np.transpose(p_values)
    assert stats.kstest(separated, "uniform").pvalue > 0.001
    assert np.mean(dependent < 0.01) > 0.8


def test_a_sparse_table_has_the_mean_and_variance_of_its_permutations():
    x, ys = [0, 0, 0, 1, 2, 3, 4], sorted(set(itertools.permutations([0, 0, 0, 1, 1, 2, 3])))
    tester = build(np.column_stack([x, *ys]), [5] * (1 + len(ys)), "g2-sparse")
    statistics, df, _ = np.transpose([tester.outcome(0, 1 + j, []) for j in range(len(ys))])
    assert (statistics.mean(), statistics.var()) == pytest.approx((df[0], 2 * df[0]))


def test_many_categories_keep_their_power_and_level():
    rng = np.random.default_rng(8)
    chain = rng.integers(40, size=(2000, 30))
    for j in range(1, 30):
        chain[:, j] = np.where(rng.random(2000) < 0.5, chain[:, j - 1], chain[:, j])
    tester = build(chain, [40] * 30, "g2-sparse")
    assert all(tester.outcome(j, j + 1, [j + 2]).p_value < 1e-9 for j in range(28))
    assert (
        stats.kstest([tester.outcome(j, j + 2, [j + 1]).p_value for j in range(28)], "uniform").pvalue > 0.01
    )


def test_collinear_columns():
    data = pd.DataFrame(np.random.default_rng(4).normal(size=(50, 3)), columns=list("xyz"))
    data["copy"] = 2 * data["z"]
    assert ci_test(data, "x", "y", ["z", "copy"], test="gaussian-lr") == pytest.approx(
        ci_test(data, "x", "y", "z", test="gaussian-lr")
    )
    assert ci_test(data, "x", "copy", "z") == (0, 0, 0)
    assert np.isfinite(ci_test(data, "z", "copy")).all()


def test_gaps_cost_only_their_own_rows():
    data = pd.DataFrame(np.random.default_rng(5).normal(size=(40, 3)), columns=list("xyz"))
    data.loc[:4, "x"] = data.loc[20:, "z"] = np.nan
    assert ci_test(data, "x", "y", test="t").p_value == pytest.approx(
        stats.pearsonr(data.x[5:], data.y[5:]).pvalue
    )


def test_an_oracle():
    data = pd.DataFrame(np.random.default_rng(6).normal(size=(20, 3)), columns=list("xyz"))
    oracle = Oracle(Graph([("x", "z"), ("y", "z")]))
    assert [ci_test(data, "x", "y", z, test=oracle).p_value for z in ([], ["z"])] == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("x", "w"), {}, "no variable 'w'"),
        (("x", "y", "x"), {}, "only once"),
        (("x", "y"), {"test": "g2"}, "--discretise"),
        (("x", "kind"), {"test": "t"}, "unordered"),
        (("x", "y"), {"degrees": "all"}, "for tests on categories"),
        (("x", "y"), {"alpha": 0.1}, "does not take"),
        (("x", "y"), {"test": lambda *_: np.nan}, "between 0 and 1"),
    ],
)
def test_bad_input(arguments, options, message):
    data = pd.DataFrame(np.random.default_rng(7).normal(size=(30, 2)), columns=list("xy"))
    with pytest.raises(InputError, match=message):
        ci_test(data.assign(kind=list("abc") * 10), *arguments, **options)
