"""What real sites do to a run, one fault at a time.

These tests go through the commands alone, with Slurm's own tools as witnesses, so that they can also be
pointed at another version of dgm.
"""

import asyncio
import errno
import fcntl
import itertools
import os
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import dask.config
import psutil
import pytest
from distributed import Client, LocalCluster

import dgm
from dgm import InputError, RunError
from dgm.cluster.monitor import cancel, status
from dgm.engine.run import Run
from workflows.cluster import wrappers
from workflows.cluster.local_slurm import IDLE_DRIVER, LOOPBACK, ask, site_file, until
from workflows.cluster.wrappers import refusing, wrapped

HELD = {"job-extra-directives": ["--hold"]}

# `dgm` on the host `other`, where flock fails too. It stops for good when its first unit is done.
ELSEWHERE = """
import fcntl, runpy, socket, sys
number = int(sys.argv.pop(1))
def flock(*arguments):
    raise OSError(number, "no flock")
def hook(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("0.npz"):
        print("driving", flush=True)
        sys.stdin.read()
fcntl.flock, socket.gethostname = flock, lambda: "other"
sys.addaudithook(hook)
runpy.run_module("dgm", run_name="__main__")
"""

# Adds a byte to a file for each call of a function in dgm/prepare.
COUNTING = """
import os, sys, threading
import dask_jobqueue, dgm.cluster.driver, dgm.prepare
log = open(os.path.join(os.path.dirname(__file__), "calls"), "ab", 0)
folder = os.path.dirname(dgm.prepare.__file__)
def count(frame, event, argument):
    if frame.f_code.co_filename.startswith(folder) and frame.f_code.co_name.isidentifier():
        log.write(b".")
sys.settrace(count)
threading.settrace(count)
"""


@pytest.fixture
def stand_in(tmp_path):
    """Returns the settings for jobs whose Python first runs some code."""

    def settings(code):
        (path := tmp_path / "stand-in" / "python.py").parent.mkdir()
        rest = "import runpy, sys\ndel sys.argv[:3]\nrunpy.run_module(sys.argv[0], run_name='__main__')"
        path.write_text(f"{code}\n{rest}")
        return {"python": f"{sys.executable} {path}"}

    return settings


def test_a_slow_result_is_fetched_once(small):
    fetched = Counter()

    async def slowly(comm, keys, **rest):
        for key in (key for key in keys if key[0].startswith("pilot")):
            fetched[key] += 1
            await asyncio.sleep(2.2 if fetched[key] < 3 else 0)
        return await worker.get_data(comm, keys, **rest)

    page = f"{LOOPBACK}:0"
    here = {"host": LOOPBACK, "dashboard_address": page, "worker_dashboard_address": page}
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **here) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        (worker,) = cluster.workers.values()
        worker.handlers["get_data"] = slowly
        dgm.fit(small[0], client=client)
    assert list(fetched.values()) == [1]


