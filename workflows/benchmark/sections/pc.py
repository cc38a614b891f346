"""The PC algorithm beside bnlearn's and causal-learn's, and on problems too large for them."""

from collections.abc import Iterator
from math import isnan, nan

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
    yield "All use the stable variant at alpha 0.01. Arrows are scored against the true DAG's arcs."
    yield table(rows)

    yield "Whole `dgm fit` commands with two workers, from start-up to the last file:"
    yield table(_whole_commands(bench, targets))
    yield table(targets)


def _whole_commands(bench: Bench, targets: list[dict]) -> list[dict]:
    wide = bench.folder / "pc-wide"
    bench.dgm(
        "simulate",
        "dag",
        "--p",
        20_000,
        "--n",
        1_000,
        "--degree",
        3,
        "--seed",
        bench.seed,
        "--format",
        "npy",
        "--out",
        wide,
    )
    jobs = [
        (case.name, case.data, case.truth_file, options, limit)
        for name, options, limit in [("andes", (), 5), ("pigs", ("--max-depth", 3), 30)]
        if (case := bench.network_case(name, 5_000))
    ]
    for options in [(), ("--alpha", "5e-5")]:
        jobs.append(("dag-20000", wide / "data.npy", wide / "truth.csv", options, 120))

    rows = []
    for number, (name, data, truth, options, limit) in enumerate(jobs):
        out, label = bench.folder / f"pc-run-{number}", " ".join([name, *map(str, options)])
        whole = bench.dgm("fit", data, "--method", "pc", "--workers", 2, "--out", out, *options)
        scored = Run(scores={} if whole.problem else score(read_edges(out / "edges.csv"), read_edges(truth)))
        rows.append(
            {"Case": label}
            | {heading: scored[measure] for measure, heading in MEASURES.items()}
            | {"Seconds": figure(whole.wall), "CPU s": figure(whole.cpu), "Peak MB": megabytes(whole)}
        )
        targets.append(target(f"{label}: seconds", whole.wall, at_most=limit))
        if name == "dag-20000":
            targets.append(target(f"{label}: peak GB", whole.memory / 1e9, at_most=2))
    return rows
