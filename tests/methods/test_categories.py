"""An unordered category is one node, with one edge to each neighbour."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import dgm
from dgm import InputError

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")
WORDS = np.array(["north", "east", "south", "west"])


def draw(rng, logits):
    return np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


def pairs(result):
    edges = result.edges()
    return set(map(frozenset, zip(edges.source, edges.target, strict=True)))


@pytest.fixture(scope="module")
def study():
    """site - dose - marker, site - diet - sick, and noise. No effect follows the order of the levels."""
    rng, n = np.random.default_rng(0), 2_000
    site = rng.integers(4, size=n)
    dose = np.array([0.5, -0.5, -0.5, 0.5])[site] + rng.normal(size=n)
    diet = draw(rng, 1.2 * np.eye(3)[[0, 2, 1, 0]][site])
    columns = {
        "site": WORDS[site],
        "dose": dose,
        "marker": 0.7 * dose + rng.normal(size=n),
        "diet": np.array(["fish", "meat", "plants"])[diet],
        "sick": rng.logistic(size=n) < np.array([0, 1.2, 0])[diet],
        "noise": rng.normal(size=n),
        "ward": WORDS[rng.integers(4, size=n)],
    }
    edges = [("site", "dose"), ("dose", "marker"), ("site", "diet"), ("diet", "sick")]
    return pd.DataFrame(columns), set(map(frozenset, edges))


@pytest.mark.parametrize(
    ("method", "options"), [("quasi-bayes", {}), ("lasso", {}), ("lasso", {"bootstrap": 2})]
)
def test_the_graph_is_of_the_variables(study, method, options):
    data, truth = study
    result = dgm.fit(data, method, workers=1, **options)
    assert pairs(result) == truth and list(result.nodes.name) == list(data.columns)
    assert list(result.nodes.kind[[0, 3]]) == ["nominal"] * 2 and (result.edges().weight > 0).all()


def test_strength_is_twice_the_deviation_of_the_levels_effects(study):
    edges = dgm.fit(study[0].drop(columns="marker"), workers=1).edges().set_index(["source", "target"])
    assert edges.lower["site", "dose"] < 1.0 < edges.upper["site", "dose"] < 1.2
    assert edges.lower["diet", "sick"] < 2 * 1.2 * np.sqrt(2 / 9) < edges.upper["diet", "sick"]


def test_the_names_of_the_levels_do_not_matter(study):
    renamed = study[0].assign(site=study[0].site.map(dict(zip(WORDS, "dacb", strict=True))))
    first, second = (dgm.fit(x, u=1, slab=1, workers=1).edges(top=6) for x in (study[0], renamed))
    pd.testing.assert_frame_equal(first, second, atol=0.01)


def test_knowledge_and_covariates_apply_to_the_whole_variable(study, tmp_path):
    data, truth = study
    knowledge = {"forbidden_edges": [("sick", "diet")], "required_edges": [("ward", "noise")]}
    found = pairs(dgm.fit(data, knowledge=knowledge, workers=1))
    assert frozenset(("sick", "diet")) not in found and frozenset(("ward", "noise")) in found
    dgm.import_data(data, tmp_path / "data.zarr")
    for _ in range(2):
        adjusted = dgm.fit(tmp_path / "data.zarr", covariates="dose", out=tmp_path / "run", workers=1)
        assert pairs(adjusted) == {edge for edge in truth if "dose" not in edge}


def contrasts(codes):
    centred = np.eye(codes.max() + 1)[codes][:, 1:]
    return np.linalg.qr(centred - centred.mean(axis=0))[0] * np.sqrt(len(codes) - 1)


def inclusions(terms, log_evidence):
    """By enumeration, with prior odds of 1 / 2 for each term."""
    sets = np.array(list(product([False, True], repeat=len(terms))))
    designs = [
        np.hstack([terms[0][:, :0], *(t for t, used in zip(terms, s, strict=True) if used)]) for s in sets
    ]
    return softmax([log_evidence(x) for x in designs] - np.log(2) * sets.sum(axis=1)) @ sets


def test_inclusion_probabilities_match_enumeration_and_quadrature():
    rng, n, slab = np.random.default_rng(1), 300, 1.0
    level = rng.integers(3, size=n)
    x = np.array([0.25, -0.25, 0])[level] + rng.normal(size=n)
    y = np.array([0, -0.25, 0.25])[level] + 0.1 * x + rng.normal(size=n)
    data = pd.DataFrame({"level": WORDS[level], "x": x, "y": y})
    zx, zy = (((v - v.mean()) / v.std(ddof=1))[:, None] for v in (x, y))

    def linear(design):
        curvature = design.T @ design + np.eye(design.shape[1]) / slab**2
        rss = n - 1 - (zy.T @ design @ np.linalg.solve(curvature, design.T @ zy)).item()
        return -np.linalg.slogdet(curvature * slab**2)[1] / 2 - (n - 1) / 2 * np.log(rss)

    def multinomial(design):
        """Two levels' coefficients differ with standard deviation slab / 2, and their intercepts with 5."""
        design = np.column_stack([np.full(n, 5), design * slab / 2])
        mixing, size = np.linalg.cholesky([[1, 0.5], [0.5, 1]]), 2 * design.shape[1]

        def log_joint(b):
            logits = mixing @ b.reshape(-1, 2, design.shape[1]) @ design.T
            logits = np.concatenate([np.zeros_like(logits[:, :1]), logits], axis=1)
            fit = logits[:, level, np.arange(n)].sum(axis=1) - logsumexp(logits, axis=1).sum(axis=1)
            return fit - (b.reshape(-1, size) ** 2).sum(axis=1) / 2

        mode = minimize(lambda b: -log_joint(b).item(), np.zeros(size))
        root = np.linalg.cholesky(mode.hess_inv)
        points, weights = (np.array(list(product(axis, repeat=size))) for axis in hermegauss(4))
        terms = (
            log_joint(mode.x + points @ root.T) + (points**2).sum(axis=1) / 2 + np.log(weights).sum(axis=1)
        )
        return logsumexp(terms) + np.log(root.diagonal()).sum() - size / 2 * np.log(2 * np.pi)

    found = dgm.fit(data, u=1, slab=slab, transform="none", workers=1).tables["neighbourhoods"]
    found = found.set_index(["node", "neighbour"]).inclusion
    exact = [*inclusions([contrasts(level), zx], linear), *inclusions([zx, zy], multinomial)]
    keys = [("y", "level"), ("y", "x"), ("level", "x"), ("level", "y")]
    assert sum(0.1 < each < 0.9 for each in exact) >= 2, "little is in doubt, so the test would be too easy"
    np.testing.assert_allclose(found.reindex(keys, fill_value=0), exact, atol=0.02)


