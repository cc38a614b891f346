"""With regulators or targets, only some pairs are in play."""

import numpy as np
import pandas as pd
import pytest

import dgm
from dgm import InputError
from dgm.data import correlations

REGULATORS = [f"v{j}" for j in range(0, 120, 6)]


def regulated(n=400):
    """Each other variable has two of the regulators for parents."""
    rng = np.random.default_rng(7)
    frame, arcs = pd.DataFrame(rng.normal(size=(n, 120))).add_prefix("v"), set()
    for name in frame.columns.difference(REGULATORS):
        parents = rng.choice(REGULATORS, 2, replace=False).tolist()
        frame[name] += frame[parents] @ rng.choice([-0.6, 0.6], 2)
        arcs |= {(parent, name) for parent in parents}
    return frame, arcs


FRAME, ARCS = regulated()
PAIRS = set(map(frozenset, ARCS))


def fit(method, frame=FRAME, **options):
    return dgm.fit(frame, method, workers=1, as_is=True, **options)


def pairs_of(edges):
    return set(map(frozenset, zip(edges.source, edges.target, strict=True)))


@pytest.mark.parametrize("method", ["quasi-bayes", "lasso"])
@pytest.mark.parametrize("dense", [True, False])
def test_only_regulators_are_neighbours(method, dense, monkeypatch):
    monkeypatch.setattr(correlations, "DENSE_COLUMNS", 3_000 if dense else 0)
    monkeypatch.setattr(correlations, "HELD_BYTES", 2e9 if dense else 1e5)
    edges = fit(method, regulators=REGULATORS).edges()
    found = pairs_of(edges)
    assert all(pair.intersection(REGULATORS) for pair in found)
    assert found >= PAIRS
    assert len(found - PAIRS) <= 0.1 * len(PAIRS)
    if method == "lasso":
        edges = fit(method, regulators=REGULATORS, penalty=0.005).edges()  # which hardly shrinks
    # A weight is the partial correlation given the other parent.
    assert edges.weight.abs()[: len(PAIRS)].median() == pytest.approx(0.6 / np.sqrt(1.36), abs=0.02)


@pytest.mark.parametrize("method", ["quasi-bayes", "lasso"])
def test_only_the_targets_are_fitted(method):
    targets, frame = {"v1", "v2", "v6"}, FRAME.assign(v2=FRAME.v2 > 0)
    result = fit(method, frame, targets=sorted(targets), regulators=REGULATORS)
    found = pairs_of(result.edges())
    assert all(pair & targets for pair in found)
    assert found >= {frozenset(arc) for arc in ARCS if arc[1] in targets}
    with pytest.raises(InputError):
        result.precision()
    assert "hub" not in result.summary().lower() and "Most connected" not in result.summary()


@pytest.mark.parametrize("method", ["quasi-bayes", "lasso"])
def test_listing_every_variable_changes_no_edge(method):
    frame = FRAME.iloc[:, :40]
    options = {"penalty": 0.1} if method == "lasso" else {}
    listed = fit(method, frame, targets=list(frame), regulators=list(frame), **options).edges()
    pd.testing.assert_frame_equal(listed, fit(method, frame, **options).edges(), atol=0.02)


@pytest.mark.parametrize("method", ["search", "pc"])
def test_only_regulators_are_parents(method):
    names = ["v1", "v2", "v3", *REGULATORS]
    edges = fit(method, FRAME[names], regulators=REGULATORS).edges()
    arcs = set(zip(edges.source[edges.directed], edges.target[edges.directed], strict=True))
    assert arcs >= {arc for arc in ARCS if arc[1] in names}
    assert set(edges.source) <= set(REGULATORS)


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [("glasso", {}, "all pairs at once"), ("lasso", {"targets": ["v0"]}, "no pair")],
)
def test_refusals(method, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(method, regulators=["v0"], **options)


def test_a_hub_among_the_targets_keeps_its_weak_leaves():
    rng = np.random.default_rng(8)
    cells = rng.normal(size=(400, 400))
    cells[:, 1:41] += cells[:, :1] * np.linspace(0.3, 0.9, 40)
    found = pairs_of(fit("quasi-bayes", cells, targets=["v0"]).edges())
    assert all("v0" in pair for pair in found)
    assert len(found ^ {frozenset(["v0", f"v{j}"]) for j in range(1, 41)}) <= 2
