"""What small jobs cost: imports, the first compilation, and each method on a tiny table."""

import statistics
import sys
from collections.abc import Callable, Iterator

import dgm
from dgm.methods.registry import METHODS
from workflows.benchmark.bench import Bench, Run
from workflows.benchmark.cells import figure, table, target

TITLE = "Start-up"
ORDER = 95


def _median(command: Callable[[int], Run]) -> float:
    return statistics.median(command(repeat).wall for repeat in range(3))


def run(bench: Bench) -> Iterator[str]:
    folder = bench.folder / "start-up"
    dgm.simulate(n=100, p=20, seed=bench.seed, out=folder)

    def fit(method: str, run: object, *prefix: str) -> Run:
        options = ("--method", method, "--out", folder / f"{method}-{run}")
        return bench.command(*prefix, sys.executable, "-m", "dgm", "fit", folder / "data.csv", *options)

    rows, warm, first = [], {}, {}
    for method in METHODS:
        first[method] = fit(method, "first", "env", f"NUMBA_CACHE_DIR={folder / method}").wall
        warm[method] = _median(lambda repeat, method=method: fit(method, repeat))
        rows.append(
            {"Method": method, "First run, s": figure(first[method]), "Later runs, s": figure(warm[method])}
        )
    yield "`dgm fit` of 100 rows and 20 columns, on the clock. A first run compiles, into an empty cache."
    yield table(rows)
    importing = _median(lambda _: bench.command(sys.executable, "-c", "import dgm"))
    yield table(
        [
            target("`dgm --help`, s", _median(lambda _: bench.dgm("--help")), at_most=0.3),
            target("`import dgm`, s", importing, at_most=0.5),
            target("The slowest method's later runs, s", max(warm.values()), at_most=2),
            target("The default method's first run, s", first["quasi-bayes"], at_most=20),
        ]
    )
