"""What both learners work on: a score, a graph prior and the prior knowledge, as one scorer."""

from dataclasses import dataclass, replace

import numpy as np

from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.errors import InputError, listing
from dgm.methods.scored.dag import Dag
from dgm.methods.scored.options import ScoreOptions
from dgm.model.knowledge import Knowledge
from dgm.scores.categorical import PACKED_CELLS
from dgm.scores.prior import ArcPrior, log_arc_weight
from dgm.scores.scorer import FamilyScorer, cache_entries, new_scorer
from dgm.scores.statistics import Score, statistics_bytes


def default_max_parents(n: int) -> int:
    """A parent for every ten rows, from 32 to 100."""
    return min(max(n // 10, 32), 100)


def most_cells(n: int) -> int:
    """The largest table of a family. The rows could not fill a larger one."""
    return max(2**14, min(4 * n, 2**24))


@dataclass(frozen=True)
class Problem:
    score: Score
    graph_prior: str
    max_parents: int
    knowledge: Knowledge
    start: np.ndarray  # the required arcs that can point only one way

    @classmethod
    def of(cls, job: Job, options: ScoreOptions, unit_bytes: float) -> "Problem":
        """Check the options, the knowledge and the memory. A unit takes `unit_bytes` besides its scorer."""
        table, knowledge = job.table, job.knowledge
        scorer_bytes = 16 * (cache_entries(table.p) + most_cells(table.n)) + table.n * PACKED_CELLS / 8
        job.require_memory(
            f"Scoring DAGs on {table.p:,} variables",
            statistics_bytes(table),
            scorer_bytes + unit_bytes,
            "Use fewer columns or workers, or --method pc.",
        )
        start = knowledge.required_arcs
        needed = np.bincount(start[:, 1], minlength=table.p)
        max_parents = options.max_parents or max(default_max_parents(table.n), int(needed.max()))
        if needed.max() > max_parents:
            crowded = listing(table.names[needed > max_parents])
            raise InputError(f"The knowledge requires more than --max-parents {max_parents} for {crowded}.")
        score = Score.of(table, options.score, options.prior_rows)
        return cls(score, options.graph_prior, max(1, min(max_parents, table.p - 1)), knowledge, start)

    def scorer(self, table: Table) -> FamilyScorer:
        return new_scorer(
            table.cached(self.score), self._arc_prior(table), self.max_parents, most_cells(table.n)
        )

    def _arc_prior(self, table: Table) -> ArcPrior:
        knowledge, constant, p = self.knowledge, table.cached(self.score).constant, table.p
        tiers = np.full(p, -1) if knowledge.tiers is None else knowledge.tiers.astype(np.int64)
        last = tiers.max() + 1
        sources, targets = (
            ~constant if allowed is None else ~constant & allowed
            for allowed in (knowledge.regulators, knowledge.targets)
        )
        prior = replace(
            ArcPrior.flat(p, log_arc_weight(self.graph_prior, p)),
            source_tiers=np.where(sources, tiers, last + 1),
            target_tiers=np.where(targets, np.where(tiers < 0, last, tiers), -2),
        )
        barred = np.concatenate([knowledge.forbidden, knowledge.required_arcs[:, ::-1]])
        weighted = np.stack([knowledge.weighted, knowledge.weighted[:, ::-1]])
        directions = knowledge.allows(weighted[..., 0], weighted[..., 1]).sum(axis=0)
        odds = knowledge.probabilities / (1 - knowledge.probabilities) / np.maximum(directions, 1)
        # More than any data could set against an arc, so no move that loses a required one is taken.
        required = np.full(len(knowledge.required), 100.0 * table.n + 10_000)
        return prior.listing(
            np.concatenate([knowledge.required, barred, *weighted]),
            np.concatenate([required, np.full(len(barred), -np.inf), np.log(odds), np.log(odds)]),
        )

    def first_dag(self, table: Table, scorer: FamilyScorer) -> Dag:
        dag = Dag.of(scorer, self.start)
        if (unfit := np.isinf(dag.scores)).any():
            raise InputError(
                f"There are too few rows to score {listing(table.names[unfit])} with the parents that are "
                "required. Require fewer, merge categories, or use the default score."
            )
        return dag

    def require_edges(self, table: Table, arcs: np.ndarray) -> None:
        """Refuse a DAG in which the limits on a family left no room for a required edge."""
        wanted = self.knowledge.always_adjacent.tolist()
        found = {tuple(pair) for pair in np.sort(arcs, axis=1).tolist()} if wanted else set()
        if missing := [" - ".join(table.names[pair]) for pair in wanted if tuple(pair) not in found]:
            raise InputError(
                f"No room was found for the required edges {listing(missing)}. "
                "Raise --max-parents, merge categories or require fewer edges."
            )
