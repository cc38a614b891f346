"""One graph for each group of rows, and the pairs that differ."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dgm
from dgm import InputError
from dgm.methods.nodewise.groups import mixture

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")
P = 20


def chain(**changes):
    """Partial correlations of 0.3 along a chain, but for changes such as v0v1=0."""
    partial = 0.3 * np.eye(P, k=1)
    for pair, value in changes.items():
        partial[tuple(map(int, pair.split("v")[1:]))] = value
    return partial + partial.T


def gaussian(rng, partial, n):
    return rng.multivariate_normal(np.zeros(P), np.linalg.inv(np.eye(P) - partial), n)


def ising(rng, coupling, n, field=0.0):
    x = np.zeros((n, P))
    for j in np.tile(np.arange(P), 25):
        x[:, j] = rng.logistic(size=n) < field + (x - 0.5) @ coupling[j]
    return x


def table(**groups):
    labels = np.repeat(list(groups), [len(x) for x in groups.values()])
    return pd.DataFrame(np.vstack(list(groups.values()))).add_prefix("v").assign(group=labels)


def pairs(edges):
    return set(edges.source + edges.target)


@pytest.fixture(scope="module")
def cases():
    rng = np.random.default_rng(0)
    return table(
        control=gaussian(rng, chain(), 900), case=gaussian(rng, chain(v0v1=0, v5v6=-0.3, v3v9=0.25), 600)
    )


@given(st.integers(0, 1000), st.floats(0, 0.3), st.floats(-0.8, 0.8))
def test_a_kind_of_edge_has_its_multivariate_normal_density(seed, spread, size):
    rng, size = np.random.default_rng(seed), size + np.copysign(0.05, size)
    pattern = np.ones(3) if spread else np.array([1.0, 0, 1])
    z, v = rng.normal(0, 0.4, (1, 3)), rng.uniform(0.005, 0.05, (1, 3))
    covariance = (0.2 * size) ** 2 * np.outer(pattern, pattern) + np.diag(v[0] + spread**2)
    expected = stats.multivariate_normal(size * pattern, covariance).logpdf(z[0])
    found = mixture._given(mixture.Kind(pattern, spread), np.array([size]), z.T, v.T)[0].item()
    assert found == pytest.approx(expected - stats.norm(0, np.sqrt(v)).logpdf(z).sum(), abs=1e-6)


def test_lost_gained_and_reversed_edges_differ(cases):
    result = dgm.fit(cases, groups="group", workers=1)
    differences = result.differences(threshold=0.9)
    assert pairs(differences) == {"v0v1", "v5v6", "v3v9"}
    flipped = differences[differences.source == "v5"]
    assert flipped.weight_control.item() == pytest.approx(0.3, abs=0.1)
    assert flipped.weight_case.item() == pytest.approx(-0.3, abs=0.1)
    control, case = (result.edges(group=name, threshold=0.9) for name in ("control", "case"))
    assert pairs(control) == {f"v{j}v{j + 1}" for j in range(P - 1)}
    assert pairs(control) ^ pairs(case) == {"v0v1", "v3v9"}
    assert ((control.lower < 0.3) & (control.upper > 0.3)).sum() >= 16


def test_means_variances_skew_and_sizes_are_no_differences():
    rng = np.random.default_rng(1)
    second = 3 + gaussian(rng, chain(), 150) * rng.uniform(0.2, 5, P)
    second[:, 4] = np.exp(2 * stats.zscore(second[:, 4]))
    data = table(a=gaussian(rng, chain(), 1_500), b=second, c=gaussian(rng, chain(), 400))
    result = dgm.fit(data, groups="group", workers=1)
    assert result.differences().empty and len(result.edges()) <= P


def test_a_small_group_borrows_strength():
    rng = np.random.default_rng(2)
    small = gaussian(rng, chain(), 40)
    result = dgm.fit(table(large=gaussian(rng, chain(), 800), small=small), groups="group", workers=1)
    assert len(result.edges(group="small")) >= P - 1 > 2 + len(dgm.fit(small, workers=1).edges())


def test_couplings_are_compared_whatever_the_fields():
    rng = np.random.default_rng(3)
    data = table(a=ising(rng, 4 * chain(), 1_500), b=ising(rng, 4 * chain(v7v8=0), 1_500, field=0.8))
    result = dgm.fit(data, groups="group", workers=1)
    assert pairs(result.differences(threshold=0.8)) == {"v7v8"}
    assert result.edges(group="b").weight.median() == pytest.approx(1.2, abs=0.15)


def test_hidden_factors_are_shared():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(700, 80))
    x[:300, 1] += 0.8 * x[:300, 0]
    x += rng.normal(size=(700, 2)) @ rng.normal(size=(2, 80))
    result = dgm.fit(table(a=x[:300], b=x[300:]), groups="group", workers=1)
    assert result.info["factors"] == 2 and pairs(result.differences()) == {"v0v1"}


def test_untidy_data_in_a_stored_run(cases, tmp_path, run_dgm):
    data = cases.assign(
        group=cases.group.replace({"case": "=case"}), age=np.random.default_rng(5).normal(size=1_500)
    )
    data["v2"] += data.age
    data.loc[::50, "group"] = None
    data.loc[::23, "v12"] = np.nan
    data.loc[data.group == "control", "v19"] = 0
    dgm.import_data(data, tmp_path / "data.zarr")
    stored = dgm.fit(
        tmp_path / "data.zarr", groups="group", covariates="age", out=tmp_path / "run", workers=1
    )
    assert "no group, 30 in all" in stored.summary()
    pd.testing.assert_frame_equal(
        stored.differences(), dgm.fit(data, groups="group", covariates="age").differences()
    )
    assert pairs(stored.differences(threshold=0.9)) == {"v0v1", "v5v6", "v3v9"}
    listed = run_dgm("edges", tmp_path / "run", "--differences", "--threshold", 0.9).stdout.splitlines()
    assert listed[0] == "source,target,probability,weight_=case,weight_control" and len(listed) == 4


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"group": ["few"] * 9 + ["many"] * 1_491}, {}, "'few' of 'group' is too small"),
        ({}, {"groups": "v0"}, "2 to 30 different values"),
        ({}, {"groups": "arm"}, "no column 'arm'"),
        ({}, {"covariates": "group"}, "already adjusts for 'group'"),
        ({}, {"method": "glasso"}, "quasi-bayes"),
        ({"site": list("abc") * 500}, {}, "unordered categories: 'site'"),
    ],
)
def test_refusals(cases, change, options, message):
    with pytest.raises(InputError, match=message):
        dgm.fit(cases.assign(**change), **{"groups": "group"} | options)


def test_counts_stay_counts_beside_a_column_that_the_groups_judge_differently():
    rng, data = np.random.default_rng(0), dgm.simulate("counts", n=400, p=20, seed=0).data
    marker = np.r_[rng.normal(size=200), rng.lognormal(size=200)]
    result = dgm.fit(data.assign(marker=marker, group=np.repeat(["a", "b"], 200)), groups="group")
    treatments = result.tables["preparation"].set_index("name").treatment
    assert "count" in treatments["v0"] and treatments["marker"] == "normal scores"
    assert "'b': Transformed" not in result.summary()


def test_a_column_that_one_group_lacks_is_no_difference():
    rng = np.random.default_rng(0)
    data = table(a=gaussian(rng, 1.5 * chain(), 2_000), b=gaussian(rng, 1.5 * chain(), 2_000))
    result = dgm.fit(data.assign(v2=data.v2.where(data.group == "a")), groups="group")
    assert result.differences().empty and "no value of them: 'v2'" in result.summary()


def test_repeated_measures_in_one_group_are_no_difference():
    rng, subject = np.random.default_rng(0), np.r_[np.arange(1_200) // 4, 300 + np.arange(600)]
    x = gaussian(rng, 1.5 * chain(), 1_800) + 2 * rng.normal(size=(900, P))[subject]
    result = dgm.fit(table(a=x[:1_200], b=x[1_200:]).assign(patient=subject), groups="group")
    assert result.differences().empty and result.n == 900


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1_000_000.5, 1_000_001.5], ["1000000.5", "1000001.5"]),
        (pd.to_datetime(["2024-01-01", "2024-01-02"]), ["2024-01-01", "2024-01-02"]),
    ],
)
def test_groups_of_any_values_keep_their_names_and_their_own_batches(cases, values, labels, tmp_path):
    data = cases[:300].assign(group=np.repeat(values, [30, 270]), batch=[f"b{i // 10}" for i in range(300)])
    data.loc[299, "group"] = None
    dgm.import_data(data, tmp_path / "data.zarr")
    result = dgm.fit(
        tmp_path / "data.zarr", groups="group", covariates="batch", out=tmp_path / "run", workers=1
    )
    assert list(result.estimate.groups) == labels


def test_factors_that_are_stronger_in_one_group_are_no_difference(tmp_path):
    rng = np.random.default_rng(0)
    loadings, noise = rng.normal(size=(3, 3 * P)), [gaussian(rng, chain(), 800) for _ in range(3)]
    x = np.hstack(noise) + np.repeat([2, 0.7], 400)[:, None] * rng.normal(size=(800, 3)) @ loadings
    dgm.import_data(table(a=x[:400] * rng.uniform(0.5, 2, 3 * P), b=x[400:]), tmp_path / "data.zarr")
    result = dgm.fit(tmp_path / "data.zarr", groups="group", out=tmp_path / "run", workers=1)
    assert result.info["factors"] == 3 and len(result.differences()) <= 1
    assert result.summary().count("hidden factors") == 1


def test_a_column_that_gives_way_in_one_group_is_left_out_of_all():
    rng, level = np.random.default_rng(0), np.r_[np.arange(600) % 2, np.arange(600) % 3]
    data = table(a=gaussian(rng, chain(), 600), b=gaussian(rng, chain(), 600))
    data = data.assign(v5=data.v5 + 2 * (level == 1)).join(pd.get_dummies(level, prefix="is"))
    result = dgm.fit(data.sample(frac=1, random_state=0), groups="group")
    assert "is_1" not in result.names and result.differences().empty


def test_a_few_edges_in_many_small_groups_do_not_vouch_for_their_own_differences():
    rng, variances = np.random.default_rng(0), np.full((6, 30), 1 / 16)
    draws = np.r_[0.5, 0.5, 0.5, 0, 0, 0][:, None] + rng.normal(size=(40, 6, 30)) / 4
    assert np.mean([np.sum(mixture.Posterior(z, variances, 0).differs > 0.5) for z in draws]) < 0.5
