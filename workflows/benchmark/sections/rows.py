"""Dependent rows and derived columns, with no options."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from workflows.benchmark import hard_cases
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import figure, table, target

TITLE = "Rows and derived columns"
ORDER = 72
SEEDS = 5

LEAST_F1 = {"row-scales": 0.88, "drift": 0.95, "subjects": 0.93, "total": 0.9, "other-units": 0.9}
MOST_FALSE = {"repeated-rows": 5, "proportions": 3}
OTHER_FORMS = (
    "heavy-rows",
    "drift-irregular",
    "drift-undated",
    "drift-missing",
    "subjects-uneven",
    "subjects-in-time",
    "subjects-missing",
    "before-and-after",
    "total-missing",
    "linked-proportions",
)


def accuracy(seed: int) -> dict[str, dict[str, float]]:
    """Each case's means over the seeds."""
    import dgm

    means = {}
    for name in (*LEAST_F1, *MOST_FALSE, *OTHER_FORMS):
        drawn = [hard_cases.make(name, seed + k) for k in range(SEEDS)]
        figures = [hard_cases.accuracy(dgm.fit(data, workers=1), truth) for data, truth in drawn]
        means[name] = pd.DataFrame(figures).mean().to_dict() | {"true": len(drawn[0][1])}
    return means


def _numbers(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What a peer can read: no identifier and no date."""
    data, truth = hard_cases.make(name, seed)
    return data.select_dtypes("number"), pd.DataFrame(truth, columns=["source", "target"])


def run(bench: Bench) -> Iterator[str]:
    rows, targets = [], []
    for name, mean in (bench.call(accuracy, bench.seed).value or {}).items():
        row = {"Case": name, "True edges": mean["true"], "F1": mean["f1"] if mean["true"] else float("nan")}
        row |= {"False edges": figure(mean["false_edges"]), "False at `--fdr 0.1`": mean["false_share"]}
        if name not in OTHER_FORMS:
            peer = bench.peer("huge-mb", bench.custom_case(name, partial(_numbers, name, bench.seed)))
            row |= {
                "huge: F1": peer["f1"],
                "huge: false edges": figure(peer["edges"] * (1 - peer["precision"])),
            }
        rows.append(row)
        if name in LEAST_F1:
            targets.append(target(f"{name}: F1", mean["f1"], at_least=LEAST_F1[name]))
        if name in MOST_FALSE:
            targets.append(target(f"{name}: false edges", mean["false_edges"], at_most=MOST_FALSE[name]))
        if mean["true"] >= 20 and name not in OTHER_FORMS:
            targets.append(target(f"{name}: false at `--fdr 0.1`", mean["false_share"], at_most=0.15))
    yield (
        f"The default method with no options, as means over {SEEDS} seeds. The cases are in "
        "`workflows/benchmark/hard_cases.py`. huge's neighbourhood selection, which models none of this, is "
        "run on the first seed."
    )
    yield table(rows)
    yield table(targets)
