import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dgm
from dgm.methods.precision.glasso.inversion import invert
from dgm.methods.precision.glasso.solver import Penalty, solve


def standardised(result, x):
    sd = np.std(np.asarray(x, float), axis=0, ddof=1)
    return result.precision().toarray() * np.outer(sd, sd)


def residual(x, theta, penalties, l1_ratio=1.0):
    """The optimality residual. It fails unless `theta` is positive definite."""
    np.linalg.cholesky(theta)
    gap = np.linalg.inv(theta) - np.corrcoef(x, rowvar=False) - penalties * (1 - l1_ratio) * theta
    bound = penalties * l1_ratio
    return np.where(theta == 0, abs(gap) - bound, abs(gap - bound * np.sign(theta))).max()


@pytest.mark.parametrize(
    ("folder", "penalty", "diagonal"),
    [("ecoli", penalty, False) for penalty in (0.5, 0.8)]
    + [("marks", penalty, diagonal) for penalty in (0.1, 0.5) for diagonal in (False, True)]
    + [("gene_expression", penalty, diagonal) for penalty in (0.2, 0.5) for diagonal in (False, True)],
)
def test_matches_the_r_package(fit, reference, folder, penalty, diagonal):
    data = reference(folder)
    result = fit(data, "glasso", penalty=penalty, penalize_diagonal=diagonal)
    expected = reference(folder, f"glasso_rho{penalty}_{'diag' if diagonal else 'nodiag'}")
    np.testing.assert_allclose(standardised(result, data), expected, atol=1e-7)


@given(
    n=st.integers(12, 50),
    p=st.integers(2, 25),
    penalty=st.floats(0.02, 1.5),
    l1_ratio=st.sampled_from([0, 0.3, 0.9, 1]),
    diagonal=st.booleans(),
)
def test_the_elastic_net_meets_its_optimality_conditions(chain, n, p, penalty, l1_ratio, diagonal):
    x = chain(n, p, seed=n * p, strength=0.9)
    rng = np.random.default_rng(p)
    factors = np.triu(rng.choice([0.5, 1, 3], (p, p)), 1)
    factors += factors.T
    options = {"penalty": penalty, "l1_ratio": l1_ratio, "penalize_diagonal": diagonal}
    result = dgm.fit(x, method="glasso", transform="none", workers=1, penalty_factors=factors, **options)
    found = residual(x, standardised(result, x), penalty * (factors + diagonal * np.eye(p)), l1_ratio)
    assert found < 1.1e-8
    assert result.info["optimality_residual"] == pytest.approx(found, abs=1e-11)


def test_the_ridge_matches_its_closed_form(fit, chain):
    x = chain(15, 20)
    values, vectors = np.linalg.eigh(np.corrcoef(x.T))
    expected = vectors * 2 / (values + np.sqrt(values**2 + 4 * 0.3)) @ vectors.T
    result = fit(x, "glasso", penalty=0.3, l1_ratio=0, penalize_diagonal=True)
    np.testing.assert_allclose(standardised(result, x), expected, atol=1e-7)


@pytest.mark.parametrize("case", ["wide", "copies", "scales", "walk"])
def test_converges_on_awkward_input(fit, chain, case):
    x, penalty = {
        "wide": (chain(30, 2000), 0.55),
        "walk": (chain(20, 300, strength=1), 0.1),
        "copies": (np.tile(chain(40, 20), 3), 0.05),
        "scales": (chain(40, 20) * np.logspace(-6, 6, 20), 0.05),
    }[case]
    result = fit(x, "glasso", penalty=penalty)
    assert result.info["converged"]
    assert residual(x, standardised(result, x), penalty * (1 - np.eye(x.shape[1]))) < 1.1e-8


def test_not_converging_is_reported_and_still_definite(fit, chain):
    x = chain(12, 40, strength=1)
    with pytest.warns(dgm.DgmWarning, match="did not converge.*--iterations"):
        result = fit(x, "glasso", penalty=0.01, iterations=1)
    found = residual(x, standardised(result, x), 0.01 * (1 - np.eye(40)))
    assert result.info["optimality_residual"] == pytest.approx(found, rel=1e-6)


