"""Time series with `--lags`, beside PCMCI+."""

from collections.abc import Iterator
from functools import partial

from workflows.benchmark import dag_cases
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import compared, speedup, table, target

TITLE = "Time series"
ORDER = 57


def run(bench: Bench) -> Iterator[str]:
    rows, targets = [], []
    for name in ("var-20", "var-50"):
        case = bench.custom_case(name, partial(dag_cases.make, name, bench.seed))
        ours, pcmci = bench.fit(case, "search", lags=2), bench.peer("pcmci", case)
        others = {f"dgm, {method}": bench.fit(case, method, lags=2) for method in ("pc", "quasi-bayes")}
        rows += compared(name, ours, others | {"PCMCI+": pcmci}, f1="Adjacency F1")
        targets.append(target(f"{name}: adjacency F1", ours["f1"], at_least=0.98))
    targets.append(target(f"{name}: PCMCI+'s CPU over dgm's", speedup(ours, pcmci), at_least=50))
    yield (
        "`search --lags 2` on 500 times of 20 or 50 series, with links at lags 0, 1 and 2. PCMCI+ tests "
        "partial correlations at alpha 0.01. `quasi-bayes` also joins the causes of a common effect, "
        "which counts against it here."
    )
    yield table(rows)
    yield table(targets)
