"""What a section is handed: cases, and ways to measure dgm and its peers, each in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, version
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dgm
from workflows.benchmark import cases, fresh
from workflows.benchmark.scoring import score

HERE = Path(__file__).resolve().parent
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
PYTHON_PACKAGES = ("causal-learn", "flopsearch", "tigramite", "pyagrum", "scikit-learn")

# Each peer's package, its script in peers/, and its name there.
PEERS = {
    "bdgraph-mpl": ("BDgraph", "undirected.R", "bdgraph-mpl"),
    "huge-mb": ("huge", "undirected.R", "huge-mb"),
    "huge-glasso": ("huge", "undirected.R", "huge-glasso"),
    "glasso": ("glasso", "undirected.R", "glasso"),
    "glmnet-mb": ("glmnet", "undirected.R", "glmnet-mb"),
    "glmnet-ising": ("glmnet", "undirected.R", "glmnet-ising"),
    "glmnet-mixed": ("glmnet", "undirected.R", "glmnet-mixed"),
    "glmnet-clr": ("glmnet", "undirected.R", "glmnet-clr"),
    "qgraph": ("qgraph", "undirected.R", "qgraph"),
    "corpcor": ("corpcor", "undirected.R", "corpcor"),
    "bnlearn-pc": ("bnlearn", "directed.R", "pc"),
    "bnlearn-hc": ("bnlearn", "directed.R", "hc"),
    "bnlearn-tabu": ("bnlearn", "directed.R", "tabu"),
    "bnlearn-mmhc": ("bnlearn", "directed.R", "mmhc"),
    "causal-learn-pc": ("causal-learn", "directed.py", "pc"),
    "flop": ("flopsearch", "directed.py", "flop"),
    "pcmci": ("tigramite", "directed.py", "pcmci"),
    "pyagrum-hc": ("pyagrum", "directed.py", "ghc"),
    "pyagrum-miic": ("pyagrum", "directed.py", "miic"),
}


@dataclass(frozen=True)
class Case:
    name: str
    data: Path  # a CSV file
    truth_file: Path

    @cached_property
    def truth(self) -> pd.DataFrame:
        return read_edges(self.truth_file)


@dataclass(frozen=True)
class Run:
    """One measurement. A figure that could not be taken is NaN, and `problem` says why."""

    cpu: float = nan  # seconds of the fit alone; of the whole process for a command or a stopped run
    wall: float = nan  # seconds of the whole process
    memory: float = nan  # peak resident bytes of the largest process
    problem: str = ""  # "not installed", "stopped" or "failed"
    output: str = ""
    edges: pd.DataFrame | None = None
    scores: dict[str, float] = field(default_factory=dict)

    def __getitem__(self, measure: str) -> float:
        return self.scores.get(measure, nan)

    @property
    def value(self) -> Any:
        """The last line printed, read as JSON."""
        return None if self.problem else json.loads(self.output.splitlines()[-1])


def read_edges(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"source": str, "target": str}, keep_default_na=False, na_values=[""])


@cache
def _r_version(rscript: str, package: str) -> str:
    if not shutil.which(rscript):
        return ""
    ask = [rscript, "-e", f"cat(format(packageVersion('{package}')))"]
    return subprocess.run(ask, capture_output=True, text=True, check=False).stdout


@dataclass
class Bench:
    folder: Path  # for scratch files; removed at the end
    seed: int = 1
    full: bool = False  # run the very slow rows too
    networks: Path | None = None  # the folder of standard BIF files
    rscript: str = "Rscript"
    bnlearn_rscript: str = "Rscript"
    used: dict[str, str] = field(default_factory=dict)  # the versions of the peers that a section asked for
    _runs: dict[str, Run] = field(default_factory=dict)

    def case(self, name: str) -> Case:
        """One of `cases.CASES`, drawn with this run's seed."""
        return self.custom_case(name, lambda: cases.make(name, self.seed))

    def custom_case(self, name: str, draw: Callable[[], tuple[Any, Any]]) -> Case:
        """`draw` gives the data and the truth, as arrays like those of `cases.make` or as DataFrames."""
        case = Case(name, self.folder / f"{name}.csv", self.folder / f"{name}-truth.csv")
        if not case.truth_file.exists():
            data, truth = draw()
            if isinstance(data, np.ndarray):
                header = ",".join(f"v{j}" for j in range(data.shape[1]))
                if np.isnan(data).any():
                    data = pd.DataFrame(data, columns=header.split(","))
                else:
                    np.savetxt(case.data, data, fmt="%.7g", delimiter=",", header=header, comments="")
            if isinstance(data, pd.DataFrame):
                data.to_csv(case.data, index=False, float_format="%.7g")
            if isinstance(truth, np.ndarray):
                arcs = [(f"v{i}", f"v{j}", truth[i, j]) for i, j in np.argwhere(truth)]
                truth = pd.DataFrame(arcs, columns=["source", "target", "weight"])
            truth.to_csv(case.truth_file, index=False)
        return case

    def wide_dag(self) -> Case:
        """A sparse DAG on 20,000 variables, as a .npy file."""
        folder = self.folder / "dag-20000"
        if not folder.exists():
            sizes = "--p", 20_000, "--n", 1_000, "--degree", 3
            self.dgm("simulate", "dag", *sizes, "--seed", self.seed, "--format", "npy", "--out", folder)
        return Case(folder.name, folder / "data.npy", folder / "truth.csv")

    def bif(self, name: str) -> Path | None:
        """The file of a standard network, if it is at hand."""
        path = self.networks / f"{name}.bif" if self.networks else None
        return path if path and path.is_file() else None

    def network_case(self, name: str, rows: int) -> Case | None:
        """A sample of a standard network. Columns are shuffled, since a BIF's order gives the arrows away."""
        if not (path := self.bif(name)):
            return None

        def draw() -> tuple[pd.DataFrame, pd.DataFrame]:
            network = dgm.read_network(path)
            data = network.sample(rows, seed=self.seed).sample(frac=1, axis=1, random_state=self.seed)
            return data, pd.DataFrame(network.arcs, columns=["source", "target"])

        return self.custom_case(f"{name}-{rows}", draw)

    def version(self, package: str) -> str:
        """The version of a peer's package, or "" if it is not installed."""
        try:
            found = version(package) if package in PYTHON_PACKAGES else _r_version(self._r(package), package)
        except PackageNotFoundError:
            found = ""
        self.used[package] = found or "not installed"
        return found

    def _r(self, package: str) -> str:
        return self.bnlearn_rscript if package == "bnlearn" else self.rscript

    def command(self, *command: Any, limit: float = 3600) -> Run:
        """A whole command, with one BLAS thread, stopped after `limit` seconds on the clock."""
        words, report = [str(word) for word in command], self.folder / "usage.json"
        launch = [sys.executable, "-S", str(HERE / "launch.py"), str(report), str(limit), *words]
        done = subprocess.run(
            launch,
            capture_output=True,
            text=True,
            env=os.environ | ONE_THREAD,
            cwd=HERE.parents[1],
            check=True,
        )
        used = json.loads(report.read_text())
        problem = "" if used["status"] == 0 else "stopped" if used["wall"] >= limit else "failed"
        if problem == "failed":
            print(f"Failed: {' '.join(words)}\n{done.stderr[-2000:]}", file=sys.stderr)
            return Run(problem=problem)
        return Run(used["cpu"], used["wall"], used["memory"], problem, done.stdout)

    def dgm(self, *arguments: Any, limit: float = 3600) -> Run:
        """The `dgm` command, from start-up to its last file."""
        return self.command(sys.executable, "-m", "dgm", *arguments, limit=limit)

    def call(self, function: Callable[..., Any], *arguments: Any, limit: float = 3600) -> Run:
        """A module-level function. Its arguments and its result, `Run.value`, travel as JSON."""
        where = (function.__module__, function.__name__, json.dumps(arguments, default=str))
        return self.command(sys.executable, "-m", fresh.__name__, *where, limit=limit)

    def script(self, package: str, script: str, *arguments: Any, limit: float = 150) -> Run:
        """A file in peers/ that needs `package`."""
        if not self.version(package):
            return Run(problem="not installed")
        interpreter = self._r(package) if script.endswith(".R") else sys.executable
        return self.command(interpreter, HERE / "peers" / script, *arguments, limit=limit)

    def fit(self, case: Case, method: str, *, warm: bool = True, limit: float = 3600, **options: Any) -> Run:
        """`dgm.fit` with one worker, scored. Without `warm` the first fit is timed, which suits long ones."""
        options |= {"method": method}
        return self._scored(
            f"dgm {sorted(options.items())}",
            case,
            lambda edges: self.call(fresh.fit, case.data, edges, warm, options, limit=limit),
        )

    def peer(self, name: str, case: Case, setting: str = "", *, limit: float = 150) -> Run:
        """One of `PEERS`, scored. The header of its script explains `setting`."""
        package, script, method = PEERS[name]
        self.version(package)
        return self._scored(
            f"{name} {setting}",
            case,
            lambda edges: self.script(
                package, script, method, case.data, edges, *setting.split(), limit=limit
            ),
        )

    def _scored(self, label: str, case: Case, measure: Callable[[Path], Run]) -> Run:
        """Measure once, however many sections ask."""
        key = f"{case.name}: {label}"
        if key not in self._runs:
            print(f"  {key}", file=sys.stderr)
            path = self.folder / f"edges-{len(self._runs)}.csv"
            run = measure(path)
            if not run.problem:
                edges = read_edges(path)
                run = replace(run, cpu=run.value, edges=edges, scores=score(edges, case.truth))
            self._runs[key] = run
        return self._runs[key]
