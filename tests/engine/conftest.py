import numpy as np
import pytest

import dgm
from dgm.data.table import Column, Table
from tests.browsers import browser  # noqa: F401
from workflows.cluster.faults import Trial


@pytest.fixture
def table():
    return Table(np.random.default_rng(0).normal(size=(20, 3)), tuple(map(Column, "abc")))


@pytest.fixture(scope="session")
def frame():
    return dgm.simulate(n=150, p=40, seed=0).data


@pytest.fixture(scope="session")
def csv(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "data.csv"
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def unbroken(csv):
    """A run whose long round has ten units."""
    trial = Trial(csv, csv.with_name("unbroken"), ["--iterations", "20000"])
    trial.complete()
    return trial


@pytest.fixture
def trial(unbroken, tmp_path):
    return Trial(unbroken.data, tmp_path / "run", unbroken.options)
