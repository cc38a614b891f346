"""Hidden factors, unordered categories and groups of rows, with the default method."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workflows.benchmark import cases, hard_cases
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import figure, table, target

TITLE = "Hidden factors, categories and groups"
ORDER = 71
SEEDS = 5

# The least F1, and the graph and size of the same table without factors.
FACTORS = {
    "factors-random": (0.92, cases.ggm_random, 500, 300),
    "factors-band": (0.94, cases.ggm_band, 200, 400),
    "factors-hub": (0.65, cases.ggm_hub, 500, 250),
    "factors-small": (0.95, cases.ggm_random, 100, 250),
    "modules": (0.93, cases.ggm_random, 500, 300),
}


def _timed(data: pd.DataFrame, **options: Any) -> tuple[Any, float]:
    import dgm

    start = time.process_time()
    return dgm.fit(data, workers=1, **options), time.process_time() - start


def _with_factors(name: str, seed: int) -> dict[str, float]:
    (data, truth), (_, design, p, n) = hard_cases.make(name, seed), FACTORS[name]
    result, seconds = _timed(data)
    plain = _timed(hard_cases.named(*hard_cases.standard(design, np.random.default_rng(seed), p, n))[0])[1]
    found = {"factors": result.info.get("factors", 0), "seconds": seconds, "plain": plain}
    return hard_cases.accuracy(result, truth) | found


def _with_categories(name: str, seed: int) -> dict[str, float]:
    data, truth = hard_cases.make(name, seed)
    result, seconds = _timed(data)
    return hard_cases.accuracy(result, truth) | {"seconds": seconds}


def _with_groups(name: str, seed: int) -> dict[str, float]:
    data, truth = hard_cases.make(name, seed)
    result, seconds = _timed(data, groups="group")
    listed, true = result.differences(fdr=0.1), set(map(frozenset, truth))
    found = set(map(frozenset, zip(listed.source, listed.target, strict=True)))
    return {
        "f1": 2 * len(found & true) / max(len(found) + len(true), 1),
        "false_edges": len(found - true),
        "false_share": len(found - true) / max(len(found), 1),
        "seconds": seconds,
        "plain": _timed(data, drop="group")[1],
    }


def means(seed: int) -> dict[str, dict[str, float]]:
    """Each case's means over the seeds, after a fit that warms it up."""
    measures = dict.fromkeys(FACTORS, _with_factors) | {"nominal": _with_categories}
    measures |= dict.fromkeys(("two-groups", "same-groups"), _with_groups)
    return {
        name: pd.DataFrame([measure(name, seed + k) for k in (0, *range(SEEDS))][1:]).mean().to_dict()
        for name, measure in measures.items()
    }


def _case(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    data, truth = hard_cases.make(name, seed)
    return data, pd.DataFrame(truth, columns=["source", "target"])


def run(bench: Bench) -> Iterator[str]:
    if not (found := bench.call(means, bench.seed).value):
        return
    rows, targets = [], []
    for name, mean in found.items():
        row = {"Case": name, "F1": mean["f1"], "False edges": figure(mean["false_edges"])}
        row |= {"False at `--fdr 0.1`": mean["false_share"], "CPU s": figure(mean["seconds"])}
        if name in FACTORS:
            case = bench.custom_case(name, partial(_case, name, bench.seed))
            row |= {"Factors found": figure(mean["factors"]), "huge: F1": bench.peer("huge-mb", case)["f1"]}
            targets.append(target(f"{name}: F1", mean["f1"], at_least=FACTORS[name][0]))
            targets.append(target(f"{name}: false at `--fdr 0.1`", mean["false_share"], at_most=0.15))
            targets.append(target(f"{name}: CPU over no factors", mean["seconds"] / mean["plain"], at_most=5))
        rows.append(row)
    two, same = found["two-groups"], found["same-groups"]
    targets += [
        target("nominal: F1", found["nominal"]["f1"], at_least=0.9),
        target("two-groups: F1", two["f1"], at_least=0.88),
        target("two-groups: false at `--fdr 0.1`", two["false_share"], at_most=0.15),
        target("two-groups: CPU over one fit", two["seconds"] / two["plain"], at_most=3),
        target("same-groups: differences", same["false_edges"], at_most=1),
    ]
    yield (
        f"Means over {SEEDS} seeds, with no option but `--groups`. The cases are in "
        "`workflows/benchmark/hard_cases.py`. For groups, the figures are of the differences at `--fdr 0.1`. "
        "huge's neighbourhood selection, which has no factors, is run on the first seed."
    )
    yield table(rows)
    yield table(targets)
