"""The options of the search."""

from dataclasses import dataclass

from dgm.methods.scored.options import ScoreOptions
from dgm.options import COUNT, choice, option


@dataclass(frozen=True)
class SearchOptions(ScoreOptions):
    algorithm: str = option(
        "annealing",
        choice("annealing", "hill-climbing"),
        "The default anneals over orders of the variables; hill-climbing changes single arcs greedily.",
    )
    restarts: int | None = option(
        None,
        COUNT,
        "Independent searches, whose best parts are joined. By default 1 to 8, by size.",
        extends=True,
    )
