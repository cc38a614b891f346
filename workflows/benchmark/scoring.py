"""How good an edge list is: against a known graph, or on rows that it has not seen."""

from collections import defaultdict

import numpy as np
import pandas as pd

PREDICTED = 1000  # columns, at most
RIDGES = np.logspace(-4, 1, 11)  # per row


def _arcs(edges: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(edges.source, edges.target, strict=True))


def _pairs(edges: pd.DataFrame) -> set[frozenset[str]]:
    return set(map(frozenset, _arcs(edges)))


def selected(edges: pd.DataFrame) -> pd.DataFrame:
    return edges[edges.selected.astype(bool)] if "selected" in edges else edges


def overlap(one: pd.DataFrame, other: pd.DataFrame) -> float:
    """The pairs in common over the lists' mean length, which is F1 if one of them is the truth."""
    first, second = _pairs(one), _pairs(other)
    return 2 * len(first & second) / max(len(first) + len(second), 1)


def false_share(edges: pd.DataFrame, truth: pd.DataFrame) -> float:
    return len(_pairs(edges) - _pairs(truth)) / max(len(edges), 1)


def average_precision(edges: pd.DataFrame, true: set[frozenset[str]]) -> float:
    """A pair's two arcs add up. Tied pairs enter together, so the order of rows does not matter."""
    pairs: dict[frozenset[str], float] = defaultdict(float)
    for arc, probability in zip(_arcs(edges), edges.probability, strict=True):
        pairs[frozenset(arc)] += probability
    hits = pd.Series([pair in true for pair in pairs], index=list(pairs.values()))
    ties = hits.groupby(level=0).agg(["sum", "size"])[::-1]
    return float((ties["sum"] * ties["sum"].cumsum() / ties["size"].cumsum()).sum() / max(len(true), 1))


def coverage(edges: pd.DataFrame, truth: pd.DataFrame) -> float:
    """The share of the true edges found whose interval holds the true weight."""
    both = truth[["source", "target", "weight"]].merge(edges[["source", "target", "lower", "upper"]])
    return float(both.weight.between(both.lower, both.upper).mean())


def adjusted_rand_index(found: pd.Series, truth: np.ndarray) -> float:
    """The agreement of two partitions: 1 if they are the same, and 0 by chance (Hubert and Arabie, 1985)."""
    counts = pd.crosstab(found, truth).to_numpy()
    both, rows, columns, pairs = (
        np.sum(each * (each - 1) / 2)
        for each in (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    )
    chance = rows * columns / pairs
    return float((both - chance) / ((rows + columns) / 2 - chance))


def score(edges: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """`edges` has source and target, and perhaps probability, selected and directed.

    Rows that are not selected count only towards average precision.
    """
    chosen = selected(edges)
    scores = {"f1": overlap(chosen, truth)}
    if "probability" in edges and len(edges) and edges.probability.notna().all():
        scores["average_precision"] = average_precision(edges, _pairs(truth))
    if "directed" in edges and edges.directed.any():
        scores["distance"] = hamming_distance(chosen, truth)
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
    return len((_pairs(edges) ^ _pairs(truth)) | set(map(frozenset, arrows)))


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The coefficients, at the penalty that generalised cross-validation chooses."""
    u, d, vt = np.linalg.svd(x, full_matrices=False)
    along, gains = u.T @ y, d / (d**2 + len(y) * RIDGES[:, None])
    kept = gains * d
    misfit = y @ y - (kept * (2 - kept)) @ along**2
    freedom = np.maximum(len(y) - 1 - kept.sum(axis=1), 1e-9)
    return (gains[np.argmin(misfit / freedom**2)] * along) @ vt


def held_out_r2(table: pd.DataFrame, fitted: np.ndarray, edges: pd.DataFrame, factors: int = 0) -> float:
    """The share of variance, outside the `fitted` rows, that regressions on each column's neighbours explain.

    The regressions also get `factors` principal components, made without the column that they predict.
    """
    x = table.to_numpy(float) - table[fitted].mean().to_numpy()
    neighbours = defaultdict(list)
    for a, b in zip(*map(table.columns.get_indexer, (edges.source, edges.target)), strict=True):
        neighbours[a].append(b)
        neighbours[b].append(a)
    _, sizes, axes = np.linalg.svd(x[fitted], full_matrices=False)
    weights = axes[:factors].T / sizes[:factors] * np.sqrt(fitted.sum())
    components, columns, error = x @ weights, range(0, x.shape[1], -(-x.shape[1] // PREDICTED)), 0.0
    for j in columns:
        design = np.column_stack([x[:, neighbours[j]], components - np.outer(x[:, j], weights[j])])
        error += np.sum((x[~fitted, j] - design[~fitted] @ _ridge(design[fitted], x[fitted, j])) ** 2)
    return float(1 - error / np.sum(x[~fitted][:, columns] ** 2))
