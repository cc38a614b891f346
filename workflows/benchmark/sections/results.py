"""What it costs to use a finished run."""

import sys
from collections.abc import Iterator
from pathlib import Path

import dgm
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import figure, megabytes, table
from workflows.benchmark.fresh import cpu_seconds

TITLE = "Using a result"
ORDER = 80
FORMATS = ("graphml", "dot", "mtx", "parquet", "xlsx", "png")


def fit(run: str, p: int, seed: int) -> None:
    dgm.fit(dgm.simulate(n=500, p=p, block=1000, seed=seed).data, out=run)


def calls(run: str) -> dict[str, float]:
    result = dgm.load(run)
    work = {
        "dgm.load(run)": lambda: dgm.load(run),
        "result.save(folder)": lambda: result.save(Path(run).with_suffix(".copy")),
        "result.edges(fdr=0.05)": lambda: result.edges(fdr=0.05),
        "dgm.load(run).positive_definite": lambda: dgm.load(run).positive_definite,
        "result.precision(refit=True)": lambda: result.precision(refit=True),
    }
    return {name: cpu_seconds(call)[0] for name, call in work.items()}


def run(bench: Bench) -> Iterator[str]:
    commands: dict[str, dict[str, object]] = {}
    in_python: dict[str, dict[str, object]] = {}
    for p in (1_000, 10_000, 100_000) if bench.full else (1_000, 10_000):
        folder = bench.folder / f"results-{p}"
        bench.call(fit, folder, p, bench.seed)
        measured = {
            'python -c "import pandas"': bench.command(sys.executable, "-c", "import pandas"),
            "dgm edges --fdr 0.05": bench.dgm("edges", folder, "--fdr", 0.05),
            "dgm report": bench.dgm("report", folder),
        }
        measured |= {
            f"dgm export x.{end}": bench.dgm("export", folder, folder / f"x.{end}") for end in FORMATS
        }
        for name, done in measured.items():
            cell = done.problem or f"{figure(done.cpu)} s, {megabytes(done)} MB"
            commands.setdefault(name, {"Command": f"`{name}`"})[f"p = {p:,}"] = cell
        for name, seconds in (bench.call(calls, folder).value or {}).items():
            in_python.setdefault(name, {"Call": f"`{name}`"})[f"p = {p:,}"] = f"{figure(1000 * seconds)} ms"
    yield (
        "Default runs on 500 rows, with about one edge per variable. CPU time and peak memory of whole "
        "commands, start-up included; the first row is what any of them pays for pandas."
    )
    yield table(commands.values())
    yield "Warm CPU time in Python."
    yield table(in_python.values())
