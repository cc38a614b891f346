"""The collapsed sampler against every set of neighbours, worked out one by one."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

import dgm

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")


def enumerated(p, node, odds, log_evidence):
    others = np.delete(np.arange(p), node)
    sets = np.array(list(product([False, True], repeat=p - 1)))
    posterior = softmax([log_evidence(others[s]) + np.log(odds[others[s]]).sum() for s in sets])
    return np.insert(posterior @ sets, node, 0)


def gaussian_evidence(x, node, slab):
    n, z = len(x), (x - x.mean(axis=0)) / x.std(axis=0)

    def log_evidence(chosen):
        design, y = z[:, chosen], z[:, node]
        curvature = design.T @ design + np.eye(len(chosen)) / slab**2
        rss = y @ y - y @ design @ np.linalg.solve(curvature, design.T @ y)
        return -np.linalg.slogdet(curvature * slab**2)[1] / 2 - (n - 1) / 2 * np.log(rss)

    return log_evidence


def gaussian_inclusions(x, node, odds, slab):
    return enumerated(x.shape[1], node, odds, gaussian_evidence(x, node, slab))


def logistic_inclusions(x, node, odds, slab, covariate=None):
    """By Gauss-Hermite quadrature around each set's mode."""
    binary = np.isin(x, (0, 1)).all(axis=0)
    z = (x - x.mean(axis=0)) / np.where(binary, 1, 2 * x.std(axis=0, ddof=1))

    fixed = [] if covariate is None else [stats.zscore(covariate) * 2.5 / slab]  # its prior sd is 2.5

    def log_evidence(chosen):
        design, k = np.column_stack([np.ones(len(x)), *fixed, z[:, chosen]]), 1 + len(fixed) + len(chosen)

        def log_joint(b):
            eta = b @ design.T
            prior = -(b[..., 1:] ** 2).sum(axis=-1) / (2 * slab**2) - len(chosen) * np.log(slab)
            return (x[:, node] * eta - np.logaddexp(0, eta)).sum(axis=-1) + prior

        mode = minimize(lambda b: -log_joint(b), np.zeros(k)).x
        chance = expit(design @ mode)
        hessian = design.T * chance * (1 - chance) @ design + np.diag([0] + [slab**-2] * (k - 1))
        root = np.linalg.cholesky(np.linalg.inv(hessian))
        points, weights = (np.array(list(product(axis, repeat=k))) for axis in hermegauss(5))
        terms = log_joint(mode + points @ root.T) + (points**2).sum(axis=1) / 2 + np.log(weights).sum(axis=1)
        return logsumexp(terms) + np.log(root.diagonal()).sum() - k / 2 * np.log(2 * np.pi)

    return enumerated(x.shape[1], node, odds, log_evidence)


def sampled(x, slab, u=1.0, **options):
    p = x.shape[1]
    result = dgm.fit(x, u=u, slab=slab, transform="none", workers=1, **options)
    found = result.tables["neighbourhoods"]
    inclusion = np.zeros((p, p))
    inclusion[found.node.str[1:].astype(int), found.neighbour.str[1:].astype(int)] = found.inclusion
    return inclusion, result


def assert_close(inclusion, exact, tolerance):
    exact = np.array(exact)
    assert ((exact > 0.1) & (exact < 0.9)).any(), "nothing is in doubt, so the test would be too easy"
    unlisted = (inclusion == 0) & (exact < 0.01 + tolerance)
    assert np.abs(inclusion - exact)[~unlisted].max() < tolerance


def doubtful_chain(rng, n, p):
    """Each column leans on the one before, about as much as n rows can just detect."""
    x = rng.normal(size=(n, p))
    for j in range(1, p):
        x[:, j] += 3 / np.sqrt(n) * x[:, j - 1]
    return x


def near_copies(rng, n, p):
    """One column depends overwhelmingly on one of three that are almost the same."""
    x = rng.normal(size=(n, p))
    x[:, :3] = x[:, :1] + 2 / np.sqrt(n) * rng.normal(size=(n, 3))
    x[:, 3] += x[:, 1]
    return x


@pytest.mark.parametrize("draw", [doubtful_chain, near_copies])
@pytest.mark.parametrize("n", [10, 300, 100_000])
def test_gaussian_nodes_match_enumeration(draw, n):
    x, slab = draw(np.random.default_rng(n), n, 7), 1.0 if draw is near_copies else 5 / np.sqrt(n)
    exact = [gaussian_inclusions(x, node, np.full(7, 1 / 6), slab) for node in range(7)]
    inclusion, result = sampled(x, slab, iterations=100_000)
    assert_close(inclusion, exact, max(4 * result.nodes.mc_error.max(), 1e-3))
    assert result.nodes.mc_error.max() < 0.005
    assert_close(sampled(x, slab)[0], exact, 0.08)


