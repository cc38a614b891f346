import pytest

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
