"""A method's view of the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dgm.data.table import Table
from dgm.engine.executors import Executor, Threads
from dgm.engine.files import Arrays, list_folder, load_arrays, save_arrays
from dgm.engine.progress import Progress
from dgm.engine.unit import Round, UnitFunction, random_stream, result_name
from dgm.errors import InputError
from dgm.model.dataset import Dataset
from dgm.model.knowledge import Knowledge

# Progress assumes that so many more units follow a round, or next to no work if it is a job's last.
UNITS_AHEAD, LAST_SHARE = 16, 0.98


@dataclass(frozen=True)
class Job:
    """The data, the seed, and somewhere to run units.

    A method is ordinary code that calls `map` once per round. To resume, it is run again from the
    top and finished units are read back, so the code between rounds must be deterministic and cheap.
    """

    dataset: Dataset
    seed: int = 0
    knowledge: Knowledge = field(default_factory=Knowledge)
    executor: Executor = field(default_factory=lambda: Threads(1))
    folder: Path | None = None  # for units and derived tables; None leaves no files
    progress: Progress = field(default_factory=Progress)
    part: float = 1  # of the fit's remaining work, that this job is expected to be

    @property
    def table(self) -> Table:
        return self.dataset.table

    def map(
        self, name: str, function: UnitFunction, tasks: Sequence[Any], *, stamp: str = "", last: bool = False
    ) -> list[Arrays]:
        """`function(unit, task)` for every task, each returning a dict of numeric arrays.

        `name` is unique in the job. Tasks follow from the problem, never from the number of workers.
        If results depend on an option that extends a run, `stamp` holds its value: a unit with a new
        stamp runs again, and finds its old checkpoint, which it ignores if that is past its end.
        Tasks added at the end cost only themselves. Marking the `last` long round sharpens the time left.
        """
        folder = self.folder / name if self.folder else None
        round = Round(name, function, tasks, self.dataset, self.seed, folder, stamp)
        names = set(list_folder(folder)) if folder else set()
        saved = [i for i in range(len(tasks)) if result_name(i, stamp) in names] if names else []
        results = {i: arrays for i in saved if (arrays := round.committed(i)) is not None}
        missing = [i for i in range(len(tasks)) if i not in results]

        def deliver(index: int, arrays: Arrays) -> None:
            results[index] = arrays
            self.progress.advance(index)

        if missing:
            share = LAST_SHARE if last else len(tasks) / (len(tasks) + UNITS_AHEAD)
            self.progress.begin(round, len(missing), self.part * share)
            self.executor.run(round, missing, deliver)
        return [results[i] for i in range(len(tasks))]

    def once(self, name: str, compute: Callable[[], Mapping[str, Any]]) -> Arrays:
        """Serial work between rounds. The driver does it, and resumed runs and array tasks read it back.

        `compute` returns numeric arrays. It may be any closure, but must change nothing outside itself.
        """
        path = self.folder / f"{name}.npz" if self.folder else None
        if path and path.name in list_folder(path.parent) and (arrays := load_arrays(path)) is not None:
            return arrays
        arrays = {key: np.asarray(value) for key, value in compute().items()}
        if path:
            save_arrays(path, arrays)
        return arrays

    def within(self, name: str, **changes: Any) -> "Job":
        """A job for a sub-problem, with its own round names and perhaps its own `dataset`."""
        return replace(self, folder=self.folder / name if self.folder else None, **changes)

    def rng(self, *key: int | str) -> np.random.Generator:
        return random_stream(self.seed, *key)

    def require_memory(self, purpose: str, shared: float, per_unit: float = 0, remedy: str = "") -> None:
        """Refuse work whose bytes, `shared` by a process plus `per_unit` at a time, do not fit."""
        needed, available = self.executor.reserve(shared, per_unit)
        if needed > available:
            raise InputError(
                f"{purpose} needs about {needed / 1e9:,.2f} GB of memory, and {available / 1e9:,.2f} GB "
                f"is available. {remedy or 'Use fewer columns or a larger machine.'}"
            )


def blocks(count: int, size: int) -> list[range]:
    """Cut `range(count)` into consecutive tasks."""
    return [range(start, min(start + size, count)) for start in range(0, count, size)]
