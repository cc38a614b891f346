"""The driver's share of a wide fit: `python -m workflows.cluster.shares FOLDER [N P [OPTION ...]]`.

Each mode first fits a tiny table. What that costs the driver is its start-up, whatever the data.
"""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import dgm
from workflows.cluster.faults import Trial, succeed
from workflows.cluster.local_slurm import IDLE_DRIVER, local_slurm, site_file, until


def wide_table(n: int, p: int, path: Path, seed: int = 201) -> Path:
    """Chains of 20 columns under three hidden factors, with 5% of the cells missing."""
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(n, p))
    for j in np.flatnonzero(np.arange(p) % 20):
        cells[:, j] = 0.5 * cells[:, j - 1] + np.sqrt(0.75) * cells[:, j]
    cells += 0.5 * rng.normal(size=(n, 3)) @ rng.normal(size=(3, p))
    cells[rng.random(cells.shape) < 0.05] = np.nan
    np.save(path, cells)
    return path


def measure(data: Path, run: Path, mode: str, options: Sequence[str] = ()) -> Counter[str]:
    """The CPU seconds of the command, which imports the data, of the driver, and of the other jobs."""
    config = site_file(run.parent, IDLE_DRIVER)
    seen, seconds = set(psutil.pids()), {}
    with Trial(data, run, options).started(
        "submit", "--cluster", config, "--mode", mode, "--wait"
    ) as command:
        roles = {psutil.Process(command.pid): "command"}

        def ended() -> bool:
            for pid in set(psutil.pids()) - seen:
                with suppress(psutil.Error):
                    environment = (process := psutil.Process(pid)).environ()
                    if (
                        environment.get("SLURM_CONF") == os.environ["SLURM_CONF"]
                        and "-P" in process.cmdline()
                    ):
                        roles[process] = "driver" if "driver" in environment["SLURM_JOB_NAME"] else "others"
                        seen.add(pid)
            for process in roles:
                with suppress(psutil.Error):
                    seconds[process] = sum(process.cpu_times()[:4])  # with its calls of Slurm's commands
            return command.poll() is not None

        until(ended, 7200, 0.1)
        succeed(command)
    return sum((Counter({roles[process]: spent}) for process, spent in seconds.items()), Counter())


def report(mode: str, tiny: Counter[str], wide: Counter[str], run: Path) -> str:
    jobs, work = wide["driver"] + wide["others"], wide["driver"] - tiny["driver"]
    files = sum(path.is_file() for path in run.rglob("*"))
    return (
        f"{mode}: the jobs took {jobs:.1f} CPU s, and the driver {wide['driver']:.2f} "
        f"({wide['driver'] / jobs:.1%}), or {work:.2f} ({work / jobs:.1%}) beyond its start-up. "
        f"The command took {wide['command']:.2f}, and {tiny['command']:.2f} for the tiny table. "
        f"The run keeps {files:,} files."
    )


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True)
    dgm.fit(wide_table(300, 4400, folder / "warm.npy"), workers=1)  # so that no job compiles
    tiny = wide_table(100, 60, folder / "tiny.npy")
    wide = wide_table(*map(int, sys.argv[2:4] or (500, 20_000)), folder / "wide.npy")
    with local_slurm():
        for mode in ("dask", "array"):
            fixed = measure(tiny, folder / "tiny" / mode, mode)
            print(
                report(mode, fixed, measure(wide, folder / mode, mode, sys.argv[4:]), folder / mode),
                flush=True,
            )
    print("The same edges.csv:", len({path.read_bytes() for path in folder.glob("*/edges.csv")}) == 1)
