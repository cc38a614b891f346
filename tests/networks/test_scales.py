"""A skewed variable may act through its values or through its normal scores, and each relation chooses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dgm
from dgm.networks import Gaussian, Network

ENDS = 0.6, 2.0
TIERS = {"tiers": list("zxwy")}


def world(name, n, seed, x=None):
    """z confounds x and y. Giving `x` sets it in every row."""
    z, *noise, size = np.random.default_rng(seed).standard_normal((5, n))
    if name == "rows of unequal scale":
        z, *noise = np.exp(0.7 * size) * [z, *noise]
        x = 0.6 * z + noise[0] if x is None else x
    elif name == "skewed noise":
        z, *noise = np.exp([z, *noise])
        x = 0.5 * z + noise[0] if x is None else x
    elif x is None:
        x = np.exp(0.6 * z + 0.8 * noise[0])
    y = 0.5 * x + 0.5 * z + noise[2]
    if name == "log-linear":
        y = np.exp(0.5 * np.log(x) + 0.4 * z + 0.6 * noise[2])
    elif name == "logarithmic":
        y = np.log(x) + 0.5 * z + noise[2]
    return pd.DataFrame({"z": z, "x": x, "w": 2 * x + noise[1], "y": y})


def truth(name):
    low, high = (world(name, 100_000, 0, x).y.mean() for x in ENDS)
    return (high - low) / (ENDS[1] - ENDS[0])


def fit(data, **options):
    return dgm.fit(data, "search", workers=1, **{"knowledge": TIERS} | options)


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize(
    "name", ["linear", "skewed noise", "rows of unequal scale", "log-linear", "logarithmic"]
)
def test_effects_and_interventions_are_right_on_any_scale(name):
    result, expected = fit(world(name, 8000, 1)), truth(name)
    found = result.effect("x", "y", start=ENDS[0], end=ENDS[1], level=0.99)
    assert found.lower < expected < found.upper < found.lower + 0.6 * expected
    low, high = (result.network().query("y", do={"x": x})["y"]["mean"] for x in ENDS)
    assert (high - low) / (ENDS[1] - ENDS[0]) == approx(expected, rel=0.15)


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize("role", ["covariates", "subject"])
def test_so_they_are_after_adjusting(role):
    data = world("linear", 4000, 2).assign(id=np.arange(4000) // 40)
    data["y"] += np.random.default_rng(0).normal(size=100)[data.id]
    options = {"covariates": "z", "drop": "id"} if role == "covariates" else {"subject": "id"}
    tiers = {"tiers": list("xwy" if role == "covariates" else "zxwy")}
    found = fit(data, knowledge=tiers, **options).effect("x", "y", level=0.99)
    assert found.lower < 0.5 < found.upper < found.lower + 0.25


def test_one_cause_acts_on_two_scales(tmp_path):
    data = world("logarithmic", 4000, 3)
    fit(data, out=tmp_path / "run")
    network = pickle.loads(pickle.dumps(dgm.read_network(tmp_path / "run")))
    new = pd.DataFrame({"z": 0, "x": [0.3, 1, 8]})
    with pytest.warns(dgm.DgmWarning, match="no column"):
        assert network.predict(new, "w")["mean"].tolist() == approx([0.6, 2, 16], abs=0.2)
        assert network.predict(new, "y")["mean"].tolist() == approx(np.log(new.x), abs=0.2)
    shares = [0.05, 0.5, 0.95]
    assert network.sample(50_000).quantile(shares).to_numpy() == approx(
        data.quantile(shares), rel=0.1, abs=0.1
    )
    terms = network.parameters("w").set_index("term")
    assert (terms.estimate["x"], terms.in_scores["x"]) == (approx(2, abs=0.03), False)


def test_samples_keep_the_shape_of_the_noise():
    data = world("skewed noise", 4000, 4)
    drawn = fit(data).network().sample(50_000)
    assert (drawn < 0).mean(axis=None) < 0.002
    assert drawn.median().to_numpy() == approx(data.median(), rel=0.1)


def test_a_parent_behind_a_curve_is_inferred_from_its_child():
    grid = np.linspace(-6, 6, 200)
    curves = {"x": np.column_stack([grid, np.exp(grid)])}
    network = Network([Gaussian("x"), Gaussian("y", 0, 0.5, {"x": 1}, curves=curves)])
    seen, x = np.array([-0.5, 1, 4, 30]), np.linspace(-6, 6, 100_001)[:, None]
    weights = np.exp(-(x**2) / 2 - 2 * (seen - np.exp(x)) ** 2)
    means = (x * weights).sum(axis=0) / weights.sum(axis=0)
    assert network.predict(pd.DataFrame({"y": seen}), "x")["mean"].tolist() == approx(means, abs=0.03)
    assert network.query("x", {"y": 4})["x"]["mean"] == approx(means[2], abs=0.01)
    with pytest.raises(dgm.InputError, match="no exact answer"):
        network.query("y", method="exact")


def test_a_curve_needs_its_coefficient():
    with pytest.raises(dgm.InputError, match="no coefficient"):
        Network([Gaussian("x"), Gaussian("y", curves={"x": [(0, 0), (1, 1)]})])


def test_evidence_that_is_too_much_to_sample():
    grid, x = np.linspace(-6, 6, 200), np.linspace(0, 2, 20_001)
    curves = {"x": np.column_stack([grid, np.exp(grid)])}
    nodes = [Gaussian(f"x{k}") for k in range(8)]
    nodes += [Gaussian(f"y{k}", 0, 0.3, {f"x{k}": 1}, curves={f"x{k}": curves["x"]}) for k in range(8)]
    with pytest.warns(dgm.DgmWarning, match="approximation"):
        found = Network(nodes).query("x0", {f"y{k}": 4 for k in range(8)})["x0"]
    weights = np.exp(-(x**2) / 2 - (4 - np.exp(x)) ** 2 / 0.18)
    assert found == approx(
        {"mean": np.average(x, weights=weights), "sd": np.cov(x, aweights=weights) ** 0.5}, abs=0.01
    )


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_a_warning_of_factors_adjusts_for_none():
    cells = np.random.default_rng(0).normal(size=(300, 41))
    with pytest.warns(dgm.DgmWarning, match="hidden factor"):
        network = dgm.fit(cells[:, 1:] + cells[:, :1], "search", workers=1).network()
    assert (network.adjusted_for, network.unadjusted) == ((), None)


@pytest.mark.parametrize("name", ["linear", "log-linear"])
def test_missing_values_are_filled_in_on_both_scales(name):
    data = world(name, 8000, 5)
    result = fit(data.mask(np.random.default_rng(0).random(data.shape) < 0.2))
    found = result.effect("x", "y", start=ENDS[0], end=ENDS[1], level=0.99)
    assert found.lower < truth(name) < found.upper < found.lower + 0.2
    assert (result.network()["y"].knots is None) == (name == "linear")
