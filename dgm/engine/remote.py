"""Run units on a Dask cluster, whose workers may die, and may not see the run's folder."""

import asyncio
import pickle
import queue
import threading
import time
import uuid
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures as threads
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cloudpickle
from distributed import Client, Future, KilledWorker

from dgm.data.store import stored_digest, write_store
from dgm.data.table import Table
from dgm.engine.code import installed_code, require_code
from dgm.engine.executors import Deliver, unit_bag
from dgm.engine.files import Arrays, list_folder, save_arrays
from dgm.engine.resources import serial_blas
from dgm.engine.unit import Round
from dgm.errors import InputError, RunError
from dgm.model.dataset import Dataset

SENT_BYTES = 1_000_000_000  # the largest table that goes through the scheduler
STORED_BYTES = 4_000_000  # a larger one is quicker to pass through the run's folder, if there is one
KEPT_PAYLOADS = 4  # per worker process
LOST = "The Dask scheduler has gone, or has cancelled the work. Finished work is kept."
# What a worker may answer in place of a unit's result.
COMMITTED, NO_DATA = "committed", "no data"


class Payload(NamedTuple):
    """An object on its way to the workers, each of which unpacks it once."""

    key: str
    contents: bytes


_unpacked: OrderedDict[str, Any] = OrderedDict()
_unpacking = threading.Lock()


def _unpack(payload: Payload, read: Callable[[bytes], Any]) -> Any:
    with _unpacking:
        if payload.key not in _unpacked:
            _unpacked[payload.key] = read(payload.contents)
        _unpacked.move_to_end(payload.key)
        while len(_unpacked) > KEPT_PAYLOADS:
            _unpacked.popitem(last=False)
        return _unpacked[payload.key]


def _forget(owner: str) -> None:
    with _unpacking:
        for key in [key for key in _unpacked if owner in key]:
            del _unpacked[key]


def _visible_dataset(contents: bytes) -> Dataset | None:
    """None if a store of the dataset is not here, or if that path holds other data on this machine."""
    dataset = pickle.loads(contents)
    stored = [table for table in dataset.tables if table.path]
    return dataset if all(stored_digest(table.path) == table.digest for table in stored) else None


def _bytes(tables: list[Table]) -> int:
    return sum(8 * table.values.shape[0] * table.p for table in tables)


def _is_writable(path: str) -> bool:
    try:
        Path(path).open("r+b").close()
    except OSError:
        return False
    return True


def _run_unit(index: int, code: str, marker: str, sent_round: Payload, sent_data: Payload) -> Arrays | str:
    """On a worker. The result goes through the run's folder if the `marker` shows that it is shared."""
    require_code(code)
    if (dataset := _unpack(sent_data, _visible_dataset)) is None:
        return NO_DATA
    round = replace(_unpack(sent_round, pickle.loads), dataset=dataset)
    with serial_blas():
        if _is_writable(marker):
            round.run(index, cancelled=lambda: Path(marker).name not in list_folder(Path(marker).parent))
            return COMMITTED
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

    distributed = True

    def __init__(self, client: Client, workers: int, memory: float, watch: Callable[[], None]) -> None:
        self.client, self.workers, self.memory, self.watch = client, workers, memory, watch
        self._owner, self._watched = uuid.uuid4().hex, 0.0
        self._loop = client.sync(_running_loop)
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
            return self.client.submit(Payload, f"payload {key}", cloudpickle.dumps(value), key=key)

    def _handle(self, dataset: Dataset, folder: Path | None) -> Future:
        """The dataset as the paths of stores. A stage's tables are given stores until the fit ends."""

        def stored(table: Table) -> Table:
            if table.path or not folder:
                return table
            folder.mkdir(parents=True, exist_ok=True)
            return write_store(table, folder / f".{uuid.uuid4().hex}.partial", derived=True)

        held = [table for table in dataset.tables if not table.path]
        if dataset in self._copies or (held and not (folder and _bytes(held) > STORED_BYTES)):
            return self._copy(dataset)
        if dataset not in self._handles:
            self._handles[dataset] = self._send("table", dataset.with_tables(stored))
        return self._handles[dataset]

    def _copy(self, dataset: Dataset) -> Future:
        if dataset not in self._copies:
            if (size := _bytes(dataset.tables)) > SENT_BYTES:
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
        pending: dict[Any, tuple[int, Future]] = {}  # by the unit's future, and then by that of its answer
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def submit(indices: Sequence[int], data: Future, marker: str) -> None:
            bag = unit_bag(round.name, _run_unit, indices, installed_code(), marker, sent_round, data)
            futures = self.client.get(bag.dask, bag.__dask_keys__(), sync=False)
            for index, future in zip(indices, futures, strict=True):
                pending[future] = index, future
                future.add_done_callback(ended.put)
                cleanup.callback(future.release)

        def fetch(index: int, future: Future) -> None:
            """The client's own loop does it, for as long as that takes, while this thread keeps watch."""
            answer = asyncio.run_coroutine_threadsafe(_fetch(future), self._loop)
            pending[answer] = index, future
            answer.add_done_callback(ended.put)
            cleanup.callback(answer.cancel)

        with ExitStack() as cleanup:
            marker = cleanup.enter_context(_marker(round.folder))
            submit(missing, self._handle(round.dataset, round.folder), marker)
            while pending:
                self._look_around()
                try:
                    index, future = pending.pop(answer := ended.get(timeout=1))
                except queue.Empty:
                    continue
                if (arrays := round.collect(index)) is not None:
                    deliver(index, arrays)  # its future stays, to count in the dashboard's bar
                    continue
                if answer is future:
                    fetch(index, future)
                    continue
                outcome = _outcome(answer, f"Unit {index} of {round.name}")
                future.release()
                if outcome == NO_DATA:
                    submit([index], self._copy(round.dataset), marker)
                elif isinstance(outcome, str):  # the file does not show here yet, so have it sent
                    submit([index], self._handle(round.dataset, round.folder), "")
                else:
                    if path := round.result_path(index):
                        save_arrays(path, outcome)
                    deliver(index, outcome)

    def _look_around(self) -> None:
        if time.monotonic() - self._watched >= 1:
            if self.client.status != "running":
                raise RunError(LOST)
            self.watch()
            self._watched = time.monotonic()


async def _running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()


async def _fetch(future: Future) -> Arrays | str:
    return await future


def _outcome(answer: threads.Future[Arrays | str], unit: str) -> Arrays | str:
    try:
        return answer.result()
    except (InputError, RunError, OSError):
        raise
    except threads.CancelledError as error:
        raise RunError(LOST) from error
    except KilledWorker as error:
        raise RunError(
            f"{unit} was on {error.allowed_failures + 1} workers when they died. They may have run out of "
            "memory or time: see their logs. Finished work is kept."
        ) from error
    except Exception as error:
        raise RunError(f"{unit} failed on the cluster: {type(error).__name__}: {error}") from error
