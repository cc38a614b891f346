"""The classical estimators beside the R packages and scikit-learn."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import dgm
from workflows.benchmark import fresh
from workflows.benchmark.bench import Bench, Case, Run
from workflows.benchmark.cells import compared, figure, seconds, speedup, table, target, times

TITLE = "The classical estimators"
ORDER = 30

# The rule that serves glmnet best on each case, judged against the truth.
RULES = {
    "ggm-random-100": "and",
    "ggm-band-200": "and",
    "ggm-hub-500": "or",
    "ggm-random-1000": "and",
    "ggm-hub-1000": "and",
}
PEER_OF = {"lasso": "glmnet-mb", "scaled-lasso": "glmnet-mb", "shrinkage": "corpcor", "glasso": "glasso"}
SPEEDUPS = {"lasso": 20, "shrinkage": 10}
PENALTIES = {"ggm-random-1000": 0.2, "ggm-hub-1000": 0.1}
SOLVERS = {"glasso": "one_glasso.R", "huge": "one_glasso.R", "scikit-learn": "one_glasso.py"}


def residual(data: Any, precision: np.ndarray, penalty: float, diagonal: bool = False) -> float:
    """The largest violation of the graphical lasso's optimality conditions."""
    precision = (precision + precision.T) / 2
    gap = np.linalg.inv(precision) - np.corrcoef(data, rowvar=False)
    bound = penalty * (1 - np.eye(len(gap)) * (not diagonal))
    return float(np.where(precision == 0, abs(gap) - bound, abs(gap - bound * np.sign(precision))).max())


def one_penalty(path: str, penalty: float, warm: bool = True) -> tuple[float, float]:
    """CPU seconds of the whole fit, and its residual."""
    data = pd.read_csv(path)
    options = {"method": "glasso", "penalty": penalty, "transform": "none", "workers": 1}
    cpu, result = fresh.cpu_seconds(lambda: dgm.fit(data, **options), warm=warm)
    sd = data.std().to_numpy()
    return cpu, residual(data, result.precision().toarray() * np.outer(sd, sd), penalty)


def _ours(bench: Bench, case: Case, penalty: float, warm: bool = True) -> tuple[Run, float]:
    run = bench.call(one_penalty, case.data, penalty, warm)
    cpu, gap = run.value or (np.nan, np.nan)
    return replace(run, cpu=cpu), gap


def _theirs(bench: Bench, case: Case, penalty: float, package: str) -> tuple[Run, float]:
    out = bench.folder / "precision.bin"
    run = bench.script(package, SOLVERS[package], package, case.data, penalty, out, limit=60)
    if run.problem:
        return run, np.nan
    data = pd.read_csv(case.data)
    precision = np.fromfile(out).reshape(data.shape[1], -1)
    return replace(run, cpu=run.value), residual(data, precision, penalty, diagonal=package == "huge")


def _defaults(bench: Bench, targets: list[dict]) -> Iterator[str]:
    yield "With no options. F1 is against the true graph; each peer has the setting that suits the case best."
    for method, name in PEER_OF.items():
        rows, gaps = [], []
        for case in map(bench.case, RULES):
            ours = bench.fit(case, method)
            peer = bench.peer(name, case, f"0.25,{RULES[case.name]}" if name == "glmnet-mb" else "")
            rows += compared(case.name, ours, {name: peer})
            gaps.append(peer["f1"] - ours["f1"])
            if method in SPEEDUPS and case.name in PENALTIES:
                what = f"`{method}`, {case.name}: CPU, {name} over dgm"
                targets.append(target(what, speedup(ours, peer), at_least=SPEEDUPS[method]))
        if method == "lasso":
            for case in map(bench.case, ["ising-100", "ising-1000"][: 1 + bench.full]):
                peers = {"glmnet-ising": bench.peer("glmnet-ising", case)}
                rows += compared(case.name, bench.fit(case, method), peers)
        targets.append(target(f"`{method}`: F1 behind {name}, worst case", float(np.max(gaps)), at_most=0.02))
        yield f"### `{method}`"
        yield table(rows)


def _solvers(bench: Bench, targets: list[dict]) -> Iterator[str]:
    yield "### `glasso` at one penalty"
    yield (
        "dgm's time is the whole fit, from the table; a peer's is its solver alone, from the correlations. "
        "The residual is recomputed from each tool's precision matrix. huge always penalises the diagonal, "
        "and is judged by that objective."
    )
    rows = []
    for name, penalty in PENALTIES.items():
        case = bench.case(name)
        ours, gap = _ours(bench, case, penalty)
        peers = {package: _theirs(bench, case, penalty, package) for package in SOLVERS}
        for tool, (run, own) in ({"**dgm**": (ours, gap)} | peers).items():
            row = {"Case": name, "Penalty": figure(penalty), "Tool": tool, "Residual": figure(own)}
            rows.append(row | {"CPU s": seconds(run), "CPU over dgm's": times(speedup(ours, run))})
        ratio = np.fmin.reduce([speedup(ours, run) for run, _ in peers.values()])
        least = np.fmin.reduce([own for _, own in peers.values()])
        targets.append(target(f"`glasso`, {name}: CPU, fastest peer over dgm", ratio, at_least=5))
        targets.append(target(f"`glasso`, {name}: residual, dgm over best peer", gap / least, at_most=1))
    yield table(rows)


def _awkward(bench: Bench) -> Iterator[str]:
    rng = np.random.default_rng(bench.seed)
    chain = rng.standard_normal((200, 100)).cumsum(axis=1)
    inputs = {
        "30 rows, 2,000 columns": (rng.standard_normal((30, 2000)), 0.3),
        "a random walk with every column twice": (np.c_[chain, chain], 0.1),
        "a random walk with scales from 1e-6 to 1e6": (chain * np.logspace(-6, 6, 100), 0.1),
    }
    rows = []
    for number, (what, (data, penalty)) in enumerate(inputs.items()):
        case = bench.custom_case(f"awkward-{number}", lambda data=data: (data, np.zeros((1, 1))))
        run, gap = _ours(bench, case, penalty, warm=False)
        rows.append(
            {"Input": what, "Penalty": figure(penalty), "Residual": figure(gap), "CPU s": seconds(run)}
        )
    yield "### `glasso` on awkward input"
    yield table(rows)


def run(bench: Bench) -> Iterator[str]:
    targets: list[dict] = []
    yield from _defaults(bench, targets)
    yield from _solvers(bench, targets)
    yield from _awkward(bench)
    yield "### Targets"
    yield table(targets)