def test_the_reported_error_is_the_real_one():
    x = near_copies(np.random.default_rng(1), 50, 7)
    exact = np.array([gaussian_inclusions(x, node, np.full(7, 1 / 6), 1.0) for node in range(7)])
    runs = [sampled(x, 1.0, iterations=2_000, seed=seed) for seed in range(20)]
    real = np.sqrt(np.mean([(inclusion - exact)[3] ** 2 for inclusion, _ in runs], axis=0)).max()
    reported = np.mean([result.nodes.mc_error[3] for _, result in runs])
    assert 0.5 < reported / real < 2


def test_prior_probabilities_enter_the_posterior():
    x = doubtful_chain(np.random.default_rng(2), 60, 5)
    odds = np.full((5, 5), 1 / 4)
    odds[0, 3] = odds[3, 0] = 9
    odds[1, 2] = odds[2, 1] = 1e-300
    odds[0, 4] = odds[4, 0] = 1e30
    knowledge = {
        "probabilities": {("v0", "v3"): 0.9},
        "forbidden_edges": [("v1", "v2")],
        "required_edges": [("v0", "v4")],
    }
    inclusion, _ = sampled(x, 0.5, iterations=50_000, knowledge=knowledge)
    assert_close(inclusion, [gaussian_inclusions(x, node, odds[node], 0.5) for node in range(5)], 0.01)


@pytest.mark.parametrize("design", ["binary", "look-alikes", "rare", "mixed"])
def test_logistic_nodes_match_quadrature(design):
    rng = np.random.default_rng(3)
    latent = doubtful_chain(rng, 200, 5) + 0.35 * rng.normal(size=(200, 1))
    if design == "look-alikes":
        latent[:, 1] = latent[:, 0] + 0.1 * rng.normal(size=200)
        latent[:, 2] += latent[:, 0]
    x = (latent > (1.5 if design == "rare" else 0)).astype(float)
    if design == "mixed":
        x[:, 3:] = latent[:, 3:]
    nodes = range(3 if design == "mixed" else 5)
    exact = [logistic_inclusions(x, node, np.full(5, 1 / 4), 1.5) for node in nodes]
    assert_close(sampled(x, 1.5, iterations=20_000)[0][nodes], exact, 0.02)
    assert_close(sampled(x, 1.5)[0][nodes], exact, 0.1)


def test_the_expansion_agrees_with_full_fits_of_every_set():
    """Nine doubtful neighbours, some continuous, so most sets are several changes from the best."""
    rng = np.random.default_rng(4)
    x = rng.normal(size=(1_000, 10)) + 0.7 * rng.normal(size=(1_000, 1))
    x[:, :6] = x[:, :6] > 0
    z = (x - x.mean(axis=0)) / np.where(np.arange(10) < 6, 1, 2 * x.std(axis=0, ddof=1))

    def log_evidence(chosen):
        design, penalty = np.c_[np.ones(len(x)), z[:, chosen]], np.r_[0, np.ones(len(chosen))]
        b = np.zeros(len(penalty))
        for _ in range(6):
            chance = expit(design @ b)
            hessian = design.T * chance * (1 - chance) @ design + np.diag(penalty)
            b += np.linalg.solve(hessian, design.T @ (x[:, 0] - chance) - penalty * b)
        likelihood = x[:, 0] @ design @ b - np.logaddexp(0, design @ b).sum()
        return likelihood - (penalty @ b**2 + np.linalg.slogdet(hessian)[1]) / 2

    exact = enumerated(10, 0, np.full(10, 1 / 9), log_evidence)
    assert_close(sampled(x, 1.0, iterations=5_000)[0][0], exact, 0.05)


def test_a_node_with_many_sure_neighbours_matches_enumeration_of_its_doubtful_ones():
    rng, n, sure, p = np.random.default_rng(5), 2_000, 25, 32
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    x[:, 0] = (
        x[:, 1 : sure + 1].sum(axis=1) + 2.5 / np.sqrt(n) * x[:, sure + 1 :].sum(axis=1) + rng.normal(size=n)
    )
    log_evidence = gaussian_evidence(x, 0, 0.5)
    exact = enumerated(
        p - sure, 0, np.full(p, 1 / (p**0.3 - 1)), lambda k: log_evidence(np.r_[1 : sure + 1, sure + k])
    )
    inclusion = sampled(x, 0.5, u=0.3)[0][0]
    assert inclusion[1 : sure + 1].min() > 0.999
    assert_close(inclusion[sure + 1 :], exact[1:], 0.04)


def test_binary_nodes_with_a_covariate_match_quadrature():
    rng, n, p = np.random.default_rng(3), 300, 4
    age, x = rng.normal(size=n), np.zeros((n, p))
    for j in range(p):
        x[:, j] = rng.logistic(size=n) < 1.2 * age + 0.8 * x[:, j - 1] - 0.4
    exact = [logistic_inclusions(x, node, np.full(p, 1 / 3), 1.0, age) for node in range(p)]
    found = dgm.fit(pd.DataFrame(x).add_prefix("v").assign(age=age), covariates="age", u=1, slab=1, workers=1)
    pairs, inclusion = found.tables["neighbourhoods"], np.zeros((p, p))
    inclusion[pairs.node.str[1:].astype(int), pairs.neighbour.str[1:].astype(int)] = pairs.inclusion
    assert_close(inclusion, exact, 0.02)
