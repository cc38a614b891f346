"""Columns that others determine."""

import numpy as np
import pandas as pd
import pytest

import dgm
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.prepare.derived.relations import rounding_variances
from dgm.prepare.derived.search import find_relations
from workflows.benchmark import cases, hard_cases

pytestmark = pytest.mark.filterwarnings("ignore::dgm.DgmWarning", "error::RuntimeWarning")
UNDIRECTED = ["quasi-bayes", "lasso", "scaled-lasso", "glasso", "shrinkage", "inverse"]


def fit(data, method="quasi-bayes", **options):
    return dgm.fit(data, method, workers=1, **options)


def pairs(result):
    return set(map(frozenset, result.edges()[["source", "target"]].to_numpy()))


def derived(data):
    """The column that gives way in each relation, and those that determine it."""
    table = open_table(data, ReadOptions())
    found = [table.names[relation.columns] for relation in find_relations(table)]
    return {names[-1]: set(names[:-1]) for names in found}


def noise(n, p, seed=0):
    return hard_cases.named(np.random.default_rng(seed).normal(size=(n, p)))[0]


@pytest.mark.parametrize("method", ["quasi-bayes", "glasso", "pc"])
@pytest.mark.parametrize(("case", "extra"), [("total", "total"), ("other-units", "v2_lb")])
def test_the_graph_is_that_of_the_measured_columns(case, extra, method):
    data = hard_cases.make(case, 1)[0]
    result = fit(data, method)
    pd.testing.assert_frame_equal(result.edges(), fit(data, method, drop=extra).edges())
    assert f"determine them: {extra!r} (from 'v" in result.summary()
    assert result.tables["preparation"].set_index("name").treatment[extra].startswith("left out")


@pytest.mark.parametrize("seed", range(12))
def test_a_total_is_found_wherever_it_stands_and_however_it_is_rounded(seed):
    rng = np.random.default_rng(seed)
    data = noise(200, rng.integers(5, 40), seed) * rng.choice([3, 40]) + rng.choice([0, 100])
    items = list(rng.choice(data.columns, rng.integers(3, 6), replace=False))
    data.insert(rng.integers(data.shape[1]), "x", data[items].agg(rng.choice(["sum", "mean"]), axis=1))
    data = [data.round(1), data.astype(np.float32), data.map(lambda x: float(f"{x:.5g}"))][seed % 3]
    assert derived(data.mask(rng.random(data.shape) < 0.08 * (seed % 2))) == {"x": set(items)}


def test_subtotals_totals_differences_and_logarithms():
    items = noise(300, 8).round(2)
    left, right = items.iloc[:, :3].sum(axis=1), items.iloc[:, 3:6].sum(axis=1)
    data = pd.concat([pd.DataFrame({"all": left + right, "left": left, "right": right}), items], axis=1)
    assert set(derived(data)) == {"all", "left", "right"}
    assert derived(items.assign(change=items.v7 - items.v6)) == {"change": {"v6", "v7"}}
    assert derived(items.assign(exp=np.exp(items.v1).round(3))) == {"exp": {"v1"}}


def test_more_columns_than_rows():
    data = noise(80, 4000)
    data.insert(1210, "beside", data.iloc[:, 1200:1210].sum(axis=1))
    data.insert(3000, "copy", (32 - 1.8 * data.v17).round(3))
    assert set(derived(data.assign(last=data.v5 + data.v900 + data.v2500))) == {"beside", "copy", "last"}


def test_whole_numbers_must_agree_exactly():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.integers(0, 100, size=(300, 5))).add_prefix("v")
    assert set(derived(items.assign(x=items.sum(axis=1)))) == {"x"}
    assert not derived(items.assign(x=items.sum(axis=1) + rng.integers(-1, 2, size=300)))


