"""The accuracy of an edge list against a known graph."""

from collections import defaultdict

import pandas as pd


def _arcs(edges: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(edges.source, edges.target, strict=True))


def _overlap(found: set, true: set, prefix: str = "") -> dict[str, float]:
    hits = len(found & true)
    return {
        f"{prefix}precision": hits / max(len(found), 1),
        f"{prefix}recall": hits / max(len(true), 1),
        f"{prefix}f1": 2 * hits / max(len(found) + len(true), 1),
    }


def average_precision(edges: pd.DataFrame, true: set[frozenset[str]]) -> float:
    """A pair's two arcs add up. Tied pairs enter together, so the order of rows does not matter."""
    pairs: dict[frozenset[str], float] = defaultdict(float)
    for arc, probability in zip(_arcs(edges), edges.probability, strict=True):
        pairs[frozenset(arc)] += probability
    hits = pd.Series([pair in true for pair in pairs], index=list(pairs.values()))
    ties = hits.groupby(level=0).agg(["sum", "size"])[::-1]
    return float((ties["sum"] * ties["sum"].cumsum() / ties["size"].cumsum()).sum() / max(len(true), 1))


def score(edges: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """`edges` has source and target, and perhaps probability, selected and directed.

    Rows that are not selected count only towards average precision. Arrows are compared with the true arcs.
    """
    true = set(map(frozenset, _arcs(truth)))
    chosen = edges[edges.selected.astype(bool)] if "selected" in edges else edges
    found = set(map(frozenset, _arcs(chosen)))
    scores = {"edges": len(found), **_overlap(found, true)}
    if "probability" in edges and len(edges) and edges.probability.notna().all():
        scores["average_precision"] = average_precision(edges, true)
    if "directed" in edges:
        scores |= _overlap(set(_arcs(chosen[chosen.directed.astype(bool)])), set(_arcs(truth)), "arrow_")
    return scores


def _compelled(arcs: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """The arcs that every equivalent DAG shares: the v-structures, closed under Meek's first three rules."""
    parents, near = defaultdict(set), defaultdict(set)
    for a, b in arcs:
        parents[b].add(a)
        near[a].add(b)
        near[b].add(a)
    known = {(a, b) for a, b in arcs if parents[b] - near[a] - {a}}

    def follows(a: str, b: str) -> bool:
        into_b = {c for c in parents[b] if (c, b) in known}
        beside = {c for c in into_b & near[a] if not {(a, c), (c, a)} & known}
        return (
            any((c, a) in known and c not in near[b] for c in parents[a])
            or any((a, c) in known for c in into_b)
            or any(beside - near[c] - {c} for c in beside)
        )

    while new := {arc for arc in arcs - known if follows(*arc)}:
        known |= new
    return known


def hamming_distance(edges: pd.DataFrame, truth: pd.DataFrame) -> int:
    """The pairs whose adjacency or arrow differs from the true DAG's equivalence class."""
    arrows = set(_arcs(edges[edges.directed.astype(bool)])) ^ _compelled(set(_arcs(truth)))
    pairs = set(map(frozenset, _arcs(edges))) ^ set(map(frozenset, _arcs(truth)))
    return len(pairs | set(map(frozenset, arrows)))
