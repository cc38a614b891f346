import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dgm.data.table import Column, Table
from dgm.model.estimate import Estimate, edge_table
from dgm.results.result import Result

HOSTILE = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=alert(1)>",
    "=cmd()",
    'a"b,c',
    "NA",
    "007",
    "1-Mar",
    "größe β",
    "$x^$",
    "a\\N &amp; {{b}}",
    "two\nlines",
    " padded ",
]


def build(names, pairs, method="quasi-bayes", data=None, **figures):
    """A result with the given edges, as a method would have returned them."""
    p = len(names)
    data = np.random.default_rng(0).standard_normal((40, p)) if data is None else data
    source, target = np.array(pairs, int).reshape(-1, 2).T
    has_probabilities = "probability" in figures
    if has_probabilities:
        figures.setdefault("selected", np.array(figures["probability"]) > 0.5)
    edges = edge_table(source, target, **figures)
    half = sparse.csr_array((-edges["weight"].fillna(0.1) * edges["selected"], (source, target)), (p, p))
    estimate = Estimate(edges, has_probabilities, precision=half + half.T + sparse.eye_array(p))
    return Result.build(estimate, Table(data, tuple(map(Column, names))), {"method": method, "seed": 0})


@pytest.fixture(scope="session")
def make_result():
    return build


@pytest.fixture
def hostile():
    """A ring of awkward names, whose probabilities fall from 0.99 in steps of 0.08."""
    pairs = [(j, j + 1) for j in range(11)] + [(0, 11)]
    weight = np.linspace(0.1, 0.32, 12) * np.resize([1, -1], 12)
    probability = 0.99 - 0.08 * np.arange(12)
    return build(
        HOSTILE, pairs, probability=probability, weight=weight, lower=weight - 0.05, upper=weight + 0.05
    )


@pytest.fixture
def arrows():
    return build(list("abcde"), [(2, 0), (1, 0), (3, 4)], "pc", directed=[True, True, False])


@pytest.fixture
def empty():
    return build(list("abc"), [], probability=np.empty(0))


@pytest.fixture
def two_groups():
    """A ring of six. The group `007` lacks its last edge, and the group `a, b` has the first one reversed."""
    ring = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (0, 5)]
    result = build(list("uvwxyz"), ring, probability=np.full(6, 0.99), weight=0.3)
    edges = result.estimate.edges
    result.estimate.groups = {"007": edges.head(5), "a, b": edges.assign(weight=[-0.4, *[0.3] * 5])}
    result.estimate.differences = pd.DataFrame(
        {
            "source": [2, 0, 0],
            "target": [3, 5, 1],
            "probability": [0.2, 0.9, 0.99],
            "selected": [False, True, True],
            "weight_007": [0.3, 0, 0.3],
            "weight_a, b": [0.3, 0.3, -0.4],
        }
    )
    return result


@pytest.fixture
def posterior():
    """Arcs of dag-mcmc: a sure link of unsure direction, and an unsure link of sure direction."""
    figures = {"probability": [0.6, 0.4, 0.58], "adjacency": np.array([1, 1, 0.6]), "weight": 0.5}
    return build(list("abc"), [(0, 1), (1, 0), (1, 2)], "dag-mcmc", directed=True, **figures)


@pytest.fixture(params=["hostile", "arrows", "empty"])
def result(request):
    return request.getfixturevalue(request.param)