def test_what_is_merely_tight_or_tight_by_chance_is_left_alone():
    rng, data = np.random.default_rng(0), noise(200, 6)
    assert not derived(data.assign(again=data.v0 + 0.01 * rng.normal(size=200)))
    assert not derived(cases.dag(rng, 50, 1000, 16)[0])
    assert not derived(rng.poisson(0.03, size=(60, 800)))
    assert not derived(rng.gamma(2, size=(100, 4)).cumsum(axis=0))
    assert not derived(noise(20, 2000).round(1))
    data.iloc[7, :3] = 1e9
    assert not derived(data)


def test_rounding_is_read_from_the_values():
    x = np.random.default_rng(0).uniform(1, 9, 100)
    cells = np.column_stack([x.round(), x.round(2), x.round(1).astype(np.float32), 1e4 * x.round(3) / 1e8])
    np.testing.assert_allclose(np.sqrt(12 * rounding_variances(cells)), [1, 0.01, 0.1, 1e-7], rtol=1e-6)


@pytest.mark.parametrize("method", UNDIRECTED)
def test_every_dummy_keeps_its_own_edge(method):
    levels = np.eye(4, dtype=int)[np.random.default_rng(1).integers(4, size=800)]
    data = noise(800, 5)
    data.iloc[:, :4] += 1.5 * levels
    found = pairs(fit(data.join(pd.DataFrame(levels).add_prefix("is")), method))
    assert {pair for pair in found if "is" in "".join(pair)} == {
        frozenset((f"v{k}", f"is{k}")) for k in range(4)
    }


@pytest.mark.parametrize(("parts", "whole"), [(3, 1), (8, 100), (40, 1)])
def test_independent_amounts_are_not_joined_by_their_sum(parts, whole):
    shares = hard_cases.proportions(np.random.default_rng(0), parts, 600)[0]
    result = fit((whole * shares).round(7))
    assert "constant sum" in result.summary()
    assert len(result.edges()) <= parts // 20


def test_proportions_have_the_partial_correlations_of_the_log_amounts():
    logs = hard_cases.chain(np.random.default_rng(0), 12, 5000, 0.5)[0]
    shares = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    found, expected = (fit(cells, "inverse").partial_correlations() for cells in (shares, logs))
    np.testing.assert_allclose(found, expected, atol=0.04)
    np.testing.assert_allclose(fit(shares, "inverse", seed=1).partial_correlations(), found, atol=1e-8)


def test_a_directed_method_keeps_proportions_and_says_so():
    result = fit(hard_cases.proportions(np.random.default_rng(0), 5)[0], "pc")
    assert result.p == 5
    assert result.estimate.misfit
    assert "have a constant sum" in result.summary()


def test_a_score_that_skips_missing_items_is_found_with_no_complete_row():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.integers(1, 6, size=(300, 30))).add_prefix("v").mask(rng.random((300, 30)) < 0.2)
    assert derived(items.assign(x=items.sum(axis=1))) == {"x": set(items.columns)}


def test_recodings_of_a_category_give_way_to_it():
    rng, n = np.random.default_rng(0), 600
    city = rng.integers(6, size=n)
    data = pd.DataFrame(
        {
            "code": city + 1,
            "city": np.array(list("abcdef"))[city],
            "spelt": np.array(list("UVWXYZ"))[city],
            "wealth": rng.normal(size=6)[city],
            "country": np.array(["north", "west", "south"])[city // 2],
            "x": rng.normal(size=n) + 2 * (city == 1),
            "rare": np.arange(n) == 5,
        }
    )
    data = data.join(pd.get_dummies(data.city))
    data.loc[::40, ["city", "code"]] = np.nan
    result = fit(data)
    assert list(result.names) == ["city", "country", "x", "rare"]
    assert pairs(result) == {frozenset({"city", "country"}), frozenset({"city", "x"})}


def test_counts_of_a_few_alleles_get_no_logarithms():
    alleles = pd.DataFrame(np.random.default_rng(0).multinomial(2, [0.3, 0.3, 0.4], 400)).add_prefix("a")
    result = fit(noise(400, 4).join(alleles))
    assert "constant sum" in result.summary() and "logarithms" not in result.summary()
    assert not pairs(result)
