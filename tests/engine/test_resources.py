import os
import subprocess
import sys

import pytest

from dgm.engine import resources


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 cores with no limits. Call it with control-group files, for the cores and memory then allowed."""
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr("dask.system.cpu_count", lambda: 64)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def allowed(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return resources.allocated_cores.__wrapped__(), resources.allocated_memory.__wrapped__()

    return allowed


def test_a_limit_on_a_parent_group_counts(machine):
    files = {"membership": "0::/job/step\n", "job/step/memory.max": "max", "job/memory.max": "5000"}
    assert machine(files)[1] == 5000


def test_version_1_groups_count(machine):
    files = {"membership": "4:memory:/job\n2:cpu,cpuacct:/job\n", "memory/job/memory.limit_in_bytes": "7000"}
    assert machine(files)[1] == 7000


def test_slurms_allocation_counts_without_groups(machine, monkeypatch):
    assert machine({})[0] == 64
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    assert machine({}) == (4, 400 << 20)


def test_blas_that_loads_late_is_limited_and_then_restored():
    script = """
from threadpoolctl import threadpool_info
from dgm.engine.resources import serial_blas
threads = lambda: {library["num_threads"] for library in threadpool_info()}
import numpy
before = threads()
with serial_blas():
    with serial_blas():
        import scipy.linalg
    assert threads() <= {1}
assert threads() == before
"""
    assert (
        subprocess.run(
            [sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}
        ).returncode
        == 0
    )
