"""How a run is laid out. It follows from the table alone, so a longer run begins as a shorter one did."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dgm.data.table import Table
from dgm.methods.scored.mcmc.parent_sets import MOST_NODES
from dgm.methods.scored.mcmc.sampler import MOVES
from dgm.methods.scored.search.method import affordable_searches
from dgm.scores.statistics import level_counts

PILOTS = (
    4  # chains whose warm-up chooses the candidate parents, and searches that every chain may borrow from
)
STRETCH_MOVES, MOST_MOVES = 300_000, 20_000_000  # per chain


@dataclass(frozen=True)
class Plan:
    independent: bool  # whether there are independence proposals
    betas: np.ndarray
    searches: int  # joined into the start of each chain
    stretch: int  # iterations between checkpoints, and in the first stage
    ample: int  # iterations, after which only chains that disagree go on
    longest: int  # iterations, unless the user gives a number
    widest: int  # the most candidate parents of a node
    draws: int  # the most DAGs that a chain keeps whole

    @classmethod
    def of(cls, table: Table) -> "Plan":
        n, p = table.n, table.p
        independent = p <= MOST_NODES
        # Rungs must lie closer as p grows, so each flattens less and at last none is worth its cost.
        rungs = 1 if independent or p > 250 else 3 if p > 60 else 6
        moves = MOVES * p * rungs  # in an iteration
        stretch = min(max(STRETCH_MOVES // moves, 250), 20_000)
        # A table of 2,000 cells is worth under a second of further precision.
        ample = STRETCH_MOVES * (n * p / 2000) ** 1.5 // moves
        # Counting a family takes time in proportion to the rows; a regression does not.
        affordable = int(np.log2(1 + 2e8 / (p * max(n, 2000)))) if level_counts(table).any() else p
        return cls(
            independent=independent,
            betas=np.exp(-0.8 / np.sqrt(p) * np.arange(rungs)),
            searches=1 if independent else affordable_searches(table, 500),
            stretch=stretch,
            ample=int(ample),
            longest=max(MOST_MOVES // moves // stretch, 1) * stretch,
            widest=min(p - 1, affordable),
            draws=min(max(100_000 // p, 8), 64),
        )

    def stages(self, iterations: int | None) -> Iterator[int]:
        """The iteration at which each stage ends. Each doubles the run, and then the chains are compared."""
        end, last = self.stretch, iterations or self.longest
        while end < last:
            yield end
            end *= 2
        yield last

    def thinning(self, iterations: int) -> int:
        """The iterations between the DAGs kept whole. A power of two, so a longer run keeps a subset."""
        return 1 << ((iterations - 1) // self.draws).bit_length()

    def candidates(self, stage: int) -> int:
        """More candidate parents cost more, so they wait until a run proves long."""
        return min(self.widest, 13 if stage < 2 else 16)

    def parent_set_bytes(self, p: int) -> float:
        width = min(self.widest, 16)
        return 8 * (p * (width + 1) * 2**width + 2**p) if self.independent else 0
