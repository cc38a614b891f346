"""The options of the search, and those that it shares with the sampler."""

from dataclasses import dataclass

from dgm.options import COUNT, POSITIVE, choice, option


@dataclass(frozen=True)
class ScoreOptions:
    score: str = option(
        "auto",
        choice("auto", "bge", "bdeu", "k2", "bic"),
        "How a DAG is scored. The default is bge if any column is continuous, and bdeu otherwise.",
    )
    graph_prior: str = option(
        "sparse",
        choice("sparse", "uniform"),
        "The prior over DAGs. The default is sparse: each arc divides it by p.",
    )
    prior_rows: float | None = option(
        None, POSITIVE, "The prior's equivalent sample size. By default 1, or more for many-level columns."
    )
    max_parents: int | None = option(None, COUNT, "The most parents that a node may have. The default is 32.")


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