@pytest.mark.parametrize(("n", "p", "penalty"), [(20, 30, 0.1), (100, 300, 0.3)])
def test_resuming_from_any_checkpoint_gives_the_same_bytes(chain, n, p, penalty):
    correlation, saved = np.corrcoef(chain(n, p).T), []
    keep = lambda state: saved.append({name: array.copy() for name, array in state.items()})  # noqa: E731
    whole = solve(correlation, Penalty(penalty), 1e-8, 500, checkpoint=keep)
    assert len(saved) > 5
    for state in saved:
        np.testing.assert_equal(solve(correlation, Penalty(penalty), 1e-8, 500, state), whole)


@given(p=st.integers(1, 80), density=st.floats(0, 0.2), least=st.sampled_from([-0.01, 0.01, 1]))
def test_the_sparse_inverse_is_the_dense_one(p, density, least):
    rng = np.random.default_rng(p)
    matrix = np.triu(rng.standard_normal((p, p)) * (rng.random((p, p)) < density), 1)
    matrix += matrix.T
    degrees = np.count_nonzero(matrix, axis=1)
    matrix += (least - np.linalg.eigvalsh(matrix)[0]) * np.eye(p)
    found = invert(matrix.copy(), degrees)
    assert (found is None) == (least < 0)
    if found:
        inverse, order = found
        np.testing.assert_allclose(inverse, np.linalg.inv(matrix)[np.ix_(order, order)], atol=1e-9)


def test_knowledge_frees_and_bars_edges_with_fewer_rows_than_columns(fit, chain):
    x = chain(15, 30)
    knowledge = {"required_edges": [("v0", "v9"), ("v9", "v20")], "forbidden_edges": [("v3", "v4")]}
    penalties = 0.2 * (1 - np.eye(30))
    penalties[[0, 9, 9, 20], [9, 0, 20, 9]], penalties[[3, 4], [4, 3]] = 0, 1e9
    assert (
        residual(x, standardised(fit(x, "glasso", penalty=0.2, knowledge=knowledge), x), penalties) < 1.1e-8
    )


def test_a_free_edge_between_copies_is_refused(fit, chain):
    with pytest.raises(dgm.InputError, match="copies of each other"):
        fit(np.tile(chain(30, 3), 2), "glasso", knowledge={"required_edges": [("v0", "v3")]})


def test_factors_come_from_a_file_a_list_or_a_labelled_matrix(fit, chain, tmp_path):
    x, names = chain(60, 3), ["v0", "v1", "v2"]
    (tmp_path / "factors.csv").write_text(
        "\ufeffMy factors\n\nSource;Target;Factor\nv1;v0;0,5\nv1;v2;inf\n", "utf-8"
    )
    matrix = pd.DataFrame([[1, 0.5, 1], [0.5, 1, np.inf], [1, np.inf, 1]], names, names).iloc[::-1]
    listed = pd.DataFrame({"source": ["v0", "v1"], "target": ["v1", "v2"], "factor": [0.5, np.inf]})
    for factors in (tmp_path / "factors.csv", matrix, listed):
        theta = standardised(fit(x, "glasso", penalty=0.1, penalty_factors=factors), x)
        assert residual(x, theta, np.array([[0, 0.05, 0.1], [0.05, 0, 1e9], [0.1, 1e9, 0]])) < 1.1e-8


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        (np.ones((2, 2)), "shape"),
        (np.tri(3), "symmetric"),
        (-np.ones((3, 3)), "negative"),
        (pd.DataFrame({"source": ["v0"], "target": ["w"], "factor": [1]}), "no variable 'w'"),
        (pd.DataFrame({"source": ["v0"], "target": ["v1"], "factor": ["high"]}), "0 or more"),
        (pd.DataFrame({"source": ["v0"], "target": ["v1"], "factor": ["1,500"]}), "ambiguous"),
        (pd.DataFrame({"source": ["v0", "v1"], "target": ["v1", "v0"], "factor": [1, 2]}), "Keep one"),
    ],
)
def test_bad_factors_are_refused(fit, chain, factors, message):
    with pytest.raises(dgm.InputError, match=message):
        fit(chain(30, 3), "glasso", penalty_factors=factors)
