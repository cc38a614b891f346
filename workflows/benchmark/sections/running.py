"""What a user waits for, on the clock: in each place that a fit can run, and the first time."""

import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import dgm
from dgm.methods.registry import METHODS
from workflows.benchmark import page
from workflows.benchmark.bench import Bench
from workflows.benchmark.fresh import timed
from workflows.benchmark.page import Row
from workflows.benchmark.real_tables import real_table
from workflows.cluster import local_slurm as slurm

FITS = [("all-1000", "quasi-bayes"), *(("bfi", method) for method in METHODS)]
FIRST_FITS = [
    *((kind, "quasi-bayes") for kind in ("gaussian", "ising", "mixed", "ordinal", "counts")),
    *((table, "quasi-bayes") for table in ("all-1000", "bfi", "boys")),
    *(("gaussian", method) for method in ("lasso", "glasso", "pc", "search", "dag-mcmc")),
]
REAL = ("all-1000", "bfi", "boys")


def in_python(data: str, method: str) -> dict[str, float]:
    return {"wall": timed(lambda: dgm.fit(data, method, workers=2), enough=0.3, clock=time.perf_counter)[0]}


def _everywhere(bench: Bench, data: Path, method: str) -> Row:
    commands = {"Command": ["fit", "--workers", 2], "Local cluster": ["fit", "--workers", 2, "--dashboard"]}
    for mode in ("dask", "array") if slurm.is_installed() else ():
        commands[f"Slurm, {mode}"] = [
            "submit",
            "--cluster",
            slurm.site_file(bench.folder),
            "--mode",
            mode,
            "--wait",
        ]
    row: Row = {"Python": page.seconds(bench.call(in_python, data, method), "wall")}
    written = set()
    for number, (place, (verb, *options)) in enumerate(commands.items()):
        out = bench.folder / f"{data.stem}-{method}-{number}"
        run = bench.dgm(verb, data, "--method", method, *options, "--out", out, limit=2 * bench.limit)
        row[place] = page.seconds(run, "wall")
        if not run.problem:
            written.add((out / "edges.csv").read_bytes())
        elif verb == "submit":
            slurm.empty_queue()
    return row | {"Same `edges.csv`": "yes" if len(written) == 1 else "**no**"}


def places(bench: Bench) -> Iterator[Row]:
    with slurm.local_slurm() if slurm.is_installed() else nullcontext():
        for table, method in FITS:
            if data := real_table(bench, table):
                yield {"Table": f"`{table}`", "Method": f"`{method}`"} | _everywhere(bench, data, method)


def first_run(bench: Bench) -> Iterator[Row]:
    for table, method in FIRST_FITS:
        folder = bench.folder / f"first-{table}-{method}"
        if table not in REAL:
            dgm.simulate(table, seed=bench.seed, out=folder)
        if not (data := real_table(bench, table) if table in REAL else folder / "data.csv"):
            continue
        command = "env", f"NUMBA_CACHE_DIR={folder / 'compiled'}", sys.executable, "-m", "dgm", "fit", data
        yield {"Table": f"`{table}`", "Method": f"`{method}`"} | {
            run: page.seconds(bench.command(*command, "--method", method, "--out", folder / run), "wall")
            for run in ("First run", "Second run")
        }
