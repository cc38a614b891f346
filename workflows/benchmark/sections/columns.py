"""`quasi-bayes` with no options, on ordinal items, counts, and columns that are linear as recorded."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import dgm
from workflows.benchmark import hard_cases
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import compared, table, target

TITLE = "Items, counts and skewed columns"
ORDER = 17

LEAST_F1 = {
    "genotype": 0.9,
    "skewed-cause": 0.9,
    "likert": 0.97,
    "symptoms": 0.9,
    "counts": 0.9,
    "counts-sparse": 0.6,
    "log-normalised": 0.55,
}
MOST_FALSE = {"age": 2, "counts-null": 5}
PEERS = {"likert": "qgraph", "symptoms": "qgraph", "counts": "glmnet-clr", "counts-sparse": "glmnet-clr"}
PEER_NAMES = {"qgraph": "qgraph, polychoric EBICglasso", "glmnet-clr": "glmnet, centred log-ratios"}


def mean_accuracy(name: str, first_seed: int) -> dict[str, float]:
    figures = []
    for seed in range(first_seed, first_seed + (20 if name == "symptoms" else 5)):
        data, truth = hard_cases.make(name, seed)
        result = dgm.fit(data, workers=1, covariates=["age"] if name == "age" else None)
        figures.append(hard_cases.accuracy(result, truth) | {"true_edges": len(truth)})
    return pd.DataFrame(figures).mean().to_dict()


def coverage(model: str, first_seed: int, options: dict) -> float:
    """The share of the true edges found whose 95% interval holds the true weight."""
    covered = []
    for seed in range(first_seed, first_seed + 5):
        simulation = dgm.simulate(model, seed=seed, **options)
        found = dgm.fit(simulation.data, workers=1).edges().drop(columns="weight")
        both = simulation.truth.merge(found, on=["source", "target"])
        covered += both.weight.between(both.lower, both.upper).tolist()
    return float(np.mean(covered))


def _draw(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    data, truth = hard_cases.make(name, seed)
    return data, pd.DataFrame(truth, columns=["source", "target"])


def run(bench: Bench) -> Iterator[str]:
    rows, targets = [], []
    for name, peer in PEERS.items():
        case = bench.custom_case(name, partial(_draw, name, bench.seed))
        peers = {PEER_NAMES[peer]: bench.peer(peer, case)}
        rows += compared(name, bench.fit(case, "quasi-bayes"), peers, f1="F1", precision="Precision")
    for name in LEAST_F1 | MOST_FALSE:
        if not (figures := bench.call(mean_accuracy, name, bench.seed).value):
            continue
        if name in MOST_FALSE:
            targets.append(target(f"{name}: false edges", figures["false_edges"], at_most=MOST_FALSE[name]))
        else:
            targets.append(target(f"{name}: F1", figures["f1"], at_least=LEAST_F1[name]))
        if figures["true_edges"] >= 20:
            targets.append(target(f"{name}: false at `--fdr 0.1`", figures["false_share"], at_most=0.15))
    for model, options in {"ordinal": {"n": 300, "p": 25, "levels": 4}, "counts": {"n": 1000}}.items():
        if covered := bench.call(coverage, model, bench.seed, options).value:
            targets.append(target(f"Simulated {model} data: 95% intervals cover", covered, at_least=0.88))
    yield (
        "`likert` has 30 five-point items and 1,000 rows, and `symptoms` 25 skewed four-point items and 300. "
        "`counts` has 200 columns and 1,000 rows of unequal depth. `counts-sparse` has 300 and 2,000, about "
        "70% zeros; `log-normalised` is the same after scaling each row and taking logarithms. In "
        "`counts-null` and `age` there is no edge. In `genotype` and `skewed-cause` one column, as recorded, "
        "causes the others."
    )
    yield table(rows)
    yield "Means over five seeds, or 20 for `symptoms`."
    yield table(targets)
