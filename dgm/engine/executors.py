"""Where units run."""

import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Protocol

from dgm.engine.files import Arrays
from dgm.engine.resources import allocated_memory
from dgm.engine.unit import Round

if TYPE_CHECKING:
    from dask.bag import Bag

Deliver = Callable[[int, Arrays], None]


class Executor(Protocol):
    workers: int  # how many units share one process's memory
    distributed: bool  # whether other processes run them

    def reserve(self, shared: float, per_unit: float) -> tuple[float, float]:
        """The bytes that such work needs in one process, and the bytes that there are."""

    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        """Run the units numbered `missing`, and deliver each number and result as it arrives."""


def unit_bag(name: str, function: Callable[..., Any], indices: Sequence[int], *shared: Any) -> "Bag":
    """A partition `function(index, *shared)` for each unit, shown on the dashboard as `name`.

    The graph is written out, since `Bag.map` would hash the arguments and choose its own name.
    """
    from dask.bag import Bag

    name = f"{name}-{uuid.uuid4().hex}"
    graph: dict[Any, Any] = {(name, place): (function, index, *shared) for place, index in enumerate(indices)}
    return Bag(graph, name, len(indices))


class Threads:
    """This process's threads. Kernels release the GIL, so no worker process has to start."""

    distributed = False

    def __init__(self, workers: int, memory: float | None = None) -> None:
        self.workers, self.memory = workers, memory

    def reserve(self, shared: float, per_unit: float) -> tuple[float, float]:
        """Run fewer units at a time if that makes the work fit."""
        memory = self.memory or allocated_memory()
        if per_unit:
            self.workers = max(1, min(self.workers, int((memory - shared) // per_unit)))
        return shared + per_unit * self.workers, memory

    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        self.each(round.name, lambda index, stopped: deliver(index, round.run(index, stopped)), missing)

    def each(
        self, name: str, work: Callable[[int, Callable[[], bool]], None], indices: Sequence[int]
    ) -> None:
        """`work(index, stopped)` for every index. It is to end soon once `stopped()` is true."""
        stop = threading.Event()
        if self.workers == 1 or len(indices) == 1:
            for index in indices:
                work(index, stop.is_set)
            return

        import dask.threaded

        bag = unit_bag(name, lambda index: work(index, stop.is_set), indices)
        with ThreadPoolExecutor(self.workers, "dgm") as pool:
            try:
                dask.threaded.get(bag.dask, list(bag.dask), pool=pool)
            finally:
                stop.set()  # after Ctrl-C or a failure, the other units save their state and end
