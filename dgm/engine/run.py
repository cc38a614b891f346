"""A run folder: one driver at a time, and one set of data and settings for good.

run.json       what the units were computed from
units/         each round's results and checkpoints
data.zarr      the imported data, unless it is small or was a store already
progress.json  the state, for `dgm status`
logs/          dgm.log, and the output of Slurm jobs
"""

import hashlib
import os
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dgm.data.store import is_intact, open_store
from dgm.data.table import Table
from dgm.engine.files import NO_ROOM, list_folder, load_record, remove, save_record, stored_checksum
from dgm.engine.fingerprint import Fingerprint
from dgm.engine.lock import Lock
from dgm.engine.progress import PROGRESS_FILE, Progress, Stretch
from dgm.errors import InputError, RunError

RUN_FILE, LOCK_FILE = "run.json", ".driver"
# Everything that a run holds before it has a result. The first one marks the folder, and goes last.
CONTENTS = (RUN_FILE, PROGRESS_FILE, "units", "data.zarr", "incoming.zarr", "slurm", "logs")
BRIEF_SECONDS = 60  # a first attempt that meets bad input sooner than this is not worth keeping


class Run:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.units = self.path / "units"
        self.store = self.path / "data.zarr"
        self.incoming = self.path / "incoming.zarr"  # data is imported here, and kept only if it matches
        self.progress, self.lock = Progress(self.path), Lock(self.path / LOCK_FILE)

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> "Run":
        run = cls(path)
        if run.record() is None:
            raise InputError(f"{path} is not a run. Name the folder that was given as --out.")
        return run

    def record(self) -> dict[str, Any] | None:
        return load_record(self.path / RUN_FILE)

    def state(self) -> dict[str, Any]:
        return load_record(self.path / PROGRESS_FILE) or {"state": "stopped"}

    def footprint(self) -> str:
        """A digest of the work saved in the current round: while it changes, the run is getting somewhere."""
        stretch = Stretch.stored(self.state())
        folder = self.path / stretch.folder if stretch and stretch.folder else self.units
        paths = [folder / name for name in sorted(list_folder(folder)) if name.endswith(".npz")]
        return hashlib.sha256(
            repr([(str(path), stored_checksum(path)) for path in paths]).encode()
        ).hexdigest()

    def abandon(self) -> None:
        """Record that no job is left to do what was queued."""
        if (state := self.state())["state"] in ("queued", "running"):
            Progress(self.path).update(**state | {"state": "stopped"})

    @contextmanager
    def driving(self, patience: float = 1) -> Iterator[None]:
        """Hold the lock and log any failure. Bad input to a new run leaves the folder as it was."""
        created = self._create()
        taken = f"Another process has taken over {self.path}, or the folder has been deleted."
        try:
            with self.lock.held(patience, lost=lambda: self.progress.halt(taken)), self._attempt():
                yield
        finally:
            with suppress(OSError):  # they are empty only if the run was discarded and the lock has gone
                for folder in created:
                    folder.rmdir()

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        started, new = time.monotonic(), not self.record()
        try:
            if new:
                save_record(self.path / RUN_FILE, {})
            else:  # what a killed driver left
                for path in (self.incoming, *self.path.glob(".*.partial")):
                    remove(path)
            yield
        except InputError as error:
            if new and time.monotonic() - started < BRIEF_SECONDS and not self.progress.halted:
                for name in reversed(CONTENTS):
                    remove(self.path / name)
            else:
                self.report(error)
            raise
        except OSError as error:
            if error.errno not in NO_ROOM:
                self.report(error)
                raise
            full = RunError(
                f"Cannot write to {self.path}: {error.strerror}. "
                "Free some space and repeat the command: finished work is kept."
            )
            self.report(full)
            raise full from error
        except (Exception, KeyboardInterrupt) as error:
            self.report(error)
            raise
        finally:
            remove(self.incoming)

    def _create(self) -> list[Path]:
        """Make the folder, or check that it is empty or a run. Returns the folders made, innermost first."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. --out names a folder for the run.")
        occupied = any(not entry.name.startswith(".") for entry in self.path.glob("*"))
        record = self.record()  # read second, since a rival that is just starting writes it first
        if occupied and record is None:
            raise InputError(
                f"{self.path} is not empty and has no readable {RUN_FILE}. Choose another --out."
            )
        if record and not set(record) >= {"fingerprint", "reached"}:
            raise InputError(f"{self.path / RUN_FILE} is damaged, or is not dgm's. Choose another --out.")
        created = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"Cannot create {self.path}: {error.strerror}. Choose another --out.") from None
        return created

    def report(self, error: BaseException) -> None:
        """Record how the attempt ended. One that was refused before it began leaves the state alone."""
        if not self.progress.record:
            return
        if isinstance(error, KeyboardInterrupt):
            self.progress.write("Interrupted.")
            self.progress.update(state="stopped")
            return
        expected = isinstance(error, InputError | RunError | OSError)
        message = str(error) if expected else f"{type(error).__name__}: {error}"
        self.progress.fail(message)
        if error.__cause__ or not expected:
            self.progress.write("".join(traceback.format_exception(error)))
        self.progress.update(state="failed", error=message, bad_input=isinstance(error, InputError))

    def bind(self, fingerprint: Fingerprint) -> None:
        """Start, resume or extend the run, or refuse if it holds work on something else."""
        record = self.record()
        reached = None  # what the automatic options came to; None until there is a result
        if record and self._holds_work(record):
            reached, before = record["reached"], Fingerprint.stored(record["fingerprint"])
            if not fingerprint.has_arithmetic_of(before):
                raise InputError(
                    f"{self.path} holds the work of another version of dgm, whose arithmetic differs. It is "
                    "left as it is. To go on with it, use the version that began it. To start afresh, choose "
                    "another --out, or delete that folder."
                )
            checkpoints = any(self.units.rglob("*.checkpoint.npz"))
            if conflicts := fingerprint.conflicts(before, reached, checkpoints=checkpoints):
                raise InputError(
                    f"{self.path} holds another run: {'; '.join(conflicts)}. "
                    "Repeat its settings, choose another --out, or delete that folder."
                )
        else:
            remove(self.units)
        if record != (new := {"fingerprint": vars(fingerprint), "reached": reached}):
            save_record(self.path / RUN_FILE, new)
        self.progress.claim()

    def _holds_work(self, record: Mapping[str, Any]) -> bool:
        return (
            record["reached"] is not None
            or self.state()["state"] == "queued"
            or any(self.units.rglob("[0-9]*.npz"))  # of a unit, not of what the driver prepared for it
        )

    def keep(self, table: Table) -> Table:
        """Move freshly imported data to its lasting place. This mends any damaged store of the run's."""
        for derived in list(self.units.rglob("*.zarr")):
            if not is_intact(derived):
                remove(derived)
        if table.path != self.incoming:
            return table
        remove(self.store)
        return open_store(self.incoming.rename(self.store))

    def finish(self, info: Mapping[str, Any]) -> None:
        """Record that the result is written, and sweep up what killed writers left."""
        self.progress.check()
        record = self.record() or {}
        reached = {
            name: int(info[name]) for name in record["fingerprint"]["extents"] if info.get(name) is not None
        }
        save_record(self.path / RUN_FILE, record | {"reached": reached})
        for partial in list(self.units.rglob(".*.partial")):
            remove(partial)
        self.progress.write("Finished.")
        self.progress.update(state="finished", waiting=None)
