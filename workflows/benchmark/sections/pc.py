"""The PC algorithm beside bnlearn's and causal-learn's, and on problems too large for them."""

from collections.abc import Iterator
from functools import partial
from math import isnan, nan

import numpy as np

from workflows.benchmark import dag_cases
from workflows.benchmark.bench import Bench, Run, read_edges
from workflows.benchmark.cells import compared, figure, megabytes, speedup, table, target
from workflows.benchmark.scoring import score

TITLE = "The PC algorithm"
ORDER = 40

MEASURES = {"f1": "Skeleton F1", "arrow_precision": "Arrow precision", "arrow_recall": "Arrow recall"}
PEERS = {"causal-learn": "causal-learn-pc", "bnlearn": "bnlearn-pc"}
SPEEDUPS = {"dag-100": 100, "alarm-20000": 10}


def run(bench: Bench) -> Iterator[str]:
    rows, targets = [], []
    alarms = (bench.network_case("alarm", n) for n in (2_000, 20_000))
    for case in filter(None, [bench.case("dag-100"), *alarms]):
        ours = bench.fit(case, "pc")
        peers = {
            name: bench.peer(peer, case, limit=300 if bench.full else 75) for name, peer in PEERS.items()
        }
        rows += compared(case.name, ours, peers, **MEASURES)
        if bound := SPEEDUPS.get(case.name):
            ratios = [ratio for peer in peers.values() if not isnan(ratio := speedup(ours, peer))]
            what = f"{case.name}: the faster peer's CPU over dgm's"
            targets.append(target(what, min(ratios, default=nan), at_least=bound))
        for measure, heading in MEASURES.items():
            best = max((peer[measure] for peer in peers.values() if not peer.problem), default=nan)
            what = f"{case.name}: {heading}, less the best peer's"
            targets.append(target(what, ours[measure] - best, at_least=-0.02))

    case = bench.case("dag-1000")
    ours = bench.fit(case, "pc")
    peers = {name: bench.peer(peer, case) for name, peer in PEERS.items() if bench.full}
    rows += compared(case.name, ours, peers, **MEASURES)
    targets.append(target("dag-1000: CPU seconds", ours.cpu, at_most=1))
    case = bench.custom_case("er-1000-2", partial(dag_cases.make, "er-1000-2", bench.seed))
    ours = bench.fit(case, "pc")
    rows += compared(case.name, ours, {}, **MEASURES)
    targets.append(target("er-1000-2: skeleton F1", ours["f1"], at_least=0.95))
    yield (
        "All use the stable variant at alpha 0.01, but above 100 variables dgm takes 1 / p. "
        "Arrows are scored against the true DAG's arcs."
    )
    yield table(rows)

    yield "Whole `dgm fit` commands with two workers, from start-up to the last file:"
    yield table(_whole_commands(bench, targets))
    yield table(targets)


def _hub(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """One cause of 300 other variables."""
    data, weights = np.random.default_rng(seed).standard_normal((1000, 301)), np.zeros((301, 301))
    weights[0, 1:] = 0.7
    return data + data @ weights, weights


def _whole_commands(bench: Bench, targets: list[dict]) -> list[dict]:
    jobs = [
        (case.name, case.data, case.truth_file, limit)
        for name, limit in [("andes", 5), ("pigs", 30)]
        if (case := bench.network_case(name, 5_000))
    ]
    for case, limit in (
        (bench.custom_case("hub-300", partial(_hub, bench.seed)), 10),
        (bench.wide_dag(), 120),
    ):
        jobs.append((case.name, case.data, case.truth_file, limit))

    rows = []
    for number, (name, data, truth, limit) in enumerate(jobs):
        out = bench.folder / f"pc-run-{number}"
        whole = bench.dgm("fit", data, "--method", "pc", "--workers", 2, "--out", out)
        scored = Run(scores={} if whole.problem else score(read_edges(out / "edges.csv"), read_edges(truth)))
        rows.append(
            {"Case": name}
            | {heading: scored[measure] for measure, heading in MEASURES.items()}
            | {"Seconds": figure(whole.wall), "CPU s": figure(whole.cpu), "Peak MB": megabytes(whole)}
        )
        targets.append(target(f"{name}: seconds", whole.wall, at_most=limit))
        if name == "dag-20000":
            targets.append(target(f"{name}: peak GB", whole.memory / 1e9, at_most=2))
            targets.append(target(f"{name}: skeleton F1", scored["f1"], at_least=0.95))
    return rows
