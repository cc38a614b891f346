"""The driver's share of a wide fit: `python -m workflows.cluster.shares FOLDER [N P [OPTION ...]]`."""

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
from workflows.cluster.local_slurm import local_slurm, site_file, until


def wide_table(n: int, p: int, store: Path, seed: int = 101) -> Path:
    """Chains of 20 columns under three hidden factors, with 5% of the cells missing."""
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(n, p))
    for j in np.flatnonzero(np.arange(p) % 20):
        cells[:, j] = 0.5 * cells[:, j - 1] + np.sqrt(0.75) * cells[:, j]
    cells += 0.5 * rng.normal(size=(n, 3)) @ rng.normal(size=(3, p))
    cells[rng.random(cells.shape) < 0.05] = np.nan
    dgm.fit(cells[:, :4400], workers=1)  # so that no job compiles
    dgm.import_data(cells, store)
    return store


def measure(data: Path, run: Path, mode: str, options: Sequence[str] = ()) -> dict[str, float]:
    """The CPU seconds of the driver and of the other jobs, start-up included, and the files that are kept."""
    trial, jobs, seconds = Trial(data, run, options), {}, {}
    config = site_file(run.parent, {"driver-memory": "2GB"})  # such a driver leaves all units to the others
    with trial.started("submit", "--cluster", config, "--mode", mode, "--wait") as command:

        def ended() -> bool:
            for pid in set(psutil.pids()) - set(seconds):
                with suppress(psutil.Error):
                    environment = (process := psutil.Process(pid)).environ()
                    if (
                        environment.get("SLURM_CONF") == os.environ["SLURM_CONF"]
                        and "-m" in process.cmdline()
                    ):
                        jobs[process], seconds[pid] = environment.get("SLURM_JOB_NAME", ""), 0
            for process in jobs:
                with suppress(psutil.Error):
                    seconds[process.pid] = sum(process.cpu_times()[:2])
            return command.poll() is not None

        until(ended, 7200, 0.25)
        succeed(command)
    roles = Counter()
    for process, name in jobs.items():
        roles["driver" if "driver" in name else "others" if name else "command"] += seconds[process.pid]
    files = sum(path.is_file() for path in run.rglob("*"))
    return {"driver": roles["driver"], "others": roles["others"], "files": files}


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True)
    table = wide_table(*map(int, sys.argv[2:4] or (500, 20_000)), folder / "data.zarr")
    with local_slurm():
        for mode in ("dask", "array"):
            print(mode, measure(table, folder / mode, mode, sys.argv[4:]), flush=True)
    print("The same edges.csv:", len({path.read_bytes() for path in folder.glob("*/edges.csv")}) == 1)
