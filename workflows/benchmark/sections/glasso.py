"""The graphical lasso's solver beside glassoFast, from the same correlations."""

from collections.abc import Iterator
from math import nan
from pathlib import Path

import numpy as np
import pandas as pd

import dgm
from dgm.methods.precision.glasso.options import GlassoOptions
from dgm.methods.precision.glasso.solver import Penalty, solve
from workflows.benchmark import cases, page
from workflows.benchmark.bench import Bench, Run
from workflows.benchmark.fresh import timed
from workflows.benchmark.page import Row
from workflows.benchmark.real_tables import real_table

TOLERANCE = 1e-5  # about where glassoFast stops
PENALTIES = [
    ("ggm-random-1000", 0.2),
    ("ggm-hub-1000", 0.1),
    ("ggm-hub-1000", 0.03),
    ("stocks", 0.1),
    ("all-1000", 0.4),
]


def _read(path: str | Path) -> np.ndarray:
    cells = np.fromfile(path)
    return cells.reshape(round(len(cells) ** 0.5), -1)


def solver(correlations: str, penalty: float, tolerance: float) -> dict[str, float]:
    matrix = _read(correlations)
    return {"cpu": timed(lambda: solve(matrix, Penalty(penalty), tolerance, GlassoOptions.iterations))[0]}


def fit(correlations: str, rows: int, penalty: float, tolerance: float, out: str) -> dict[str, float]:
    matrix, options = _read(correlations), {"covariance": rows, "penalty": penalty, "tolerance": tolerance}
    seconds, result = timed(lambda: dgm.fit(matrix, "glasso", workers=1, **options))
    result.precision().toarray().tofile(out)
    return {"cpu": seconds}


def residual(correlations: np.ndarray, precision: np.ndarray, penalty: float) -> float:
    """The largest violation of the optimality conditions."""
    gap, bound = np.linalg.inv(precision) - correlations, penalty * (1 - np.eye(len(precision)))
    return float(np.where(precision == 0, abs(gap) - bound, abs(gap - bound * np.sign(precision))).max())


def _both(bench: Bench, data: np.ndarray, penalty: float) -> Row:
    correlations = np.corrcoef(data, rowvar=False)
    given, out = bench.folder / "correlations.bin", bench.folder / "precision.bin"
    correlations.tofile(given)

    def checked(run: Run) -> tuple[Run, float]:
        return run, nan if run.problem else residual(correlations, _read(out), penalty)

    theirs, other = checked(bench.script("glassoFast", "glassofast.R", given, penalty, out))
    ours, own = checked(bench.call(fit, given, len(data), penalty, TOLERANCE, out))
    row = {"Residual": page.pair(f"{own:.0e}", f"{other:.0e}", other < own)} | page.timing(ours, theirs)
    tight = bench.call(fit, given, len(data), penalty, GlassoOptions.tolerance, out)
    alone = bench.call(solver, given, penalty, TOLERANCE)
    return row | {"dgm's solver alone": page.seconds(alone), "dgm's default tolerance": page.seconds(tight)}


def one_penalty(bench: Bench) -> Iterator[Row]:
    for name, penalty in PENALTIES:
        if name in cases.CASES:
            data = cases.make(name, bench.seed)[0]
        elif path := real_table(bench, name):
            data = pd.read_csv(path).to_numpy()
        else:
            continue
        row = {"Table": f"`{name}`", "Penalty": f"{penalty:g}"}
        yield row | _both(bench, data, penalty)
