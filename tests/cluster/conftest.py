import pytest

import dgm
from dgm.engine.run import Run
from workflows.cluster.local_slurm import ask, empty_queue, is_installed, local_slurm, site_file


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


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run")


@pytest.fixture
def submit(slurm, small, run, tmp_path):
    """Of the `small` file, with changes to the `site`'s jobs and to dgm's `own` section."""

    def submit(site=None, own=None, **options):
        config = site_file(tmp_path, own, **site or {})
        dgm.submit(small[0], **{"out": run.path, "cluster": config} | options)

    return submit


@pytest.fixture
def is_right(small, run):
    return lambda: (run.path / "edges.csv").read_bytes() == small[1] and not ask("squeue", "-h")
