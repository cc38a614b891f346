"""Scores of a DAG given by name, on any data that `dgm.fit` reads. Higher is better."""

import math
from typing import Any

import click
import numpy as np
import pandas as pd

from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.data.table import Table
from dgm.errors import InputError, listing
from dgm.graphs.graph import Graph
from dgm.model.additive import MOST_PARAMETERS
from dgm.options import POSITIVE, choice, convert, parse, specs
from dgm.scores.prior import ArcPrior, log_arc_weight
from dgm.scores.scorer import evaluate, new_scorer
from dgm.scores.statistics import KINDS, Score

MOST_CELLS = 2**26
_SETTINGS = {
    "prior_rows": POSITIVE,
    "prior_df": click.FloatRange(1, 1e12, min_open=True),
    "standardise": click.BOOL,
    "centre": click.BOOL,
    "unbiased": click.BOOL,
}


def node_scores(data: Any, graph: Any, score: str = "auto", **options: Any) -> pd.Series:
    """Score a DAG on data, giving each variable's score given its parents. Higher is better.

    Parameters
    ----------
    data : DataFrame, array or path
        Anything that `dgm.fit` reads, with no missing value.
    graph : list of pairs, Graph, Network, DiGraph or DataFrame
        A DAG: (source, target) names, or a table like `result.edges()`.
    score : {"auto", "mixed", "bge", "bdeu", "k2", "bic", "loglik"}
        "auto" is the score that the method search would use.
    **options
        The score's settings `prior_rows`, `prior_df`, `standardise`, `centre` and `unbiased`, and the
        options of `dgm.fit` for reading the data.

    Examples
    --------
    >>> data = dgm.simulate(n=2000, p=3, graph="band", degree=2).data  # v0 - v1 - v2
    >>> dgm.scores.node_scores(data, [("v0", "v1")]).index.tolist()
    ['v0', 'v1', 'v2']
    """
    return _scores(*_open(data, score, options), _as_dag(graph))


def graph_score(
    data: Any, graph: Any, score: str = "auto", *, graph_prior: str = "uniform", **options: Any
) -> float:
    """The score of a whole DAG. Higher is better.

    It is the sum of `node_scores`, which describes the arguments. With `graph_prior="sparse"` it adds the log
    of the DAG's prior, relative to that of the empty graph.
    """
    graph_prior = convert("graph_prior", choice("uniform", "sparse"), graph_prior)
    dag = _as_dag(graph)
    scores = node_scores(data, dag, score, **options)
    return float(scores.sum() + len(dag.arcs) * log_arc_weight(graph_prior, len(scores)))


def log_bayes_factor(data: Any, first: Any, second: Any, score: str = "auto", **options: Any) -> float:
    """How much better the DAG `first` explains the data than `second`, as a log Bayes factor.

    It is log P(data | first) - log P(data | second), or with "bic" Schwarz's approximation to that. The other
    arguments are those of `node_scores`.

    Examples
    --------
    >>> data = dgm.simulate(n=2000, p=3, graph="band", degree=2).data  # v0 - v1 - v2
    >>> dgm.scores.log_bayes_factor(data, [("v0", "v1")], []) > 10
    True
    """
    table, settings = _open(data, score, options)
    if settings.name == "loglik":
        raise InputError("A ratio of maximised likelihoods is no Bayes factor. Use bge, bdeu, k2 or bic.")
    return float((_scores(table, settings, _as_dag(first)) - _scores(table, settings, _as_dag(second))).sum())


def _open(data: Any, score: str, options: dict[str, Any]) -> tuple[Table, Score]:
    score, known = convert("score", choice("auto", *KINDS), score), [*_SETTINGS, *specs(ReadOptions)]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"A score does not take {listing(unknown)}. It takes {listing(known, 30)}.")
    settings = {
        name: convert(name, kind, options[name]) for name, kind in _SETTINGS.items() if name in options
    }
    table = open_table(data, parse(ReadOptions, options))
    incomplete = np.any([np.isnan(block).any(axis=0) for _, block in table.batches()], axis=0)
    if incomplete.any():
        raise InputError(
            f"A score needs complete rows, and {listing(table.names[incomplete])} have missing values. "
            "Drop or fill them."
        )
    if table.covariance_of and not settings.get("centre", True):
        raise InputError("A covariance matrix has no means, which centre=False needs. Give the rows.")
    return table, Score.of(table, score, **settings)


def _as_dag(graph: Any) -> Graph:
    if isinstance(graph, pd.DataFrame):
        graph = Graph.from_edges(graph)
    elif hasattr(graph, "out_edges"):
        rows = list(graph.edges.data("directed", default=True))
        graph = Graph.from_edges(pd.DataFrame(rows, columns=["source", "target", "directed"]))
    elif not isinstance(graph, Graph):
        graph = Graph(getattr(graph, "arcs", graph))
    return graph if graph.is_dag else graph.extension()


def _scores(table: Table, score: Score, dag: Graph) -> pd.Series:
    numbers = {name: number for number, name in enumerate(table.names)}
    if unknown := [node for node in dag.nodes if str(node) not in numbers]:
        raise InputError(
            f"The data has no column {listing(unknown)}. Its columns are {listing(table.names)}."
        )
    families: list[list[int]] = [[] for _ in range(table.p)]
    for source, target in dag.arcs:
        families[numbers[str(target)]].append(numbers[str(source)])
    statistics = table.cached(score)
    levels = statistics.categories.levels
    if (flat := statistics.constant & (levels == 0)).any():
        raise InputError(
            f"{listing(table.names[flat])} never vary, so they have no density to score. Drop them."
        )
    cells = max(
        _cells(table.names[node], levels[node], levels[parents].tolist())
        for node, parents in enumerate(families)
    )
    scorer = new_scorer(statistics, ArcPrior.flat(table.p), max(map(len, families)), cells)
    scores = [
        evaluate(scorer, node, np.array(each, np.int64), len(each)) for node, each in enumerate(families)
    ]
    if (unfit := np.isinf(scores)).any():
        raise InputError(
            f"Too few rows: the regression of {listing(table.names[unfit])} on its parents fits perfectly, "
            f"at least within one category, or has more than {MOST_PARAMETERS} parameters. Use the default "
            "score, or fewer parents."
        )
    return pd.Series(scores + statistics.offsets, table.names, name=score.name)


def _cells(name: str, states: int, levels: list[int]) -> int:
    """The room that a family's statistics take, given the numbers of levels of the node and its parents."""
    slopes = levels.count(0)
    if states and slopes:
        return 1  # a regression
    cells = math.prod(filter(None, levels)) * (states or (slopes + 2) * (slopes + 3) // 2)
    if cells > MOST_CELLS:
        raise InputError(
            f"The table of {name!r} has {cells:,} cells; the limit is {MOST_CELLS:,}. Give it fewer parents."
        )
    return cells
