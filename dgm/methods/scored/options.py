"""The options that the search and the sampler share."""

from dataclasses import dataclass

from dgm.options import COUNT, POSITIVE, choice, option


@dataclass(frozen=True)
class ScoreOptions:
    score: str = option(
        "auto",
        choice("auto", "mixed", "bge", "bdeu", "k2", "bic"),
        "How a DAG is scored. The default is bge for numbers, bdeu for categories, and mixed for both.",
    )
    graph_prior: str = option(
        "sparse",
        choice("sparse", "uniform"),
        "The prior over DAGs. The default is sparse: each arc divides a DAG's prior by the number of "
        "variables.",
    )
    prior_rows: float | None = option(
        None, POSITIVE, "The prior's equivalent sample size. By default 1, or more for many-level columns."
    )
    max_parents: int | None = option(
        None,
        COUNT,
        "The most parents that a node may have. By default a tenth of the rows, but at least 32 and at most "
        "100.",
    )
