"""A real, throwaway Slurm on this machine, for the tests and the benchmark.

It has its own munge key, listens on loopback only, and counts CPUs and memory without enforcing
them. It needs Debian's slurm-wlm and munge.
"""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

import yaml

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
NODES = ("n1", "n2")
LARGEST_ARRAY = 3  # far below a real site's, so that small runs meet it
# For `site_file`. A driver with a memory of its own runs no unit, however long the others take to start.
IDLE_DRIVER = {"driver-memory": "2GB"}
LONE_WORKER = IDLE_DRIVER | {"workers": 1}
SEARCH_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin"

CONFIGURATION = """\
ClusterName=local
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=2048
MaxArraySize={largest_array}
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
MinJobAge=2
{settings}
{nodes}
PartitionName=local Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=brief Nodes=ALL MaxTime=1 State=UP
"""


def is_installed() -> bool:
    return all(shutil.which(name, path=SEARCH_PATH) for name in ("munged", "slurmctld", "slurmd", "sbatch"))


def until(condition: Callable[[], T], seconds: float = 120, pause: float = 0.2) -> T:
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} s")
        time.sleep(pause)
    return value


def ask(*command: str) -> list[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)
        ]


def _host() -> tuple[str, list[str]]:
    """A loopback name for the daemons, which bind to their host's, and the prefix that gives it to them."""
    if socket.gethostbyname(socket.gethostname()) == LOOPBACK:
        return socket.gethostname().split(".")[0], []
    return "localhost", [
        "unshare",
        "--uts",
        "sh",
        "-c",
        'hostname localhost && exec "$@"',
        "sh",
    ]  # needs root


@contextmanager
def local_slurm(**settings: object) -> Iterator[None]:
    """Start the daemons, with any more `settings`, and point SLURM_CONF at them for as long as they run."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        (host, prefix), (port, *ports) = _host(), _free_ports(1 + len(NODES))
        nodes = "\n".join(
            f"NodeName={name} NodeHostname={host} NodeAddr={LOOPBACK} Port={port} CPUs=2 RealMemory=4096"
            for name, port in zip(NODES, ports, strict=True)
        )
        details = {"host": host, "port": port, "user": getpass.getuser(), "largest_array": LARGEST_ARRAY}
        details["settings"] = "\n".join(f"{name}={value}" for name, value in settings.items())
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, nodes=nodes, **details))
        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        for name in ("state", *NODES):
            (folder / name).mkdir()
        stack.enter_context(patch.dict(os.environ, SLURM_CONF=str(folder / "slurm.conf")))
        log = stack.enter_context((folder / "log").open("w"))

        def start(*command: str) -> None:
            daemon = subprocess.Popen(
                [*prefix, *command],
                stdout=log,
                stderr=log,
                env=os.environ | {"PATH": SEARCH_PATH},
                cwd=folder,
            )
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        paths = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        try:
            # Without --force, munged refuses a socket in a private folder.
            start("munged", "--foreground", "--force", f"--origin={LOOPBACK}", *paths)
            until((folder / "munge.socket").exists, 30)
            start("slurmctld", "-D", "-c")
            for name in NODES:
                start("slurmd", "-D", "-c", "-N", name)
            until(lambda: ask("sinfo", "-h", "-N", "-p", "local", "-o", "%t") == ["idle"] * len(NODES), 60)
        except TimeoutError:
            raise RuntimeError(f"Slurm did not start:\n{(folder / 'log').read_text()}") from None
        try:
            yield
        finally:
            empty_queue()  # jobs would outlive the daemons


def empty_queue() -> None:
    def is_empty() -> bool:
        if ids := ask("squeue", "-h", "-o", "%F"):
            ask("scancel", *ids)
        return not ids

    until(is_empty, 60)


def site_file(folder: Path, own: dict[str, object] | None = None, **changes: object) -> Path:
    """Write a configuration for this Slurm, with `changes` to its jobs and dgm's `own` section."""
    job = {"cores": 1, "memory": "2GB", "walltime": "00:20:00", "interface": "lo"} | changes
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "cluster.yaml"
    path.write_text(yaml.safe_dump({"jobqueue": {"slurm": job}, "dgm": {"workers": 2} | (own or {})}))
    return path