@pytest.mark.parametrize(
    ("mode", "offset", "others"), [("dask", 2, ["worker", "worker"]), ("array", 0, ["task"])]
)
def test_a_busy_controller_costs_no_job_and_doubles_none(
    submit, is_right, tmp_path, monkeypatch, mode, offset, others
):
    """The answer that is lost is that for the first driver, or that for the array."""
    monkeypatch.setenv("OFFSET", str(offset))
    with wrapped(tmp_path / "bin", **dict.fromkeys(("sbatch", "squeue", "scancel"), wrappers.BUSY)):
        submit(own=IDLE_DRIVER, mode=mode, wait=True)
    roles = sorted(re.findall(r"--job-name=dgm-(\w+)-", (tmp_path / "bin/sbatch.log").read_text()))
    # The first worker may finish the work before the second is submitted.
    assert is_right() and roles in (["driver", "driver", *others], ["driver", "driver", others[0]])


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, 524])
def test_one_driver_at_a_time_with_no_flock(small, run, monkeypatch, number):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(number, "no flock")))
    command = [sys.executable, "-c", ELSEWHERE, str(number), "fit", small[0], "--out", run.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"driving\n"
            with pytest.raises(RunError, match=r"in use by process \d+ on other"):
                dgm.fit(small[0], out=run.path)
        finally:
            process.kill()
    clock, now = time.monotonic, time.monotonic()
    with monkeypatch.context() as hurried:  # through the dead driver's lease
        hurried.setattr(time, "monotonic", lambda: now + 30 * (clock() - now))
        dgm.fit(small[0], out=run.path)
    assert (run.path / "edges.csv").read_bytes() == small[1] and "State: finished" in status(run)


def test_jobs_on_another_cluster_are_followed_and_cancelled(submit, run, tmp_path):
    with wrapped(tmp_path / "bin", sbatch=wrappers.FAR_SBATCH, squeue=wrappers.FAR, scancel=wrappers.FAR):
        submit(HELD)
        assert "State: queued" in status(run)
        with pytest.raises(RunError, match="already has jobs"):
            submit(HELD)
        assert cancel(run)
    assert not ask("squeue", "-h")


def test_a_driver_that_slurm_has_forgotten_was_still_cancelled(submit, run):
    def jobs(*arguments):
        return sorted(ask("squeue", "-h", "-o", "%i", *arguments), key=int)

    submit(mode="array", workers=1, iterations=10**8)
    until(lambda: len(jobs()) == 2)
    driver, successor = jobs()
    ask("scontrol", "hold", successor)
    ask("scancel", "--batch", "--signal=KILL", driver)  # so that it cannot tell anyone
    until(lambda: driver not in jobs("--states=all"))  # after MinJobAge
    ask("scontrol", "release", successor)
    until(lambda: jobs() != [successor])
    assert not jobs() and "State: stopped" in status(run)


def test_the_driver_does_not_listen_where_debian_puts_its_name(submit, run, stand_in, tmp_path):
    """Slurm knows the nodes as 127.0.0.1, so that address stands for the network between them."""
    python = stand_in(
        "import socket\nfind, name = socket.gethostbyname, socket.gethostname()\n"
        "socket.gethostbyname = lambda host: '127.0.1.1' if host == name else find(host)"
    )
    with wrapped(tmp_path / "bin", sbatch='[[ $* == *dgm-worker* ]] && set -- --hold "$@"'):
        submit(python | {"interface": None})
        address = until(lambda: run.state().get("scheduler"))
        cancel(run)
    assert address.startswith(f"tls://{LOOPBACK}:")


@pytest.mark.parametrize("reason", ["QOSMaxCpuPerNode", "QOSMinMemory", "AccountNotAllowed"])
def test_a_job_that_can_never_start_is_not_waited_for(submit, tmp_path, reason):
    squeue = f'real "$@" | sed s/JobHeldUser/{reason}/; exit'
    with wrapped(tmp_path / "bin", squeue=squeue), pytest.raises(RunError, match=f"never start.*{reason}"):
        submit(HELD)
    assert not ask("squeue", "-h")


def test_a_queue_with_a_least_size_gets_a_larger_driver(submit, tmp_path):
    sbatch = refusing("[[ $script == *--cpus-per-task=1* ]]", "QOSMinCpuNotSatisfied")
    with wrapped(tmp_path / "bin", sbatch=sbatch):
        submit(HELD | {"cores": 2})
    assert ask("squeue", "-h", "-o", "%C") == ["2"]


def test_an_array_shrinks_to_the_users_limit(submit, is_right, run, tmp_path):
    sbatch = refusing("[[ $* == *--array=0-[1-9]* || -e $0.array ]]", "QOSMaxSubmitJobPerUserLimit")
    sbatch = sbatch.replace("\nreal", '\n[[ $* == *--array* ]] && touch "$0.array"\nreal')
    with wrapped(tmp_path / "bin", sbatch=sbatch):
        submit(own=IDLE_DRIVER, mode="array", workers=3, wait=True)
    assert is_right() and len(list(run.path.glob("logs/task-*"))) == 1


def test_the_users_own_dask_configuration_has_no_say(tmp_path):
    def directives():
        scripts = dgm.submit("data.csv", out=tmp_path / "run", cluster=site_file(tmp_path), dry_run=True)
        return re.findall("#SBATCH.*", scripts)

    plain = directives()
    theirs = {"queue": "gpu", "job-cpu": 2, "job-mem": "1M", "log-directory": str(tmp_path / "logs")}
    with dask.config.set({f"jobqueue.slurm.{name}": value for name, value in theirs.items()}):
        assert directives() == plain
    assert "#SBATCH --cpus-per-task=1" in plain and not (tmp_path / "logs").exists()


def test_an_import_is_repeated_where_a_full_folder_gives_eexist(small, tmp_path, monkeypatch):
    """As on XFS."""
    dgm.import_data(small[0], tmp_path / "store")
    monkeypatch.setattr(Path, "rename", rename := Mock(side_effect=OSError(errno.EEXIST, "File exists")))
    dgm.import_data(small[0], tmp_path / "store")
    assert rename.called and [path.name for path in tmp_path.iterdir()] == ["store"]


def test_a_file_that_another_node_replaced_is_read_again(small, run, monkeypatch):
    """NFS answers with ESTALE. Here every other read of the run's records and units does."""
    dgm.fit(small[0], out=run.path)
    opened, calls = Path.open, itertools.count()

    def stale(path, mode="r", *arguments, **options):
        ours = path.suffix in (".json", ".log") or run.units in path.parents
        if ours and run.path in path.parents and mode in ("r", "rb") and next(calls) % 2 == 0:
            raise OSError(errno.ESTALE, "Stale file handle")
        return opened(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", stale)
    assert "State: finished" in status(run)
    dgm.fit(small[0], out=run.path)
    assert (run.path / "edges.csv").read_bytes() == small[1] and next(calls) > 10


def test_bad_input_leaves_nothing_where_an_open_file_cannot_be_deleted(small, run, monkeypatch):
    """As on Windows."""
    unlink = os.unlink

    def unless_open(path, *, dir_fd=None):
        with suppress(FileNotFoundError):
            target = os.stat(path, dir_fd=dir_fd)
            if any(os.path.samestat(target, os.fstat(file.fd)) for file in psutil.Process().open_files()):
                raise PermissionError(errno.EACCES, "The file is being used by another process", path)
        unlink(path, dir_fd=dir_fd)

    monkeypatch.setattr(os, "unlink", unless_open)
    with pytest.raises(InputError, match="nobody"):
        dgm.fit(small[0], out=run.path, trace="nobody")
    assert not run.path.exists()


def test_the_controller_is_asked_for_one_users_jobs(submit, run, tmp_path):
    with wrapped(tmp_path / "bin", squeue=""):
        submit(HELD)
        assert "State: queued" in status(run) and cancel(run)
    looks = (tmp_path / "bin/squeue.log").read_text().splitlines()
    assert looks and all(f"--user={os.getuid()}" in look for look in looks)


def test_jobs_are_recognised_where_the_run_has_another_path(submit, run, tmp_path):
    submit(HELD)
    moved = Run(run.path.rename(tmp_path / "elsewhere"))
    assert "State: queued" in status(moved) and cancel(moved) and not ask("squeue", "-h")


@pytest.mark.usefixtures("slurm")
def test_array_tasks_do_not_prepare_the_table_again(stand_in, tmp_path):
    """All the jobs together call the preparation's functions about as often as a fit on one thread."""
    data, path = dgm.simulate(n=150, p=40, seed=0).data, tmp_path / "data.csv"
    data.iloc[::7, ::2] = float("nan")
    data.to_csv(path, index=False)
    site, log = stand_in(COUNTING), tmp_path / "stand-in/calls"
    fit = ["-P", "-m", "dgm", "fit", path, "--out", tmp_path / "local", "--workers", "1"]
    subprocess.run([*site["python"].split(), *fit], check=True)
    local = log.stat().st_size
    dgm.submit(path, out=tmp_path / "run", cluster=site_file(tmp_path, **site), mode="array", wait=True)
    assert list(tmp_path.glob("run/logs/task-*")) and log.stat().st_size - local < 1.3 * local
