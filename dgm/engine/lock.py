"""One driver per run, on any file system.

Many network file systems have no `flock`, or one that holds only within a node. So the lock is a lease:
a file that its holder touches every second, and that anyone may take once it has been still for long.
"""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import LeaseCompromise, SoftFileLease, Timeout

from dgm.errors import RunError, log

LEASE_SECONDS, HEARTBEAT_SECONDS = 30, 1
STILL_SECONDS = 5  # a holder on another machine that misses so many heartbeats may be dead


class InUse(RunError):
    """Another process holds the lock."""


class Lock:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _lease(self, lost: Callable[[LeaseCompromise], None] | None = None) -> SoftFileLease:
        return SoftFileLease(
            self.path, lease_duration=LEASE_SECONDS, heartbeat_interval=HEARTBEAT_SECONDS, on_compromise=lost
        )

    def owner(self) -> tuple[str, int] | None:
        """The host and the process that the file names."""
        record = self._lease().owner
        return record and (record.hostname.partition("?")[0], record.pid)

    def pulse(self) -> float | None:
        """When the file was last touched. Only opening it makes NFS ask the server."""
        with suppress(OSError), self.path.open("rb") as file:
            return os.fstat(file.fileno()).st_mtime
        return None

    def process(self) -> psutil.Process | None:
        """The holder, if it is alive on this machine and is ours to see. It keeps the file open."""
        if (owner := self.owner()) and owner[0] == socket.gethostname():
            with suppress(psutil.Error):
                process = psutil.Process(owner[1])
                return process if str(self.path) in (file.path for file in process.open_files()) else None
        return None

    def is_held(self) -> bool:
        """At a glance: a holder that has died on another machine counts until its lease ends."""
        if (owner := self.owner()) is None:
            return False
        if owner[0] == socket.gethostname() and not psutil.pid_exists(owner[1]):
            return False
        return bool(self.process()) or time.time() - (self.pulse() or 0) < LEASE_SECONDS

    @contextmanager
    def held(self, patience: float, lost: Callable[[], None]) -> Iterator[None]:
        """Wait `patience` seconds for a live holder, or out a dead one's lease. A takeover calls `lost`."""
        lease = self._lease(lambda loss: None if loss.reason == "refresh-failed" else lost())
        self._acquire(lease, patience)
        try:
            yield
        finally:
            lease.release()

    def _acquire(self, lease: SoftFileLease, patience: float) -> None:
        started, pulse, told = time.monotonic(), self.pulse(), False
        while True:
            with suppress(Timeout):
                lease.acquire(timeout=0.25)
                return
            waited, (host, pid) = time.monotonic() - started, self.owner() or ("another machine", 0)
            alive = pulse != (pulse := self.pulse()) or self.process()
            if waited > patience + (0 if alive else 2 * LEASE_SECONDS):
                raise InUse(
                    f"{self.path.parent} is in use by process {pid} on {host}. "
                    "Follow it with `dgm status`, or stop it with `dgm cancel`."
                )
            if waited > STILL_SECONDS and not told:
                log.warning(
                    f"Process {pid} on {host} has the run. If it has died, this takes {LEASE_SECONDS} s."
                )
                told = True
