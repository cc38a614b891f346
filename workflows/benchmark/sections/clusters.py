"""The same result wherever it runs, what the engine costs, and runs that are broken on purpose."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from workflows.benchmark import fresh
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import figure, table, target
from workflows.cluster import faults, shares
from workflows.cluster.faults import Trial
from workflows.cluster.local_slurm import is_installed, local_slurm, site_file

TITLE = "Clusters and faults"
ORDER = 92

LONG = ("--iterations", "200000")  # long enough to meet a time limit of one minute, which Slurm enforces late
KILLS, AFTER = 20, 12  # a fault strikes once so many units have finished


def overhead(data: str, folder: str) -> dict[str, float]:
    """CPU seconds of the bare method on a table that is already read, and of whole warm fits."""
    import pandas as pd

    import dgm
    from dgm.data.options import ReadOptions
    from dgm.data.sources import open_table
    from dgm.engine.job import Job
    from dgm.methods.registry import METHODS
    from dgm.model.dataset import Dataset

    frame, method = pd.read_csv(data), METHODS["quasi-bayes"]
    read, runs = open_table(frame, ReadOptions()), (f"{folder}/{number}" for number in range(100))
    work = {
        "the method alone": lambda: method.fit(Job(Dataset.of(replace(read))), method.options()),
        "dgm.fit, one worker": lambda: dgm.fit(frame, workers=1),
        "dgm.fit, two workers": lambda: dgm.fit(frame, workers=2),
        "dgm.fit, two workers and out=": lambda: dgm.fit(frame, workers=2, out=next(runs)),
    }
    return {name: fresh.cpu_seconds(call)[0] for name, call in work.items()}


def _verdict(trial: Trial, expected: bytes) -> dict[str, object]:
    return {
        "Same edges.csv": "yes" if trial.edges() == expected else "**no**",
        "Finished units watched": len(trial.before),
        "Of them redone": trial.redone(),
    }


def full_disk(data: str, disk: str, expected: str, options: list[str]) -> dict[str, object]:
    trial = Trial(Path(data), Path(disk) / "run", options)
    full = "No space left" in faults.fill_disk(trial, AFTER)
    fault = "A full disk, then freed" if full else "A full disk, **not reported**"
    return {"Fault": fault} | _verdict(trial, Path(expected).read_bytes())


def _full_disk(bench: Bench, reference: Trial) -> dict[str, object]:
    """On a small tmpfs, in a mount namespace of its own."""
    (disk := bench.folder / "disk").mkdir()
    mount = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=256m dgm "$0" && exec "$@"',
    ]
    arguments = json.dumps(
        [reference.data, disk, reference.run / "edges.csv", reference.options], default=os.fspath
    )
    found = bench.command(
        *mount, disk, sys.executable, "-m", fresh.__name__, __name__, "full_disk", arguments
    )
    return found.value or {"Fault": "A full disk: not measured"}


def _timed(work: Callable[..., object], *arguments: object) -> float:
    started = time.monotonic()
    work(*arguments)
    return time.monotonic() - started


def _places(bench: Bench, data: Path) -> Iterator[dict[str, object]]:
    first = None
    Trial(data, bench.folder / "warm-up", ()).complete()
    with faults.dask_cluster([], []) as (address, _):
        places: dict[str, list[object]] = {
            "Threads": ["fit", "--workers", 2],
            "A local cluster, `--dashboard`": ["fit", "--workers", 2, "--dashboard"],
            "Two worker processes, `--scheduler`": ["fit", "--scheduler", address],
        }
        for mode in ("dask", "array") if is_installed() else ():
            places[f"Slurm, `--mode {mode}`"] = [
                "submit",
                "--cluster",
                site_file(bench.folder),
                "--mode",
                mode,
                "--wait",
            ]
        for number, (place, arguments) in enumerate(places.items()):
            trial = Trial(data, bench.folder / f"place-{number}", ())
            seconds = _timed(trial.complete, *arguments)
            first = first or trial.edges()
            yield {
                "Where": place,
                "Wall s": figure(seconds),
                "Same edges.csv": "yes" if trial.edges() == first else "**no**",
            }


def _faults(bench: Bench, data: Path) -> Iterator[str]:
    def new(name: str) -> Trial:
        return Trial(data, bench.folder / name / "run", LONG)

    reference = new("unbroken")
    seconds = _timed(reference.complete, "fit", "--workers", 1)
    expected, rows = reference.edges(), []

    kills = faults.kill_driver(trial := new("driver"), KILLS, 1 + 1.5 * seconds / KILLS, bench.seed)
    rows.append(
        {"Fault": f"SIGKILL of the driver {kills} times, once in a checkpoint"} | _verdict(trial, expected)
    )
    simple = {"SIGKILL of a worker": faults.kill_worker, "A truncated result file": faults.truncate_result}
    simple |= {"`scancel` of the only worker job": faults.scancel_worker} if is_installed() else {}
    for name, fault in simple.items():
        fault(trial := new(fault.__name__), AFTER)
        rows.append({"Fault": name} | _verdict(trial, expected))
    for mode in ("dask", "array") if is_installed() else ():
        late = faults.time_limit(trial := new(mode), mode)
        rows.append(
            {"Fault": f"A time limit in `{mode}` mode (jobs that met it: {late})"} | _verdict(trial, expected)
        )
    rows.append(_full_disk(bench, reference))
    yield (
        f"Each fault strikes a run with `{' '.join(LONG)}`, which has {len(reference.units())} units "
        f"and takes {figure(seconds)} s on one core when left alone."
    )
    yield table(rows)


def _shares(bench: Bench) -> Iterator[str]:
    data = shares.wide_table(500, 20_000, bench.folder / "wide.zarr")
    yield "A table of 500 x 20,000, with three hidden factors and 5% of its cells missing, on two jobs:"
    found = {mode: shares.measure(data, bench.folder / f"wide-{mode}", mode) for mode in ("dask", "array")}
    yield table(
        {
            "Mode": mode,
            "Driver, CPU s": figure(one["driver"]),
            "Other jobs, CPU s": figure(one["others"]),
            "Files kept": one["files"],
        }
        for mode, one in found.items()
    )


def run(bench: Bench) -> Iterator[str]:
    data = bench.case("ggm-random-1000").data
    if costs := bench.call(overhead, data, bench.folder / "overhead").value:
        alone = costs.pop("the method alone")
        yield f"On `ggm-random-1000`, `quasi-bayes` alone takes {figure(alone)} CPU s. A warm fit adds:"
        yield table(target(name, seconds - alone, at_most=0.2) for name, seconds in costs.items())
    with local_slurm() if is_installed() else nullcontext():
        yield "The same fit as a whole command. Slurm runs on this machine, so its queue is empty."
        yield table(_places(bench, data))
        if bench.full:
            yield from _faults(bench, data)
            yield from _shares(bench) if is_installed() else ()