@pytest.mark.parametrize("method", ["quasi-bayes", "lasso"])
def test_rare_levels_and_missing_values_give_no_false_edge(study, method):
    data = study[0].copy()
    data.loc[data.noise.idxmax(), "ward"] = "once"
    data.loc[::17, "site"] = None
    data["nearly"] = np.r_[["a", "b"], np.full(len(data) - 2, "c")]
    result = dgm.fit(data, method, workers=1)
    assert pairs(result) == study[1] and "pooled" in result.summary()


def test_many_levels_and_repeated_measures_have_a_linear_model():
    rng, n = np.random.default_rng(2), 1_200
    country, subject = rng.integers(30, size=n), np.arange(n) // 4
    x = rng.normal(size=(n, 4))
    x[:, :3] += 0.5 * rng.normal(size=(30, 3))[country]
    data = pd.DataFrame(x).add_prefix("v").assign(country=[f"c{k}" for k in country])
    truth = {frozenset(("country", f"v{j}")) for j in range(3)}
    assert pairs(dgm.fit(data, workers=1)) == truth
    data.iloc[:, :4] += rng.normal(size=(n // 4, 4))[subject]
    assert pairs(dgm.fit(data.assign(person=subject), subject="person", workers=1)) == truth


def test_what_cannot_be_fitted_is_refused_by_name(study):
    data = study[0].head(100)
    with pytest.raises(InputError, match="'street' has 25 levels, too many for 100 rows"):
        dgm.fit(data.assign(street=[f"s{k % 25}" for k in range(100)]), categorical="street")
    for options in ({"method": "glasso"}, {"sampler": "moreau-yosida"}):
        with pytest.raises(InputError, match="'site'"):
            dgm.fit(data, **options)


def chain_with_site(seed):
    """site - v0 - v1 - ... - v5"""
    rng, n = np.random.default_rng(seed), 600
    site, x = rng.integers(4, size=n), rng.normal(size=(n, 6))
    x[:, 0] += np.array([0, 1.5, -1, 0])[site]
    for j in range(1, 6):
        x[:, j] += 0.6 * x[:, j - 1]
    return pd.DataFrame(x).add_prefix("v").assign(site=WORDS[site])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"targets": ["site", "v3"]}, ["site v0", "v2 v3", "v3 v4"]),
        ({"targets": ["v0", "v2"]}, ["site v0", "v0 v1", "v1 v2", "v2 v3"]),
        # Given only the regulators, and not the columns between, the site does predict v1.
        ({"regulators": ["site", "v2"], "targets": ["v1"]}, ["site v1", "v1 v2"]),
    ],
)
def test_targets_are_judged_given_all_the_regulators(options, expected):
    found = pairs(dgm.fit(chain_with_site(0), **options))
    assert found == {frozenset(pair.split()) for pair in expected}


def test_the_past_of_a_category_is_a_cause():
    data = chain_with_site(1)
    data["late"] = np.random.default_rng(2).normal(size=len(data)) + 2 * (data.site.shift(1) == "east")
    assert {pair for pair in pairs(dgm.fit(data, lags=1)) if "late" in pair} == {
        frozenset({"late", "site@1"})
    }


def test_messages_name_the_category_and_not_its_levels():
    data = chain_with_site(0).assign(batch=lambda d: d.site.str.upper(), patient=np.arange(600) // 5)
    summary = dgm.fit(data, covariates="batch", subject="patient").summary()
    assert "isolated nodes: 'site'." in summary and "site =" not in summary


def test_a_category_is_no_number_in_the_series_of_several_subjects():
    data = chain_with_site(0).assign(patient=np.arange(600) // 30)
    result = dgm.fit(data, lags=1, subject="patient", trace="site")
    assert result.kinds[list(result.names).index("site")] == "nominal"
    assert {pair for pair in pairs(result) if "site" in pair} == {frozenset({"site", "v0"})}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_crossover_whose_runs_determine_the_treatment_overflows_nothing(seed):
    run, dose = np.divmod(np.arange(60), 6)
    rng = np.random.default_rng(seed)
    response = 4 * dose + rng.normal(0, 3, 5)[run % 5] + rng.normal(0, 3, 60)
    labels = {"run": [f"r{k}" for k in run], "treated": np.where(run < 5, "no", "yes"), "animal": run % 5}
    data = pd.DataFrame({"response": response, "dose": 6.25 * 2.0**dose} | labels)
    edges = dgm.fit(data, subject="animal", workers=1).edges()
    assert {("run", "treated"), ("response", "dose")} <= set(zip(edges.source, edges.target, strict=True))
