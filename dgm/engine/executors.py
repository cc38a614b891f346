"""Where units run."""

from collections.abc import Sequence
from typing import Protocol

from dgm.engine.files import Arrays
from dgm.engine.unit import Round


class Executor(Protocol):
    workers: int  # how many units share one machine's memory

    def run(self, round: Round, missing: Sequence[int]) -> list[Arrays]:
        """The results of the units numbered `missing`, in that order."""


class Threads:
    """This process's threads. Kernels release the GIL, so no worker process has to start."""

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def run(self, round: Round, missing: Sequence[int]) -> list[Arrays]:
        import dask.bag

        bag = dask.bag.from_sequence(missing, partition_size=1).map(lambda index: round.run(index))
        scheduler = "threads" if self.workers > 1 else "synchronous"
        return list(bag.compute(scheduler=scheduler, num_workers=self.workers))
