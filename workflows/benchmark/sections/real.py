"""Public tables. They have no true graph, so a tool is judged by its graphs of two random halves."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import nan
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

import dgm
from workflows.benchmark import page
from workflows.benchmark.bench import Bench, Run
from workflows.benchmark.catalogue import as_numbers
from workflows.benchmark.fresh import timed
from workflows.benchmark.page import Row
from workflows.benchmark.real_tables import real_table
from workflows.benchmark.scoring import held_out_r2, overlap, selected

GENES = {"glmnet": (), "corpcor": ()}
# Each table's rivals, with their settings.
TABLES: dict[str, dict[str, tuple]] = {
    "all-1000": {"BDgraph": (5000, 0.0002), **GENES},
    "all-12625": {"corpcor": ()},
    "bladder": GENES,
    "pbmc": GENES,
    "mite": {"glmnet, log-ratios": ()},
    "trees": {"glmnet, log-ratios": ()},
    "bfi": {"qgraph": ("polychoric",), "BDgraph": (5000, 0.2)},
    "spi": {"qgraph": ("pearson",), "glmnet": ()},
    "epi": {"glmnet": ()},
    "stocks": {"huge": (), "glmnet": ()},
    "gasoline": GENES,
    "boys": {"glmnet": ()},
    "rotterdam": {"glmnet": ()},
}
OPTIONS = {"all-12625": {"covariates": "lineage"}}
METHODS = {
    "lasso": ("glmnet",),
    "scaled-lasso": ("huge",),
    "glasso": ("glassoFast",),
    "shrinkage": ("corpcor",),
    "pc": ("causal-learn",),
    "search": ("FLOP", 0),
}
TIMED_TABLES = ("bfi", "stocks", "all-1000")
MOST_LEVELS = 7  # of an ordinal column, as in qgraph


def fit(data: str, edges: str, options: dict[str, Any], timing: bool) -> dict[str, float]:
    work = partial(dgm.fit, pd.read_csv(data), workers=1, **options)
    seconds, result = timed(work) if timing else (nan, work())
    result.edges().to_csv(edges, index=False)
    unsettled = int((~result.nodes.settled).sum()) if timing and "settled" in result.nodes else 0
    return {"cpu": seconds, "factors": result.loadings.shape[1], "unsettled": unsettled}


def _ours(bench: Bench, options: dict[str, Any], table: pd.DataFrame, timing: bool = True) -> Run:
    table.to_csv(path := bench.folder / "table.csv", index=False)
    return bench.with_edges(
        lambda edges: bench.call(fit, path, edges, options, timing, limit=2 * bench.limit)
    )


def _theirs(bench: Bench, rival: str, settings: Iterable, table: pd.DataFrame) -> Run:
    """A rival is given the numbers that suit it best: counts to take log-ratios, or else normal scores."""
    numbers = as_numbers(table)
    if "log-ratios" not in rival:
        numbers = numbers.where(
            np.broadcast_to(numbers.nunique() <= MOST_LEVELS, table.shape), _scores(numbers)
        )
    numbers.to_csv(path := bench.folder / "numbers.csv", index=False, float_format="%.6g")
    return bench.rival(rival, path, *settings)


def _scores(numbers: pd.DataFrame) -> pd.DataFrame:
    return ndtri(numbers.rank() / (len(numbers) + 1))


def _judged(whole: Run, measure: Callable[[pd.DataFrame], Run], table: pd.DataFrame, seed: int) -> Row:
    if whole.edges is None:
        return {"CPU s": whole.problem}
    row: Row = {"CPU s": page.seconds(whole), "Edges": f"{len(selected(whole.edges)):,}"}
    if whole["unsettled"] > 0:
        row["CPU s"] = f"{row['CPU s']} ({whole['unsettled']:,} unsettled)"
    first = np.random.default_rng(seed).permutation(len(table)) % 2 == 0
    halves = [measure(table[rows]) for rows in (first, ~first)]
    if problem := halves[0].problem or halves[1].problem:
        return row | {"Halves agree": problem}
    graphs, scores = [selected(half.edges) for half in halves], _scores(as_numbers(table))
    factors = [int(half.figures.get("factors", 0)) for half in halves]

    def r2(counts: list[int]) -> str:
        each = map(partial(held_out_r2, scores), (first, ~first), graphs, counts)
        return f"{np.mean(list(each)):.2f}"

    row |= {"Halves agree": f"{overlap(*graphs):.2f}", "R² from edges": r2([0, 0])}
    return row | {"R² with factors": r2(factors) if any(factors) else ""}


def _tables(bench: Bench, names: Iterable[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((name, pd.read_csv(path)) for name in names if (path := real_table(bench, name)))


def default_method(bench: Bench) -> Iterator[Row]:
    for name, table in _tables(bench, TABLES):
        ours = partial(_ours, bench, OPTIONS.get(name, {}))
        judged = _judged(ours(table), partial(ours, timing=False), table, bench.seed)
        yield {"Table": f"`{name}`", "Tool": "**dgm**"} | judged
        for rival, settings in TABLES[name].items():
            theirs = partial(_theirs, bench, rival, settings)
            yield {"Table": "", "Tool": rival} | _judged(theirs(table), theirs, table, bench.seed)


def every_method(bench: Bench) -> Iterator[Row]:
    tables = dict(_tables(bench, TIMED_TABLES))
    for method, (rival, *settings) in METHODS.items():
        ours, theirs = partial(_ours, bench, {"method": method}), partial(_theirs, bench, rival, settings)
        cells = {f"`{name}`": page.times(ours(table), theirs(table)) for name, table in tables.items()}
        yield {"Method": f"`{method}`", "Rival": rival} | cells
