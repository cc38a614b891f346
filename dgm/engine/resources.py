"""The cores and memory that this process may use, which can be fewer than its machine has."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from threadpoolctl import ThreadpoolController

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _memory_limits() -> Iterator[int]:
    """Of this process's control group and of each one above it.

    Dask reads only the root group's, which is a container's limit but not a batch job's.
    """
    with suppress(FileNotFoundError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)  # version 2 names no controller
            name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((CGROUPS / controllers / folder / name).read_text())


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


@cache
def allocated_cores() -> int:
    """The least of the CPU affinity, the control group's quota and the Slurm allocation."""
    from dask.system import cpu_count

    return min(limit for limit in (cpu_count(), _slurm_cores()) if limit > 0)


@cache
def allocated_memory() -> int:
    """The least of the machine's memory, the control groups' limits and the Slurm allocation, in bytes."""
    mebibytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm_cores()
    limits = [psutil.virtual_memory().total, mebibytes << 20, *_memory_limits()]
    return min(limit for limit in limits if limit > 0)


_blas_lock, _blas_limits, _blas_users = threading.Lock(), ExitStack(), [0]


@cache
def _blas() -> ThreadpoolController:
    """NumPy's and SciPy's. Finding them takes as long as a small fit, so it is done once."""
    import scipy.linalg  # noqa: F401  Only a loaded library can be found.

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread until the last user leaves: units fill the cores, and sums keep their order."""
    with _blas_lock:
        if not _blas_users[0]:
            _blas_limits.enter_context(_blas().limit(limits=1))
        _blas_users[0] += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users[0] -= 1
            if not _blas_users[0]:
                _blas_limits.close()
