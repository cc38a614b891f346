"""Run units on a Dask cluster, whose workers may die, and may not see the run's folder."""

import hashlib
import pickle
import queue
import socket
import threading
import time
import uuid
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cloudpickle
from distributed import Client, Future, KilledWorker

import dgm
from dgm.data.store import open_store
from dgm.engine.executors import Deliver, unit_bag
from dgm.engine.files import Arrays, save_arrays
from dgm.engine.resources import serial_blas
from dgm.engine.unit import Round
from dgm.errors import InputError, RunError
from dgm.model.dataset import Dataset

SENT_BYTES = 1_000_000_000  # the largest table that goes through the scheduler
KEPT_BYTES = 1_000_000  # of a result that stays on its worker until the round ends
KEPT_PARCELS = 4  # per worker process
LOST = "The Dask scheduler has gone, or has cancelled the work. Finished work is kept."


@cache
def installed_code() -> str:
    """The version and a digest of the source, since two checkouts can share a version."""
    digest = hashlib.sha256()
    for path in sorted(Path(dgm.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{dgm.__version__} ({digest.hexdigest()[:8]})"


class Parcel(NamedTuple):
    """An object on its way to the workers, each of which unpacks it once."""

    key: str
    contents: bytes


_unpacked: OrderedDict[str, Any] = OrderedDict()
_unpacking = threading.Lock()


def _unpack(parcel: Parcel, read: Callable[[bytes], Any]) -> Any:
    with _unpacking:
        if parcel.key not in _unpacked:
            _unpacked[parcel.key] = read(parcel.contents)
        _unpacked.move_to_end(parcel.key)
        while len(_unpacked) > KEPT_PARCELS:
            _unpacked.popitem(last=False)
        return _unpacked[parcel.key]


def _forget(owner: str) -> None:
    with _unpacking:
        for key in [key for key in _unpacked if owner in key]:
            del _unpacked[key]


def _visible_dataset(contents: bytes) -> Dataset | None:
    """None if a store of the dataset is not here, or if that path holds other data on this machine."""
    try:
        dataset = pickle.loads(contents)
        stored = [table for table in dataset.tables if table.path]
        return dataset if all(open_store(table.path).digest == table.digest for table in stored) else None
    except (OSError, InputError):
        return None


def _is_writable(path: str) -> bool:
    try:
        Path(path).open("r+b").close()
    except OSError:
        return False
    return True


def _run_unit(index: int, code: str, marker: str, sent_round: Parcel, sent_data: Parcel) -> Arrays | None:
    """On a worker. None asks the driver for the data itself."""
    if code != installed_code():
        raise InputError(
            f"A worker on {socket.gethostname()} has dgm {installed_code()}, and this is {code}."
        )
    if (dataset := _unpack(sent_data, _visible_dataset)) is None:
        return None
    round = replace(_unpack(sent_round, pickle.loads), dataset=dataset)
    with serial_blas():
        if _is_writable(marker):
            return round.run(index, cancelled=lambda: not Path(marker).exists())
        return replace(round, folder=None).run(index)


@contextmanager
def _marker(folder: Path | None) -> Iterator[str]:
    """A file by which workers know that they share the driver's folder, and that the round is still on."""
    if folder is None:
        yield ""
        return
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".{uuid.uuid4().hex}.partial"
    path.touch()
    try:
        yield str(path)
    finally:
        path.unlink(missing_ok=True)


class Remote:
    """An executor on a `client`. `watch` is called about once a second during a round, and may raise."""

    def __init__(self, client: Client, workers: int, memory: float, watch: Callable[[], None]) -> None:
        self.client, self.workers, self.memory, self.watch = client, workers, memory, watch
        self._owner, self._watched = uuid.uuid4().hex, 0.0
        self._handles: WeakKeyDictionary[Dataset, Future] = WeakKeyDictionary()
        self._copies: WeakKeyDictionary[Dataset, Future] = WeakKeyDictionary()

    def reserve(self, shared: float, per_unit: float) -> tuple[float, float]:
        return shared + per_unit * self.workers, self.memory

    def release(self) -> None:
        """Free the memory that this fit holds on a cluster that outlives it."""
        self._handles.clear()
        self._copies.clear()
        with suppress(Exception):  # the cluster may be what failed
            self.client.run(_forget, self._owner, wait=True, on_error="ignore", callback_timeout=2)

    def _send(self, name: str, value: Any) -> Future:
        """The scheduler keeps a task's arguments, so unlike scattered data this survives every worker."""
        key = f"{name}-{self._owner}{uuid.uuid4().hex[:8]}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(Parcel, f"parcel {key}", cloudpickle.dumps(value), key=key)

    def _handle(self, dataset: Dataset) -> Future:
        if dataset in self._copies or not all(table.path for table in dataset.tables):
            return self._copy(dataset)
        if dataset not in self._handles:
            self._handles[dataset] = self._send("table", dataset)
        return self._handles[dataset]

    def _copy(self, dataset: Dataset) -> Future:
        if dataset not in self._copies:
            if (size := sum(8 * table.values.shape[0] * table.p for table in dataset.tables)) > SENT_BYTES:
                path = dataset.table.path
                unseen = f"A worker cannot read {path}" if path else "The data is not in a store"
                raise InputError(
                    f"{unseen}, and {size / 1e9:,.1f} GB is too much to send. "
                    "Put the data and --out on a file system that all workers share."
                )
            held = dataset.with_tables(lambda table: replace(table, values=table.read()))
            self._copies[dataset] = self._send("table", held)
        return self._copies[dataset]

    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        sent_round = self._send("settings", replace(round, dataset=None))  # type: ignore[arg-type]
        pending: dict[Future, int] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

        def submit(indices: Sequence[int], data: Future) -> None:
            bag = unit_bag(round.name, _run_unit, indices, installed_code(), marker, sent_round, data)
            futures = self.client.get(bag.dask, bag.__dask_keys__(), sync=False)
            pending.update(zip(futures, indices, strict=True))
            for future in futures:
                future.add_done_callback(finished.put)
                cleanup.callback(future.release)

        with ExitStack() as cleanup:
            marker = cleanup.enter_context(_marker(round.folder))
            submit(missing, self._handle(round.dataset))
            while pending:
                self._look_around()
                try:
                    future = finished.get(timeout=1)
                    arrays = _outcome(future, f"Unit {pending[future]} of {round.name}")
                except queue.Empty:
                    continue
                except TimeoutError:  # its worker has died since, and the cluster needs watching
                    future.add_done_callback(finished.put)
                    continue
                index = pending.pop(future)
                if arrays is None:
                    future.release()
                    submit([index], self._copy(round.dataset))
                else:
                    _settle(future, round, index, arrays)
                    deliver(index, arrays)

    def _look_around(self) -> None:
        if time.monotonic() - self._watched >= 1:
            if self.client.status != "running":
                raise RunError(LOST)
            self.watch()
            self._watched = time.monotonic()


def _outcome(future: Future, unit: str) -> Arrays | None:
    if future.status == "lost" or not future.done():
        raise TimeoutError
    try:
        return future.result(timeout=2)
    except (InputError, RunError, OSError):
        raise
    except CancelledError as error:
        raise RunError(LOST) from error
    except KilledWorker as error:
        raise RunError(
            f"{unit} was on {error.allowed_failures + 1} workers when they died. They may have run out of "
            "memory or time: see their logs. Finished work is kept."
        ) from error
    except Exception as error:
        raise RunError(f"{unit} failed on the cluster: {type(error).__name__}: {error}") from error


def _settle(future: Future, round: Round, index: int, arrays: Arrays) -> None:
    """Commit a result if its worker could not, and let go of it unless that is cheap to redo.

    A future that is kept counts in the dashboard's bar, but runs again if its worker is lost.
    """
    committed = round.committed(index) is not None
    if not committed and (path := round.result_path(index)):
        save_arrays(path, arrays)
    if not committed or sum(array.nbytes for array in arrays.values()) > KEPT_BYTES:
        future.release()
