"""Tables drawn from a known graph."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

import dgm
from workflows.benchmark import page
from workflows.benchmark.bench import Bench, Run
from workflows.benchmark.catalogue import as_numbers, at_hand, draw
from workflows.benchmark.fresh import timed
from workflows.benchmark.page import Row
from workflows.benchmark.scoring import coverage, false_share, score

# The method, the case, the rival, and the rival's settings that scored best against the truth.
UNDIRECTED = [
    ("quasi-bayes", "ggm-random-100", "BDgraph", 10_000, 0.002),
    ("quasi-bayes", "ggm-band-200", "BDgraph", 10_000, 0.001),
    ("quasi-bayes", "ggm-hub-500", "BDgraph", 4_000, 0.004),
    ("quasi-bayes", "ggm-random-1000", "BDgraph", 3_000, 0.0002),
    ("quasi-bayes", "ggm-hub-1000", "BDgraph", 3_000, 0.0002),
    ("quasi-bayes", "ising-1000", "glmnet"),
    ("quasi-bayes", "rare-200", "glmnet", "or"),
    ("quasi-bayes", "mixed-200", "glmnet"),
    ("lasso", "ggm-random-1000", "glmnet"),
    ("scaled-lasso", "ggm-random-1000", "huge"),
    ("shrinkage", "ggm-random-1000", "corpcor"),
    ("glasso", "ggm-random-100", "glassoFast"),
    ("glasso", "ggm-random-1000", "glassoFast"),
]
CALIBRATED = ("ggm-random-100", "ggm-band-200", "ggm-hub-500", "ggm-random-1000", "ggm-hub-1000", "ising-100")
# The case, what is the matter with it, and the rival.
HABITS = [
    ("factors-random", "20 hidden factors", "glmnet"),
    ("factors-hub", "10 factors over hubs", "glmnet"),
    ("row-scales", "Some rows are noisier", "corpcor"),
    ("drift", "Each row follows the last", "huge"),
    ("subjects", "Eight visits a person", "glmnet"),
    ("total", "A column sums the others", "glmnet"),
    ("likert", "Five-point items", "qgraph"),
    ("symptoms", "Skewed four-point items", "qgraph"),
    ("counts", "Counts of unequal depth", "glmnet, log-ratios"),
    ("counts-sparse", "Counts, 70% zeros", "glmnet, log-ratios"),
    ("nominal", "Unordered labels", "glmnet"),
    ("band-items", "`ggm-band-200` as items", "glmnet"),
    ("band-missing", "`ggm-band-200`, 30% missing", "glmnet"),
]
# dgm's options, the case, how many data sets, the rival and its settings.
DIRECTED = [
    ({"method": "search"}, "er-50-12", 5, "FLOP", 20),
    ({"method": "search"}, "er-50-16", 5, "FLOP", 20),
    ({"method": "search"}, "sf-100-8", 5, "FLOP", 20),
    ({"method": "search"}, "dag-1000", 1, "FLOP", 0),
    ({"method": "search"}, "alarm-2000", 3, "bnlearn tabu"),
    ({"method": "search"}, "andes-5000", 1, "bnlearn mmhc"),
    ({"method": "search"}, "pigs-5000", 1, "bnlearn mmhc"),
    ({"method": "pc"}, "dag-100", 1, "causal-learn"),
    ({"method": "pc"}, "alarm-20000", 1, "bnlearn PC"),
    ({"method": "search", "lags": 2}, "var-50", 1, "PCMCI+"),
]
FALSE_SHARE = "False at `--fdr 0.1`"


def _means(figures: list[dict[str, float]]) -> dict[str, float]:
    return pd.DataFrame(figures).mean().to_dict()


def fits(case: str, seeds: list[int], networks: str, options: dict[str, Any]) -> dict[str, float]:
    figures = []
    for seed in seeds:
        table, truth = draw(case, seed, networks)
        seconds, result = timed(lambda t=table: dgm.fit(t, workers=1, **options), 1 / len(seeds))
        edges, own = result.edges().assign(selected=True), {"cpu": seconds}
        if result.estimate.has_probabilities:
            own["false_share"] = false_share(result.edges(fdr=0.1), truth)
            if "weight" in truth:
                own["coverage"] = coverage(edges, truth)
            others = result.edges(threshold=0.01).assign(selected=False)
            edges = pd.concat([edges, others]).drop_duplicates(["source", "target"])
        figures.append(own | score(edges, truth))
    return _means(figures)


def _ours(bench: Bench, case: str, count: int, options: dict[str, Any]) -> Run:
    return bench.call(fits, case, list(range(bench.seed, bench.seed + count)), bench.networks, options)


def _theirs(bench: Bench, case: str, count: int, rival: str, settings: Iterable = ()) -> Run:
    figures = []
    for seed in range(bench.seed, bench.seed + count):
        table, truth = draw(case, seed, bench.networks)
        numbers = as_numbers(table.drop(columns=["id", "date"], errors="ignore"))
        numbers.to_csv(path := bench.folder / "case.csv", index=False, float_format="%.7g")
        run = bench.rival(rival, path, *settings)
        if run.edges is None:
            return run
        figures.append(run.figures | score(run.edges, truth))
    return Run(_means(figures))


def undirected(bench: Bench) -> Iterator[Row]:
    for method, case, rival, *settings in UNDIRECTED:
        runs = _ours(bench, case, 1, {"method": method}), _theirs(bench, case, 1, rival, settings)
        ranking = page.scores(*runs, "average_precision") if "average_precision" in runs[1].figures else ""
        row = {"Method": f"`{method}`", "Case": f"`{case}`", "Rival": rival}
        yield row | {"F1": page.scores(*runs, "f1"), "AP": ranking} | page.timing(*runs)


def calibration(bench: Bench) -> Iterator[Row]:
    for case in CALIBRATED:
        run = _ours(bench, case, 5, {})
        yield {"Case": f"`{case}`", FALSE_SHARE: run["false_share"], "95% intervals cover": run["coverage"]}


def habits(bench: Bench) -> Iterator[Row]:
    for case, habit, rival in HABITS:
        ours, theirs = _ours(bench, case, 3, {}), _theirs(bench, case, 3, rival)
        row = {"Case": f"`{case}`", "Habit": habit, "Rival": rival, "F1": page.scores(ours, theirs, "f1")}
        yield row | {"CPU s": page.times(ours, theirs), FALSE_SHARE: ours["false_share"]}


def directed(bench: Bench) -> Iterator[Row]:
    for options, case, count, rival, *settings in DIRECTED:
        if not at_hand(case, bench.networks):
            continue
        runs = _ours(bench, case, count, options), _theirs(bench, case, count, rival, settings)
        ours, theirs = (run["distance"] for run in runs)
        # Time orients more arrows than the equivalence class has.
        distance = (
            "" if "lags" in options else page.pair(page.figure(ours), page.figure(theirs), theirs < ours)
        )
        row = {"Method": f"`{options['method']}`", "Case": f"`{case}`", "Data sets": count, "Rival": rival}
        yield row | {"F1": page.scores(*runs, "f1"), "Distance": distance} | page.timing(*runs)
