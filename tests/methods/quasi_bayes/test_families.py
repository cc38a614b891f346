"""A third family, added as the manual says: one file, and no other change."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import dgm
from dgm.model import families

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")
COUPLING = 0.7


@pytest.fixture
def binomial(request, monkeypatch):
    """Let the package find `third_family/binomial.py` as if it lay among its own."""
    monkeypatch.setattr(
        families, "__path__", [*families.__path__, str(request.path.with_name("third_family"))]
    )
    monkeypatch.setitem(families.FAMILIES, "ordinal", families.find_families()["ordinal"])


@pytest.fixture(scope="module")
def genotypes():
    """A chain of Binomial(2) nodes, by Gibbs sampling."""
    rng, p = np.random.default_rng(0), 8
    coupling = COUPLING * (np.eye(p, k=1) + np.eye(p, k=-1))
    x = np.ones((3_000, p))
    for j in np.tile(np.arange(p), 40):
        x[:, j] = rng.binomial(2, expit((x - 1) @ coupling[j]))
    return pd.DataFrame(x.astype(int)).add_prefix("v")


@pytest.mark.parametrize("sampler", ["collapsed", "moreau-yosida"])
def test_a_new_family_is_fitted_on_its_own_scale(binomial, genotypes, sampler):
    result = dgm.fit(genotypes, transform="none", sampler=sampler, workers=1)
    edges = result.edges()
    assert set(result.nodes.kind) == {"ordinal"}
    assert set(edges.source + edges.target) == {f"v{j}v{j + 1}" for j in range(7)}
    np.testing.assert_allclose(edges.weight, COUPLING, atol=0.15)


def test_columns_that_it_does_not_model_stay_numbers(binomial, genotypes):
    data = genotypes.assign(total=genotypes.v0 + genotypes.v7.to_numpy()[::-1])
    data.loc[:20, "v3"] = np.nan
    assert list(dgm.fit(data, transform="none").nodes.kind) == ["ordinal"] * 8 + ["continuous"]
    assert set(dgm.fit(genotypes, "lasso", transform="none").nodes.kind) == {"continuous"}
