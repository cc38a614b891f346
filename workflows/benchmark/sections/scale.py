"""The whole `dgm fit` command on very wide and very tall tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import dgm
from dgm.methods.nodewise.quasi_bayes import method
from workflows.benchmark.bench import Bench, Run
from workflows.benchmark.cells import figure, megabytes, table, target
from workflows.benchmark.fresh import cpu_seconds

TITLE = "Scale"
ORDER = 90
PLANTED = 20


def write_case(folder: str, n: int, p: int, seed: int) -> None:
    """Shuffled independent blocks, whose last columns are triples in which two causes share an effect."""
    simulation = dgm.simulate(n=n, p=p - 3 * PLANTED, block=1_000, seed=seed)
    causes = np.random.default_rng(seed).normal(size=(3, n, PLANTED))
    planted = [causes[0], causes[1], causes.sum(axis=0)]
    Path(folder).mkdir()
    np.save(f"{folder}/data.npy", np.hstack([simulation.data.to_numpy(), *planted]))
    first = p - 3 * PLANTED + np.arange(PLANTED)
    triples = [(j + a * PLANTED, j + b * PLANTED) for j in first for a, b in ((0, 1), (0, 2), (1, 2))]
    pairs = [*simulation.truth[["source", "target"]].to_numpy(), *((f"v{i}", f"v{j}") for i, j in triples)]
    np.savetxt(f"{folder}/truth.csv", pairs, "%s", ",", header="source,target", comments="")


def stages(data: str) -> dict[str, float]:
    """CPU seconds of the node units and of the reducer, within one fit on one worker."""
    seconds: dict[str, float] = {}

    def time(owner: Any, name: str) -> None:
        function = getattr(owner, name)

        def timed(*arguments: Any, **keywords: Any) -> Any:
            spent, result = cpu_seconds(lambda: function(*arguments, **keywords), warm=False)
            seconds[name] = seconds.get(name, 0) + spent
            return result

        setattr(owner, name, timed)

    time(method.collapsed, "sample")
    time(method, "symmetrise")
    dgm.fit(data, workers=1)
    return seconds


def _fit(
    bench: Bench, n: int, p: int, workers: int, rows: list[dict], repeats: int = 1
) -> tuple[Run, float, int]:
    case = bench.folder / f"scale-{n}-{p}"
    if not case.exists():
        bench.call(write_case, case, n, p, bench.seed)
    outs = [case / f"run-{workers}-{repeat}" for repeat in range(repeats)]
    runs = [bench.dgm("fit", case / "data.npy", "--out", out, "--workers", workers) for out in outs]
    run = sorted(runs, key=lambda run: run.wall)[repeats // 2]
    f1 = dgm.compare(outs[0], case / "truth.csv")["f1"]
    edges, causes = dgm.load(outs[0]).cut(), range(p - 3 * PLANTED, p - 2 * PLANTED)
    planted = int((edges.source.isin(causes) & (edges.target == edges.source + PLANTED)).sum())
    rows.append(
        {"Rows": f"{n:,}", "Columns": f"{p:,}", "Workers": workers, "F1": f1}
        | {"Seconds": figure(run.wall), "CPU s": figure(run.cpu), "Peak MB": megabytes(run)}
    )
    return run, f1, planted


def run(bench: Bench) -> Iterator[str]:
    rows: list[dict] = []
    _fit(bench, 500, 200, 2, [])  # so that nothing below compiles
    _fit(bench, 500, 2_000, 2, rows)
    one, _, _ = _fit(bench, 500, 20_000, 1, rows, repeats=3)
    two, f1, planted = _fit(bench, 500, 20_000, 2, rows, repeats=3)
    targets = [
        target("p = 20,000: seconds", two.wall, at_most=90),
        target("p = 20,000: peak MB", two.memory / 1e6, at_most=2_000),
        target("p = 20,000: F1", f1, at_least=0.95),
        target("p = 20,000: marginally uncorrelated neighbours found", planted, at_least=PLANTED),
        target("p = 20,000: speed-up from a second worker", one.wall / two.wall, at_least=1.7),
    ]
    if bench.full:
        wide, f1, _ = _fit(bench, 500, 100_000, 2, rows)
        targets += [
            target("p = 100,000: seconds", wide.wall, at_most=1_800),
            target("p = 100,000: peak MB", wide.memory / 1e6, at_most=4_000),
            target("p = 100,000: F1", f1, at_least=0.93),
        ]
    _fit(bench, 100_000, 200, 2, rows)
    tall, _, _ = _fit(bench, 1_000_000, 200, 2, rows)
    yield (
        "The whole command on a `.npy` file of shuffled independent blocks of the `ggm-random` design. "
        "At p = 20,000 each row is the median of three runs."
    )
    yield table(rows)
    yield table([*targets, target("n = 1,000,000: peak MB", tall.memory / 1e6, at_most=1_000)])

    cost = bench.call(stages, bench.folder / "scale-500-20000" / "data.npy").value
    units, growth = -(-20_000 // 256), 1_000_000 / 20_000
    yield (
        f"At p = 20,000 a unit of 256 nodes costs {figure(cost['sample'] / units)} CPU seconds, and the "
        f"reducer {figure(cost['symmetrise'])}. A unit's cost grows at most in step with p, as do the number "
        "of units and, but for a sort, the reducer's cost. **Projection, not measured:** p = 1,000,000 with "
        f"500 rows on 1,000 cores would take about {figure(cost['sample'] * growth**2 / 1_000)} s in the "
        f"units and {figure(cost['symmetrise'] * growth)} s in the reducer, besides queueing, importing the "
        "table, and each worker's reading it once (2 GB in memory)."
    )
