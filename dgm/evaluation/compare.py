"""How close an estimated graph is to the true one."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import norm

from dgm.errors import InputError, listing
from dgm.evaluation.simulate import variable_names
from dgm.evaluation.truth import read_edges, read_truth
from dgm.graphs.graph import Graph
from dgm.graphs.order import CycleError
from dgm.results.result import Result, load

Pair = tuple[str, str]


def _arcs(edges: pd.DataFrame) -> list[Pair]:
    return list(zip(edges.source, edges.target, strict=True))


def _pairs(edges: pd.DataFrame) -> list[Pair]:
    return [(a, b) if a < b else (b, a) for a, b in _arcs(edges)]


def _agreement(found: set[Any], true: set[Any], prefix: str = "") -> dict[str, float]:
    """With nothing found the precision is 1, and with nothing to find so is the recall."""
    hits = len(found & true)
    return {
        f"{prefix}precision": hits / len(found) if found else 1.0,
        f"{prefix}recall": hits / len(true) if true else 1.0,
        f"{prefix}f1": 2 * hits / (len(found) + len(true)) if found or true else 1.0,
    }


def _average_precision(edges: pd.DataFrame, true: set[Pair]) -> float:
    """The precision at each true edge's probability, averaged. Ties enter together; absent edges score 0."""
    ranked = edges.assign(pair=_pairs(edges))
    # The two arcs of a pair exclude each other, so their probabilities add up.
    by_pair = ranked.groupby("pair").probability
    probability = by_pair.sum() if "directed" in edges and edges.directed.all() else by_pair.max()
    is_true = pd.Series([pair in true for pair in probability.index], dtype=int)
    ties = is_true.groupby(-probability.to_numpy())
    hits = ties.sum()
    return float((hits * hits.cumsum() / ties.size().cumsum()).sum() / len(true))


def _signed(edges: pd.DataFrame) -> set[tuple[Pair, float]]:
    return set(zip(_pairs(edges), np.sign(edges.weight), strict=True))


def _equivalence_class(edges: pd.DataFrame) -> Graph:
    """A DAG stands for its class; a partially directed graph is taken to be one already."""
    graph = Graph.from_edges(edges)
    return graph.equivalence_class() if graph.is_dag else graph


def _arrows(found: pd.DataFrame, true: pd.DataFrame) -> dict[str, float]:
    scores = _agreement(set(_arcs(found[found.directed])), set(_arcs(true[true.directed])), "arrow_")
    with suppress(CycleError):  # arcs with a cycle have no class
        scores["shd"] = _equivalence_class(found).hamming_distance(_equivalence_class(true))
    return scores


def _relative_error(result: Result, precision: sparse.csr_array) -> dict[str, float]:
    order = pd.Index(variable_names(precision.shape[0])).get_indexer(result.names)
    if result.estimate.precision is None or len(order) != precision.shape[0] or (order < 0).any():
        return {}
    gap = sparse.csr_array(result.precision()) - precision[order][:, order]
    return {"e": float(norm(gap) / norm(precision))}


def compare(estimate: Any, truth: Any) -> dict[str, float]:
    """Score a graph against the true one, or against another run.

    Parameters
    ----------
    estimate : Result, DataFrame or path
        A result, a run's folder, or a table of edges or its file.
    truth : Simulation, Result, Network, DataFrame or path
        Likewise, or a simulation or a network, or its folder or file.
        Another result or run stands for its selected edges.

    Returns
    -------
    dict
        Every score that the two graphs allow, such as `precision`, `recall` and `f1`.

    Examples
    --------
    >>> simulation = dgm.simulate(n=2000, p=6, graph="band", degree=2)
    >>> dgm.compare(dgm.fit(simulation.data, "lasso"), simulation)["recall"]
    1.0
    """
    known = read_truth(truth)
    true = known.edges
    if isinstance(estimate, str | os.PathLike) and Path(estimate).is_dir():
        estimate = load(estimate)
    if isinstance(estimate, Result):
        names, kept = estimate.names, estimate.estimate.edges
        if strangers := sorted({*true.source, *true.target} - set(names)):
            raise InputError(f"The true graph has variables that the run has not: {listing(strangers)}.")
        candidates = read_edges(kept.assign(source=names[kept.source], target=names[kept.target]))
    else:
        candidates = read_edges(estimate)
    found = candidates[candidates.selected] if "selected" in candidates else candidates

    found_pairs, true_pairs = set(_pairs(found)), set(_pairs(true))
    scores: dict[str, float] = {"edges": len(found_pairs), "true_edges": len(true_pairs)}
    scores |= _agreement(found_pairs, true_pairs)
    if "probability" in candidates and true_pairs:
        scores["average_precision"] = _average_precision(candidates, true_pairs)
    # A truth that does not say is a DAG if the estimate has arrows.
    found = found if "directed" in found else found.assign(directed=False)
    true = true if "directed" in true else true.assign(directed=found.directed.any())
    if true.directed.any():
        scores |= _arrows(found, true)
    elif all("weight" in edges and edges.weight.notna().all() for edges in (found, true)):
        signed = _agreement(_signed(found), _signed(true))
        scores |= {"sen": signed["recall"], "prec": signed["precision"]}
    if isinstance(estimate, Result) and known.precision is not None:
        scores |= _relative_error(estimate, known.precision)
    return scores
