import pytest

import dgm
from workflows.cluster.local_slurm import empty_queue, is_installed, local_slurm


@pytest.fixture(scope="session")
def daemons():
    if not is_installed():
        pytest.skip("needs Slurm and munge")
    with local_slurm():
        yield


@pytest.fixture
def slurm(daemons):
    """A real Slurm on loopback, with an empty queue."""
    yield
    empty_queue()


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A file whose default fit has one round of three units, and the bytes of that fit's edges."""
    folder = tmp_path_factory.mktemp("small")
    dgm.simulate(n=150, p=40, seed=0, out=folder)
    dgm.fit(folder / "data.csv", out=folder / "run")
    return folder / "data.csv", (folder / "run/edges.csv").read_bytes()
