"""One piece of work, the same on a thread, a Dask worker or a job-array task."""

import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dgm.data.table import Table
from dgm.engine.files import Arrays, list_folder, load_arrays, save_arrays
from dgm.errors import InputError, RunError
from dgm.model.dataset import Dataset

CHECKPOINT_SECONDS = 10


def random_stream(seed: int, *key: int | str) -> np.random.Generator:
    """Random numbers that depend on the seed and the key alone."""
    words = [zlib.crc32(part.encode()) if isinstance(part, str) else int(part) for part in key]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))


@dataclass
class Unit:
    """What a unit's function is handed besides its task."""

    dataset: Dataset
    seed: int
    checkpoint_path: Path | None = None
    cancelled: Callable[[], bool] = bool  # whether the run has been told to stop
    _saved: float = field(default_factory=time.monotonic, init=False)

    @property
    def table(self) -> Table:
        return self.dataset.table

    def rng(self, *key: int | str) -> np.random.Generator:
        return random_stream(self.seed, *key)

    def restore(self) -> Arrays | None:
        """The last checkpoint. It outlives the unit, so that a longer run can continue from it."""
        return load_arrays(self.checkpoint_path) if self.checkpoint_path else None

    def checkpoint(self, state: Mapping[str, Any], *, final: bool = False) -> None:
        """Offer the state after a stretch of work. It is saved if `final` or if a save is due.

        This is also where a unit stops if the run is cancelled.
        """
        stop = not final and self.cancelled()
        if self.checkpoint_path and (final or stop or time.monotonic() - self._saved > CHECKPOINT_SECONDS):
            save_arrays(self.checkpoint_path, state)
            self._saved = time.monotonic()
        if stop:
            raise CancelledError


UnitFunction = Callable[[Unit, Any], Mapping[str, Any]]


def result_name(index: int, stamp: str) -> str:
    return f"{index}-{stamp}.npz" if stamp else f"{index}.npz"


@dataclass(frozen=True)
class Round:
    """Units that are independent of each other."""

    name: str
    function: UnitFunction
    tasks: Sequence[Any]
    dataset: Dataset
    seed: int
    folder: Path | None  # where results are committed; None keeps them in memory
    stamp: str = ""

    def result_path(self, index: int) -> Path | None:
        return self.folder / result_name(index, self.stamp) if self.folder else None

    def committed(self, index: int) -> Arrays | None:
        path = self.result_path(index)
        return load_arrays(path) if path else None

    def collect(self, index: int) -> Arrays | None:
        """A result that another process has just committed, which NFS may remember as missing."""
        if (result := self.committed(index)) is None and self.folder:
            list_folder(self.folder)
            return self.committed(index)
        return result

    def run(self, index: int, cancelled: Callable[[], bool] = bool) -> Arrays:
        """Compute and commit one unit, unless that has been done."""
        result = self.committed(index)
        if result is None:
            result = self._compute(index, cancelled)
            if path := self.result_path(index):
                save_arrays(path, result)
        return result

    def _compute(self, index: int, cancelled: Callable[[], bool]) -> Arrays:
        checkpoint = self.folder / f"{index}.checkpoint.npz" if self.folder else None
        try:
            result = self.function(Unit(self.dataset, self.seed, checkpoint, cancelled), self.tasks[index])
        except (InputError, RunError, OSError, CancelledError):
            raise
        except Exception as error:
            raise RunError(f"Unit {index} of {self.name} failed: {type(error).__name__}: {error}") from error
        return {key: np.asarray(value) for key, value in result.items()}
