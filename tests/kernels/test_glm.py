import numpy as np
import pytest
from pytest import approx
from scipy.optimize import approx_fprime
from scipy.special import expit, log_softmax

from dgm.kernels.glm import FLAT, fit_categories
from dgm.kernels.least_squares import least_squares


def log_chances(parameters, x, states, ordered):
    d, n = x.shape
    if ordered:
        below = expit(parameters[d:, None] - parameters[:d] @ x)
        return np.log(np.diff(below, axis=0, prepend=0, append=1))
    equations = np.vstack([np.zeros(d + 1), parameters.reshape(states - 1, d + 1)])
    return log_softmax(equations @ np.vstack([np.ones(n), x]), axis=0)


@pytest.mark.parametrize(("states", "ordered"), [(2, False), (4, False), (2, True), (5, True)])
@pytest.mark.parametrize("d", [0, 3])
def test_the_fit_is_the_peak_of_the_likelihood_and_knows_its_curvature(states, ordered, d):
    rng, n = np.random.default_rng(states), 700
    x = rng.normal(size=(d, n))
    y = np.digitize(x.sum(axis=0) + rng.logistic(size=n), np.linspace(-1, 2, states - 1))
    fit = fit_categories(x, y, states, ordered, FLAT)

    def likelihood(parameters):
        return log_chances(parameters, x, states, ordered)[y, np.arange(n)].sum()

    def gradient(parameters):
        return (
            approx_fprime(parameters, likelihood, 1e-4) + approx_fprime(parameters, likelihood, -1e-4)
        ) / 2

    assert fit.log_likelihood == approx(likelihood(fit.parameters), abs=1e-5)
    assert gradient(fit.parameters) == approx(0, abs=1e-4)
    curvature = -np.atleast_2d(approx_fprime(fit.parameters, gradient, 1e-4))
    assert np.linalg.inv(fit.covariance) == approx(curvature, abs=0.1)


@pytest.mark.parametrize("ordered", [False, True])
def test_separated_data_copies_and_empty_states_stay_finite(ordered):
    x = np.linspace(-1.7, 1.7, 200)
    y = np.where(x > 0, 3, 1)
    fit = fit_categories(np.array([x, x, 0 * x]), y, 5, ordered)
    chances = np.exp(log_chances(fit.parameters, np.array([x, x, 0 * x]), 5, ordered))
    assert np.isfinite(fit.covariance).all()
    assert (chances.argmax(axis=0) == y).mean() > 0.98


def test_collinear_predictors_share_a_slope_in_any_units():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 50))
    rows = np.array([x, 1e6 * x, z, 2 * x + z + noise])
    slopes, residual, _ = least_squares(np.cov(rows), rows.std(axis=1))
    (first, second, _), squares, *_ = np.linalg.lstsq(np.column_stack([x, z, np.ones(50)]), rows[-1])
    assert slopes == approx([first / 2, first / 2e6, second])
    assert residual == approx(squares[0] / 49)
