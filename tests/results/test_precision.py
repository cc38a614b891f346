from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import dgm
from dgm.methods.precision import elimination, refit
from dgm.methods.precision.matrices import is_positive_definite


def names(p):
    return [f"v{j}" for j in range(p)]


def correlated(n, p, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, p)) @ (np.eye(p) + 0.4 * rng.standard_normal((p, p)))


def test_units_and_partial_correlations(make_result):
    data = correlated(50, 3) * [1e-6, 1, 1e6]
    result = make_result(names(3), [(0, 1)], data=data, weight=[0.3])
    result.estimate.precision = np.linalg.inv(np.corrcoef(data.T))
    np.testing.assert_allclose(result.precision(), np.linalg.inv(np.cov(data.T)), rtol=1e-8)
    residuals = [data[:, j] - np.polyval(np.polyfit(data[:, 2], data[:, j], 1), data[:, 2]) for j in (0, 1)]
    np.testing.assert_allclose(result.partial_correlations()[:2, :2], np.corrcoef(residuals))


def test_a_constant_column_gives_zeros(make_result):
    result = make_result(names(3), [(0, 1)], data=correlated(50, 3) * [1, 1, 0], weight=[0.3])
    for matrix in (result.precision(), result.precision(refit=True)):
        assert np.isfinite(matrix.data).all() and not matrix.toarray()[2].any()
    assert result.partial_correlations().toarray().tolist() == [[1, 0.3, 0], [0.3, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize("p", [20, 600])
@pytest.mark.parametrize("smallest", [-0.5, -1e-6, 0, 1e-6, 0.5])
def test_definiteness_agrees_with_the_eigenvalues(p, smallest):
    half = sparse.random_array((p, p), density=2 / p, random_state=np.random.default_rng(1))
    matrix = half + half.T
    matrix += (smallest - np.linalg.eigvalsh(matrix.toarray())[0]) * sparse.eye_array(p)
    assert is_positive_definite(matrix) == is_positive_definite(matrix.toarray()) == (smallest > 0)


def test_an_indefinite_matrix_is_named_and_its_refit_works_after_loading(make_result, tmp_path):
    make_result(names(6), [(0, j) for j in range(1, 6)], weight=0.6).save(tmp_path)
    result = dgm.load(tmp_path)
    assert "not positive definite" in result.summary()
    with pytest.warns(dgm.DgmWarning, match="refit=True"):
        assert np.linalg.eigvalsh(result.precision().toarray())[0] < 0
    assert np.linalg.eigvalsh(result.precision(refit=True).toarray())[0] > 0


def assert_maximum_likelihood(precision, data, pairs):
    """It is the one positive definite matrix on the graph whose inverse matches the sample's there."""
    graph = np.eye(data.shape[1], dtype=bool)
    for i, j in pairs:
        graph[i, j] = graph[j, i] = True
    assert np.linalg.eigvalsh(precision)[0] > 0 and not precision[~graph].any()
    np.testing.assert_allclose(np.linalg.inv(precision)[graph], np.cov(data.T)[graph], atol=1e-7)


@given(st.sets(st.sampled_from(list(combinations(range(9), 2)))), st.integers(0, 99))
def test_the_refit_is_the_maximum_likelihood_estimate(make_result, pairs, seed):
    data = correlated(60, 9, seed)
    result = make_result(names(9), sorted(pairs), data=data)
    assert_maximum_likelihood(result.precision(refit=True).toarray(), data, pairs)


@pytest.mark.parametrize("degree", [1, 4, 12])
def test_elimination_agrees_with_the_dense_inverse(degree):
    rng = np.random.default_rng(degree)
    rows, columns = np.nonzero(np.triu(rng.random((300, 300)) < degree / 300) | np.eye(300, dtype=bool))
    entries, change = rng.uniform(-1, 1, (2, len(rows)))
    plan = elimination.Elimination(rows, columns, 300)
    assert plan.dense_size < 200 and np.isnan(elimination.Inverse(plan, entries).log_det)
    entries[rows == columns] += 7
    inverse = elimination.Inverse(plan, entries)
    matrix, d = (elimination.symmetric(x, rows, columns, 300).toarray() for x in (entries, change))
    w = np.linalg.inv(matrix)
    assert inverse.log_det == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(inverse.entries, w[rows, columns], atol=1e-12)
    np.testing.assert_allclose(inverse.sandwich(change), (w @ d @ w)[rows, columns], atol=1e-12)


def test_the_refit_of_an_ill_conditioned_dense_graph(make_result):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((200, 3)) @ rng.standard_normal((3, 25)) + 0.01 * rng.standard_normal(
        (200, 25)
    )
    pairs = [pair for pair in combinations(range(25), 2) if rng.random() < 0.5]
    precision = make_result(names(25), pairs, data=data).precision(refit=True).toarray()
    assert_maximum_likelihood(precision, data, pairs)


def test_the_refit_of_another_cut_of_a_wide_table(make_result):
    data = np.random.default_rng(0).standard_normal((30, 520)).cumsum(axis=1) / 20
    pairs = [(j, j + 1) for j in range(519)] + [(0, 3), (40, 47), (5, 300)]
    result = make_result(names(520), pairs, data=data, probability=[0.9] * 519 + [0.4, 0.4, 0.1])
    assert_maximum_likelihood(result.precision(refit=True, threshold=0.3).toarray(), data, pairs[:-1])
    with pytest.raises(dgm.InputError, match="refit"):
        result.precision(threshold=0.3)


@pytest.mark.parametrize(
    ("data", "pairs"),
    [
        (correlated(4, 8), list(combinations(range(8), 2))),
        (correlated(30, 2)[:, [0, 0, 1]], [(0, 1), (1, 2)]),
        (correlated(30, 2)[:, [0, 0, 1]], [(0, 1), (1, 2), (0, 2)]),
    ],
)
def test_the_refit_is_definite_where_no_maximum_exists(make_result, data, pairs):
    result = make_result(names(data.shape[1]), pairs, data=data)
    with pytest.warns(dgm.DgmWarning, match="no maximum"):
        precision = result.precision(refit=True).toarray()
    assert np.linalg.eigvalsh(precision)[0] > 1e-3
    np.testing.assert_allclose(np.linalg.inv(precision).diagonal(), data.var(axis=0, ddof=1), rtol=1e-5)


def test_the_refit_is_definite_past_its_size_limit(make_result, monkeypatch):
    monkeypatch.setattr(refit, "LARGEST_PART", 3)
    result = make_result(names(6), [*combinations(range(5), 2), (4, 5)], data=correlated(30, 6), weight=0.6)
    with pytest.warns(dgm.DgmWarning, match="5 variables are densely"):
        precision = result.precision(refit=True).toarray()
    assert np.linalg.eigvalsh(precision)[0] > 0 and np.count_nonzero(precision) == 6 + 2 * 11
