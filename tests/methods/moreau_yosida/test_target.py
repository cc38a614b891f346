"""The chains against quadrature of the published formulas, on a node with two predictors."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import dgm
from dgm.methods.nodewise.quasi_bayes.moreau_yosida import tuning

pytestmark = pytest.mark.filterwarnings("ignore::dgm.DgmWarning")

Q = 3**-1.0
SETTINGS = {"sampler": "moreau-yosida", "u": 1, "transform": "none", "workers": 1, "chains": 2}


class Problem:
    """The regression of column 0 on the other two. The last coordinate of a logistic one is its intercept."""

    def __init__(self, family, n, rho, correlation=0.6, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n)
        self.logistic = family == "logistic"
        if self.logistic:
            x = (x > 0.2).astype(float)
            y = (rng.logistic(size=n) < 1.2 * x[:, 0] - 0.6).astype(float)
        else:
            y = 0.4 * x[:, 0] + rng.standard_normal(n)
        self.data = pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]})
        self.options = {"rho": rho} if self.logistic else {"rho": rho, "diagonal": [1, 1, 1]}
        self.x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
        self.y, self.rho, self.unit = y - y.mean(), np.full(2, float(rho)), 1 / y.std(ddof=1)
        if self.logistic:
            self.x = np.column_stack([self.x, np.full(n, np.sqrt(1 - 1 / n))])
            self.y, self.rho, self.unit = y, np.append(rho / x.std(axis=0, ddof=1), 0), 1
        largest = np.linalg.eigvalsh(self.data.corr())[-1]
        self.lipschitz = (n - 1) * largest * (0.25 if self.logistic else 1)

    def loss(self, theta):
        """The negative log-likelihood and its gradient, with equal rows taken together."""
        if not self.logistic:
            gram, products = self.x.T @ self.x, self.y @ self.x
            return (theta * (theta @ gram / 2 - products)).sum(axis=1), theta @ gram - products
        rows, counts = np.unique(self.x, axis=0, return_counts=True)
        eta = theta @ rows.T
        return np.logaddexp(0, eta) @ counts - theta @ (self.y @ self.x), expit(
            eta
        ) * counts @ rows - self.y @ self.x

    def quadrature(self, gamma0=None):
        """Inclusion probabilities, and means and variances given inclusion. No gamma0 means no smoothing."""
        points, sums, total = 71 if self.logistic else 301, np.zeros((3, 2)), 0
        for inside in product([0, 1], repeat=2):
            delta = np.array([*inside, 1][: len(self.rho)])
            gamma = (gamma0 or 0) / self.lipschitz
            reach = np.where(delta, 10 / np.maximum(self.rho, 4), 6 * np.sqrt(gamma))
            axes = [np.linspace(-r, r, points) if r else np.zeros(1) for r in reach]
            theta = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
            h, gradient = self.loss(theta)
            j = theta
            if gamma:
                z = theta - gamma * gradient
                j = delta * np.sign(z) * np.maximum(abs(z) - gamma * self.rho, 0)
                h = h + (gradient * (j - theta) + (j - theta) ** 2 / (2 * gamma)).sum(axis=1)
            h = h + abs(j) @ self.rho - np.log(self.rho[:2] / 2) @ inside
            weight = np.exp(-h) * np.prod(2 * reach[reach > 0] / (points - 1)) * (Q / (1 - Q)) ** sum(inside)
            weight *= (2 * np.pi * gamma) ** (sum(inside) / 2) if gamma else 1
            total += weight.sum()
            sums += [inside * (weight @ (theta[:, :2] * self.unit) ** power) for power in range(3)]
        mean = sums[1] / sums[0]
        return sums[0] / total, mean, sums[2] / sums[0] - mean**2

    def sampled(self, gamma0, iterations):
        result = dgm.fit(self.data, gamma0=gamma0, iterations=iterations, **SETTINGS, **self.options)
        assert list(result.info["gamma"].values()) == pytest.approx([gamma0 / self.lipschitz], rel=1e-4)
        return result.tables["neighbourhoods"].set_index(["node", "neighbour"]).loc["y"].loc[["a", "b"]]


def assert_matches(problem, gamma0, iterations):
    found, (inclusion, mean, variance) = problem.sampled(gamma0, iterations), problem.quadrature(gamma0)
    error = np.sqrt(inclusion * (1 - inclusion) / found.ess)
    assert error.max() < 0.01
    assert (abs(found.inclusion - inclusion) < 4 * error + 0.002).all()
    assert (abs(found.coefficient - mean) < 0.04 * np.sqrt(variance)).all()
    assert found.variance.to_numpy() == pytest.approx(variance, rel=0.06)


@pytest.mark.parametrize("correlation", [0.6, 0.97])
@pytest.mark.parametrize("family, n, rho", [("gaussian", 20, 2), ("logistic", 60, 1)])
def test_chains_match_quadrature_of_the_envelope(family, n, rho, correlation):
    assert_matches(Problem(family, n, rho, correlation), 0.25, 30_000)


@pytest.mark.parametrize("family, n, rho", [("gaussian", 10, 5), ("logistic", 30, 2)])
def test_published_moves_alone_have_the_same_target(family, n, rho, monkeypatch):
    tune = tuning._tune_jumps

    def without_jumps(chains, *arguments):
        tune(chains, *arguments)
        chains.tuning.births[:] = chains.tuning.deaths[:] = chains.tuning.exchanges[:] = 0

    monkeypatch.setattr(tuning, "_tune_jumps", without_jumps)
    assert_matches(Problem(family, n, rho), 0.25, 40_000)


@pytest.mark.parametrize("family, n, rho", [("gaussian", 10, 12), ("logistic", 20, 5)])
def test_error_falls_with_gamma0(family, n, rho):
    problem = Problem(family, n, rho)
    exact = problem.quadrature()[0]
    errors = [abs(problem.sampled(gamma0, 20_000).inclusion - exact).mean() for gamma0 in (0.25, 0.05, 0.002)]
    assert errors[0] > 1.5 * errors[1] > 3 * errors[2]
    assert errors[2] < 0.015
