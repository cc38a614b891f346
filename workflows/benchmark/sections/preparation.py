"""What awkward data costs in accuracy, and how quickly files are read."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from workflows.benchmark import cases, fresh
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import figure, megabytes, seconds, table, target, times

TITLE = "Reading and preparing data"
ORDER = 70

Spoil = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _dependent_missing(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Every other column has missing values only where the column before it is high."""
    chance = 0.4 * (np.roll(x, 1, axis=1) > 0) * (np.arange(x.shape[1]) % 2)
    return np.where(rng.random(x.shape) < chance, np.nan, x)


SPOILS: dict[str, Spoil] = {
    "clean": lambda x, _: x,
    "10% missing": lambda x, rng: np.where(rng.random(x.shape) < 0.1, np.nan, x),
    "10% missing, by another column": _dependent_missing,
    "30% missing": lambda x, rng: np.where(rng.random(x.shape) < 0.3, np.nan, x),
    "exponentiated": lambda x, _: np.exp(x),
    "1 cell in 1,000 times 100": lambda x, rng: np.where(rng.random(x.shape) < 0.001, 100 * x, x),
    "five-point items": lambda x, _: np.digitize(x / x.std(axis=0), [-1.2, -0.4, 0.4, 1.2]),
    "counts, two thirds zero": lambda x, _: np.floor(np.exp(1.2 * x / x.std(axis=0) - 0.5)),
}
# The most F1 that each may cost, on the hub case and on the band case.
ALLOWED = {
    "10% missing": (0.04, 0.08),
    "10% missing, by another column": (0.04, 0.08),
    "exponentiated": (0.03, 0.03),
    "1 cell in 1,000 times 100": (0.05, 0.05),
}


def accuracy(case: str, seed: int, fits: list[tuple[str, dict]]) -> list[dict[str, float]]:
    """F1, and the share of false edges at a false discovery rate of 0.1, for each spoiling and options."""
    import dgm

    x, truth = cases.make(case, seed)
    true = {frozenset((f"v{i}", f"v{j}")) for i, j in np.argwhere(truth)}
    figures = []
    for spoil, options in fits:
        result = dgm.fit(SPOILS[spoil](x, np.random.default_rng([seed, 1])), workers=1, **options)
        found, cut = (
            {frozenset(pair) for pair in zip(edges.source, edges.target, strict=True)}
            for edges in (result.edges(), result.edges(fdr=0.1))
        )
        f1 = 2 * len(found & true) / (len(found) + len(true))
        figures.append({"f1": f1, "false": len(cut - true) / max(len(cut), 1)})
    return figures


def poisson_edges(seed: int) -> int:
    import dgm

    return len(dgm.fit(np.random.default_rng(seed).poisson(0.05, (100, 1000)), workers=1).edges())


def reading_seconds(path: str) -> list[float]:
    import pandas as pd

    from dgm.data.options import ReadOptions
    from dgm.data.sources import open_table

    readers = (lambda: open_table(path, ReadOptions()), lambda: pd.read_csv(path))
    return [min(fresh.cpu_seconds(read)[0] for _ in range(2)) for read in readers]


def _robustness(bench: Bench) -> Iterator[str]:
    rows, targets, spoils = [], [], list(SPOILS)
    for k, case in enumerate(("ggm-hub-1000", "ggm-band-200")):
        figures = bench.call(accuracy, case, bench.seed, [(spoil, {}) for spoil in spoils]).value or []
        for spoil, one in zip(spoils, figures, strict=False):
            rows.append({"Case": case, "Data": spoil, "F1": one["f1"], "False at `--fdr 0.1`": one["false"]})
            if spoil in ALLOWED:
                loss = figures[0]["f1"] - one["f1"]
                targets.append(target(f"{case}, {spoil}: F1 lost", loss, at_most=ALLOWED[spoil][k]))
            if "missing" in spoil:
                targets.append(target(f"{case}, {spoil}: false at `--fdr 0.1`", one["false"], at_most=0.15))
    if (edges := bench.call(poisson_edges, bench.seed).value) is not None:
        targets.append(
            target("Edges among 1,000 independent Poisson(0.05) columns, n = 100", edges, at_most=5)
        )
    yield "The default method and options, on one data set spoiled in several ways."
    yield table(rows)
    yield table(targets)


def _write_csv(path: Path, n: int, p: int, seed: int) -> None:
    """Repeats of some rows, which are as slow to read as any others."""
    cells = np.random.default_rng(seed).normal(size=(min(n, 1_000_000 // p), p))
    lines = "".join(",".join(f"{x:.4f}" for x in row) + "\n" for row in cells.tolist())
    with path.open("w") as file:
        file.write(",".join(f"v{j}" for j in range(p)) + "\n")
        for _ in range(n // len(cells)):
            file.write(lines)


def _reading(bench: Bench) -> Iterator[str]:
    import shutil

    path, store, rows = bench.folder / "reading.csv", bench.folder / "reading.zarr", []
    for n, p in [(1000, 1000), (100, 20_000), (500, 100_000), (1_000_000 if bench.full else 200_000, 200)]:
        _write_csv(path, n, p, bench.seed)
        row = {"CSV file": f"{n:,} x {p:,}", "MB": figure(path.stat().st_size / 1e6)}
        if n * p <= 2_000_000 and (both := bench.call(reading_seconds, path).value):
            row |= {
                "Read and typed, CPU s": figure(both[0]),
                "pandas.read_csv over that": times(both[1] / both[0]),
            }
        run = bench.dgm("import", path, store)
        rows.append(row | {"`dgm import`, CPU s": seconds(run), "Peak MB": megabytes(run)})
        shutil.rmtree(store, ignore_errors=True)
    path.unlink()
    yield "Reading is timed warm, inside the process. `dgm import` is the whole command, with its start-up."
    yield table(rows)


def run(bench: Bench) -> Iterator[str]:
    yield from _robustness(bench)
    yield from _reading(bench)
