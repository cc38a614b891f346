"""How time and memory grow with the table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dgm
from dgm.methods.registry import METHODS
from workflows.benchmark import page
from workflows.benchmark.bench import Bench, read_edges
from workflows.benchmark.fresh import timed
from workflows.benchmark.page import Row
from workflows.benchmark.scoring import overlap

BLOCK = 1_000  # columns in each independent part of a wide graph
FLOORS = [(500, 2_000), (500, 20_000)]
SIZES = [(500, 20_000), (500, 100_000), (1_000_000, 200)]
WIDE_DAG = {"n": 1_000, "p": 10_000, "degree": 3}
CELLS, GENES, VARIABLE, BATCH = 100_000, 20_000, 2_000, 2_000
SHAPES = {
    "500 x 300": {"n": 500, "p": 300},
    "5,000 x 300": {"n": 5_000, "p": 300},
    "500 x 3,000": {"n": 500, "p": 3_000},
    "5,000 x 300, 20 neighbours each": {"n": 5_000, "p": 300, "degree": 20},
}


def fit(data: str, method: str) -> dict[str, float]:
    cells = np.load(data)
    return {"cpu": timed(lambda: dgm.fit(cells, method, workers=1), enough=0.5)[0]}


def product(data: str) -> dict[str, float]:
    """Every column with every column, in single precision and in blocks that are not kept."""
    columns = np.load(data).T.astype(np.float32, order="C")

    def multiply() -> None:
        for start in range(0, len(columns), 256):
            np.matmul(columns[start : start + 256], columns.T)

    return {"cpu": timed(multiply, enough=3)[0]}


def _simulate(bench: Bench, model: str, **sizes: Any) -> Path:
    folder = bench.folder / "-".join(map(str, [model, *sizes.values()]))
    if not folder.exists():
        dgm.simulate(model, seed=bench.seed, out=folder, format="npy", **sizes)
    return folder / "data.npy"


def floor(bench: Bench) -> Iterator[Row]:
    for n, p in FLOORS:
        data = _simulate(bench, "gaussian", n=n, p=p, block=BLOCK)
        ours, least = bench.call(fit, data, "quasi-bayes"), bench.call(product, data)
        row = {
            "Table": f"{n:,} x {p:,}",
            "Fit, CPU s": page.seconds(ours),
            "Product, CPU s": page.seconds(least),
        }
        yield row | {"Ratio": page.figure(ours["cpu"] / least["cpu"])}


def _command(bench: Bench, data: Path, *options: object) -> Row:
    """The whole command, and its accuracy against the truth that lies beside the data."""
    out = data.with_name("-".join(map(str, ["run", *options])))
    run = bench.dgm("fit", data, *options, "--out", out)
    row: Row = {"Seconds": page.seconds(run, "wall"), "CPU s": page.seconds(run)}
    if run.problem:
        return row
    f1 = overlap(read_edges(out / "edges.csv"), read_edges(data.with_name("truth.csv")))
    return row | {"Peak GB": page.figure(run["bytes"] / 1e9), "F1": f1}


def default_method(bench: Bench) -> Iterator[Row]:
    _command(bench, _simulate(bench, "gaussian", n=100, p=5 * BLOCK, block=BLOCK))  # so that nothing compiles
    for n, p in SIZES:
        data = _simulate(bench, "gaussian", n=n, p=p, block=min(p, BLOCK))
        yield {"Table": f"{n:,} x {p:,}"} | _command(bench, data, "--workers", 2)


def _write_cells(folder: Path, seed: int) -> Path:
    """Poisson counts. The log rates of the variable genes form a chain, and the other genes' are constant."""
    import anndata
    from scipy import signal, sparse

    rng = np.random.default_rng(seed)
    depth = rng.lognormal(0, 0.4, (BATCH, 1))
    # To save time the other genes are drawn once, and those with the same mean swap places in each batch.
    alike = np.arange(GENES - VARIABLE).reshape(-1, CELLS // BATCH)
    means = rng.lognormal(-4, 1.5, len(alike)).repeat(alike.shape[1])
    others = sparse.csr_matrix(rng.poisson(depth * means).astype("f4"))
    level, batches = rng.lognormal(-1.5, 1, VARIABLE), []
    for k in range(CELLS // BATCH):
        logs = signal.lfilter([0.8], [1, -0.6], rng.normal(size=(BATCH, VARIABLE)))
        counts = rng.poisson(depth * level * np.exp(logs - 0.5)).astype("f4")
        swapped = others[:, np.roll(alike, k, axis=1).ravel()]
        batches.append(sparse.hstack([sparse.csr_matrix(counts), swapped], "csr"))
    folder.mkdir()
    chain = pd.DataFrame({"source": range(VARIABLE - 1), "target": range(1, VARIABLE)})
    chain.to_csv(folder / "truth.csv", index=False)
    with pd.option_context("future.infer_string", False):
        anndata.AnnData(sparse.vstack(batches, "csr")).write_h5ad(folder / "cells.h5ad")
    return folder / "cells.h5ad"


def other_jobs(bench: Bench) -> Iterator[Row]:
    dag, size = _simulate(bench, "dag", **WIDE_DAG), "A DAG, {n:,} x {p:,}".format(**WIDE_DAG)
    cells = _write_cells(bench.folder / "cells", bench.seed)
    for table, data, *options in [
        (size, dag, "--method", "pc"),
        (size, dag, "--method", "search"),
        (f"Counts in `.h5ad`, {CELLS:,} x {GENES:,}", cells, "--most-variable", str(VARIABLE)),
    ]:
        row = {"Table": table, "Options": f"`{' '.join(options)}`"}
        yield row | _command(bench, data, *options, "--workers", 1)


def shapes(bench: Bench) -> Iterator[Row]:
    tables = {shape: _simulate(bench, "gaussian", **sizes) for shape, sizes in SHAPES.items()}
    small = _simulate(bench, "gaussian", n=100, p=20)
    for method in (name for name in METHODS if name != "dag-mcmc"):
        bench.call(fit, small, method)  # so that compiling does not count against the limit
        yield {"Method": f"`{method}`"} | {
            shape: page.seconds(bench.call(fit, data, method, limit=bench.limit / 2))
            for shape, data in tables.items()
        }
