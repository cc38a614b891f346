"""The search on dense DAGs, beside FLOP, and on a very wide one."""

from collections.abc import Iterator
from functools import partial
from math import nan
from statistics import fmean

from workflows.benchmark import dag_cases
from workflows.benchmark.bench import Bench, Case, Run, read_edges
from workflows.benchmark.cells import figure, megabytes, table, target
from workflows.benchmark.scoring import hamming_distance, score

TITLE = "Search for a dense or very wide DAG"
ORDER = 52

SEEDS = 5


def _summary(cases: list[Case], runs: list[Run]) -> tuple[float, float]:
    """The mean distance and the mean CPU seconds."""
    distances = [
        nan if run.edges is None else hamming_distance(run.edges, case.truth)
        for case, run in zip(cases, runs, strict=True)
    ]
    return fmean(distances), fmean(run.cpu for run in runs)


def run(bench: Bench) -> Iterator[str]:
    rows, targets = [], []
    for name in ("er-50-12", "er-50-16", "sf-100-8"):
        seeds = range(bench.seed, bench.seed + SEEDS)
        cases = [bench.custom_case(f"{name}-{seed}", partial(dag_cases.make, name, seed)) for seed in seeds]
        ours = _summary(cases, [bench.fit(case, "search") for case in cases])
        flop = _summary(cases, [bench.peer("flop", case) for case in cases])
        for tool, (distance, cpu) in {"**dgm**": ours, "FLOP, 20 restarts": flop}.items():
            rows.append({"Case": name, "Tool": tool, "Distance": figure(distance), "CPU s": figure(cpu)})
        targets.append(target(f"{name}: distance, less FLOP's", ours[0] - flop[0], at_most=2))
        targets.append(target(f"{name}: FLOP's CPU over dgm's", flop[1] / ours[1], at_least=2))
    yield (
        f"Means over {SEEDS} seeds, with 1,000 rows and no option set. `er-50-12` is a random DAG on 50 "
        "variables with 12 neighbours each on average, and `sf` is scale-free. The distance counts the pairs "
        "whose adjacency or arrow differs from the true equivalence class. FLOP has BIC's penalty doubled."
    )
    yield table(rows)

    wide, out = bench.wide_dag(), bench.folder / "search-wide"
    whole = bench.dgm("fit", wide.data, "--method", "search", "--workers", 1, "--out", out)
    f1 = nan if whole.problem else score(read_edges(out / "edges.csv"), wide.truth)["f1"]
    yield "The whole `dgm fit` command with one worker, on 1,000 rows with 3 neighbours for each variable:"
    yield table(
        [{"Case": wide.name, "Skeleton F1": f1, "CPU s": figure(whole.cpu), "Peak MB": megabytes(whole)}]
    )
    targets.append(target(f"{wide.name}: CPU seconds", whole.cpu, at_most=300))
    targets.append(target(f"{wide.name}: peak GB", whole.memory / 1e9, at_most=2))
    yield table(targets)
