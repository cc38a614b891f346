"""What a section is handed: ways to measure dgm and its rivals, each in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from math import nan
from pathlib import Path
from typing import Any

import pandas as pd

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
PYTHON_PACKAGES = ("causal-learn", "flopsearch", "tigramite", "pyagrum")

# Each rival's package, its script in peers/, and its name there.
RIVALS = {
    "BDgraph": ("BDgraph", "undirected.R", "bdgraph"),
    "glassoFast": ("glassoFast", "undirected.R", "glassofast"),
    "glmnet": ("glmnet", "undirected.R", "glmnet"),
    "glmnet, log-ratios": ("glmnet", "undirected.R", "glmnet-clr"),
    "huge": ("huge", "undirected.R", "huge"),
    "qgraph": ("qgraph", "undirected.R", "qgraph"),
    "corpcor": ("corpcor", "undirected.R", "corpcor"),
    "bnlearn PC": ("bnlearn", "directed.R", "pc"),
    "bnlearn tabu": ("bnlearn", "directed.R", "tabu"),
    "bnlearn mmhc": ("bnlearn", "directed.R", "mmhc"),
    "causal-learn": ("causal-learn", "directed.py", "pc"),
    "FLOP": ("flopsearch", "directed.py", "flop"),
    "PCMCI+": ("tigramite", "directed.py", "pcmci"),
}


@dataclass(frozen=True)
class Run:
    """One measurement. A run that did not finish has no figures, and `problem` says why.

    `wall` and `bytes` are the process's seconds and peak memory. So is `cpu`, unless the work timed itself.
    """

    figures: dict[str, float] = field(default_factory=dict)
    problem: str = ""
    edges: pd.DataFrame | None = None

    def __getitem__(self, measure: str) -> float:
        return self.figures.get(measure, nan)


@cache
def _r_version(rscript: str, package: str) -> str:
    if not shutil.which(rscript):
        return ""
    ask = [rscript, "-e", f"cat(format(packageVersion('{package}')))"]
    return subprocess.run(ask, capture_output=True, text=True, check=False).stdout


@dataclass
class Bench:
    folder: Path  # for scratch files
    seed: int = 1
    limit: float = 30  # seconds for a rival
    tables: Path = Path("real-tables")
    networks: Path = Path("networks")
    rscripts: Sequence[str] = ("Rscript",)
    used: dict[str, str] = field(default_factory=dict)  # the versions of the rivals that a section ran

    def command(self, *command: Any, limit: float = 900, reports: bool = False) -> Run:
        """A whole command with one BLAS thread. One that `reports` prints a JSON object of figures last."""
        words, usage = [str(word) for word in command], self.folder / "usage.json"
        launch = [sys.executable, "-S", str(HERE / "launch.py"), str(usage), str(limit), *words]
        done = subprocess.run(
            launch, capture_output=True, text=True, env=os.environ | ONE_THREAD, cwd=ROOT, check=True
        )
        used = json.loads(usage.read_text())
        if used.pop("status") == 0:
            return Run(used | json.loads(done.stdout.splitlines()[-1]) if reports else used)
        if used["wall"] >= limit:
            return Run(problem=f"stopped at {limit:g}")
        print(f"Failed: {' '.join(words)}\n{done.stderr[-2000:]}", file=sys.stderr)
        return Run(problem="failed")

    def dgm(self, *arguments: Any, limit: float = 900) -> Run:
        """The `dgm` command, from start-up to its last file."""
        return self.command(sys.executable, "-m", "dgm", *arguments, limit=limit)

    def call(self, function: Callable[..., dict[str, float]], *arguments: Any, limit: float = 900) -> Run:
        """A module-level function that returns figures. Its arguments travel as JSON."""
        where = function.__module__, function.__name__, json.dumps(arguments, default=str)
        return self.command(sys.executable, "-m", f"{__package__}.fresh", *where, limit=limit, reports=True)

    def interpreter(self, package: str) -> str | None:
        """The Python or R that has a rival's package, whose version is then noted."""
        if package in PYTHON_PACKAGES:
            found = {sys.executable: next((own.version for own in metadata.distributions(name=package)), "")}
        else:
            found = {rscript: _r_version(rscript, package) for rscript in self.rscripts}
        if interpreter := next(filter(found.get, found), None):
            self.used[package] = found[interpreter]
        return interpreter

    def script(self, package: str, script: str, *arguments: Any) -> Run:
        """A file in peers/ that needs `package`."""
        if not (interpreter := self.interpreter(package)):
            return Run(problem="not installed")
        return self.command(interpreter, HERE / "peers" / script, *arguments, limit=self.limit, reports=True)

    def rival(self, name: str, data: Path, *settings: object) -> Run:
        """One of `RIVALS` on a CSV file. The header of its script explains the settings."""
        package, script, method = RIVALS[name]
        return self.with_edges(lambda edges: self.script(package, script, method, data, edges, *settings))

    def with_edges(self, measure: Callable[[Path], Run]) -> Run:
        """A run that writes its edge list to the file that it is given."""
        run = measure(path := self.folder / "edges.csv")
        return run if run.problem else replace(run, edges=read_edges(path))


def read_edges(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"source": str, "target": str}, keep_default_na=False, na_values=[""])
