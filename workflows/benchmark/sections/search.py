"""The search for a DAG, beside bnlearn's tabu search and max-min hill climbing."""

from collections.abc import Iterator
from math import nan
from statistics import fmean

from workflows.benchmark.bench import Bench, Run
from workflows.benchmark.cells import compared, speedup, table, target

TITLE = "Search for a DAG"
ORDER = 50

MEASURES = {"f1": "Skeleton F1", "arrow_f1": "Arrow F1"}
NETWORKS = [("alarm", 2_000), ("alarm", 20_000), ("andes", 5_000), ("pigs", 5_000)]
TIMED = ("dag-1000", "andes-5000", "pigs-5000")


def run(bench: Bench) -> Iterator[str]:
    cases = [bench.case("dag-100"), bench.case("dag-1000"), *(bench.network_case(*each) for each in NETWORKS)]
    rows, targets = [], []
    leads: dict[str, list[float]] = {measure: [] for measure in MEASURES}
    for case in filter(None, cases):
        ours = bench.fit(case, "search")
        names = ["mmhc"] if case.name == "dag-1000" and not bench.full else ["mmhc", "tabu"]
        peers = {f"bnlearn {name}": bench.peer(f"bnlearn-{name}", case, limit=300) for name in names}
        climbing = {"dgm, hill climbing": bench.fit(case, "search", algorithm="hill-climbing")}
        rows += compared(case.name, ours, climbing | peers, **MEASURES)
        finished = [peer for peer in peers.values() if not peer.problem] or [Run()]
        for measure, lead in leads.items():
            lead.append(ours[measure] - max(peer[measure] for peer in finished))
        targets.append(
            target(f"{case.name}: skeleton F1, less the better peer's", leads["f1"][-1], at_least=-0.02)
        )
        if case.name in TIMED:
            ratio = speedup(ours, max(finished, key=lambda peer: peer["f1"]))
            targets.append(
                target(f"{case.name}: the most accurate peer's CPU over dgm's", ratio, at_least=10)
            )
    for measure, lead in leads.items():
        targets.append(target(f"{MEASURES[measure]}: mean lead", fmean(lead) if lead else nan, at_least=0))
    yield (
        "No options are set, and the columns are shuffled. bnlearn scores by BIC and tests at alpha 0.01. "
        "The arrows of each equivalence class are scored against the true DAG's arcs, so even the true "
        "class has an arrow F1 below 1."
    )
    yield table(rows)
    yield table(targets)
