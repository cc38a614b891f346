"""Start a private Dask cluster, or join the user's."""

import getpass
import logging
import socket
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.config
from distributed import Client, LocalCluster, Security, Worker
from distributed.utils import silence_logging_cmgr

from dgm.engine.code import installed_code
from dgm.engine.dask_settings import SCHEDULER_SETTINGS, WORKER_SETTINGS
from dgm.engine.progress import Progress
from dgm.engine.remote import Remote
from dgm.engine.resources import allocated_memory
from dgm.errors import InputError, RunError

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 15
NO_WORKERS_SECONDS = 60


@contextmanager
def private_cluster(progress: Progress, security: Security, threads: int, **listen: Any) -> Iterator[Client]:
    """A scheduler in this process that admits only holders of the key, with its dashboard on loopback.

    Given `threads`, a worker runs here too. It needs no new process, and so no `__main__` guard.
    """
    # Bokeh leaves a message unsent if a browser is watching when the dashboard closes.
    warnings.filterwarnings("ignore", "coroutine 'WSHandler", RuntimeWarning)
    options = {"dashboard_address": f"{LOOPBACK}:0"} | listen
    with (
        tempfile.TemporaryDirectory(prefix="dgm-") as scratch,
        dask.config.set(SCHEDULER_SETTINGS | WORKER_SETTINGS | {"temporary-directory": scratch}),
        LocalCluster(
            n_workers=1 if threads else 0,
            threads_per_worker=threads or 1,
            processes=False,
            protocol="tls://",
            security=security,
            worker_dashboard_address=f"{LOOPBACK}:0",
            memory_limit=0,  # a worker near its limit would pause for ever; memory is estimated beforehand
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        server = cluster.scheduler.http_server
        host, port = server.address, server.port
        tunnel = f"ssh -N -L {port}:{host}:{port} {getpass.getuser()}@{socket.gethostname()}"
        progress.alert(
            message := f"Dashboard: http://{host}:{port}/status\nFrom another machine, first run: {tunnel}"
        )
        progress.update(dashboard=message, scheduler=cluster.scheduler_address)
        yield client


def _describe_worker(dask_worker: Worker) -> tuple[str, int, float]:
    memory = min(dask_worker.memory_manager.memory_limit or float("inf"), allocated_memory())
    return installed_code(), dask_worker.state.nthreads, memory


def _inspect(client: Client) -> tuple[int, float]:
    """Check that the cluster runs this very dgm. Returns its workers' most threads and least memory."""
    remedy = f"Install dgm {installed_code()} on the scheduler and on every worker."
    try:
        codes = {"The scheduler": client.run_on_scheduler(installed_code)}
    except ImportError as error:
        raise InputError(f"The scheduler cannot import dgm: {error}. {remedy}") from None
    threads, memory = [], []
    for address, reply in client.run(_describe_worker, on_error="return").items():
        if isinstance(reply, OSError):  # it is leaving
            continue
        if isinstance(reply, Exception):
            raise InputError(f"The worker {address} cannot run dgm: {reply}. {remedy}")
        codes[f"The worker {address}"] = reply[0]
        threads.append(reply[1])
        memory.append(reply[2])
    for place, code in codes.items():
        if code != installed_code():
            raise InputError(f"{place} has dgm {code}. {remedy}")
    return max(threads, default=1), min(memory, default=float("inf"))


class _Watchdog:
    """Say when a cluster has no workers, and give up unless it is known to be waiting for some."""

    def __init__(self, client: Client, progress: Progress) -> None:
        self.client, self.progress = client, progress
        self.seen = time.monotonic()

    def __call__(self) -> None:
        if self.client.nthreads():
            self.seen = time.monotonic()
            self.progress.wait(None)
            return
        self.progress.wait("The Dask cluster has no workers. Waiting for one to connect.")
        requested = getattr(self.client.cluster, "plan", None)
        if time.monotonic() - self.seen > NO_WORKERS_SECONDS and not requested:
            raise RunError(
                f"The scheduler at {self.client.scheduler.address} has had no workers for "
                f"{NO_WORKERS_SECONDS} s. Start some, then repeat the command: finished work is kept."
            )


def _join(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"Invalid --scheduler {address!r}: {error}") from None
    except (OSError, RuntimeError) as error:
        raise RunError(f"Cannot reach a Dask scheduler at {address}: {error.__cause__ or error}") from None


@contextmanager
def connect(
    progress: Progress,
    workers: int,
    client: Any = None,
    scheduler: str | None = None,
    dashboard: bool = False,
) -> Iterator[Remote]:
    """An executor on the user's `client` or `scheduler`, or on a local cluster with a `dashboard`."""
    with ExitStack() as stack:
        if dashboard:
            client = stack.enter_context(
                private_cluster(progress, Security.temporary(), workers, host=LOOPBACK)
            )
        elif scheduler:
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # a failure gets one message, ours
            client = stack.enter_context(_join(scheduler))
        elif not isinstance(client, Client) or client.asynchronous or client.status != "running":
            raise InputError("client= takes a dask.distributed.Client that is open and not asynchronous.")
        executor = Remote(client, *_inspect(client), _Watchdog(client, progress))
        stack.callback(executor.release)
        yield executor
