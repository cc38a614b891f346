"""Studies of many genes: a large single-cell file, regulators and targets."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from workflows.benchmark import fresh
from workflows.benchmark.bench import Bench, read_edges
from workflows.benchmark.cells import figure, megabytes, seconds, table, target

TITLE = "Studies of many genes"
ORDER = 75

CELLS, GENES, VARIABLE, BLOCK = 100_000, 20_000, 2_000, 2_000
ROWS, REGULATORS = 500, 1_500
TARGETS = [*range(5), *range(REGULATORS, REGULATORS + 15)]  # the first five are hubs


def write_cells(path: str, seed: int) -> int:
    """Poisson counts. The log rates of the variable genes form a chain, and the other genes' are constant."""
    import anndata
    import pandas as pd
    from scipy import signal, sparse

    rng = np.random.default_rng(seed)
    depth = rng.lognormal(0, 0.4, (BLOCK, 1))
    # To save time the other genes are drawn once, and those with the same mean swap places in each block.
    alike = np.arange(GENES - VARIABLE).reshape(-1, CELLS // BLOCK)
    means = rng.lognormal(-4, 1.5, len(alike)).repeat(alike.shape[1])
    others = sparse.csr_matrix(rng.poisson(depth * means).astype("f4"))
    level, blocks = rng.lognormal(-1.5, 1, VARIABLE), []
    for k in range(CELLS // BLOCK):
        logs = signal.lfilter([0.8], [1, -0.6], rng.normal(size=(BLOCK, VARIABLE)))
        counts = rng.poisson(depth * level * np.exp(logs - 0.5)).astype("f4")
        swapped = others[:, np.roll(alike, k, axis=1).ravel()]
        blocks.append(sparse.hstack([sparse.csr_matrix(counts), swapped], "csr"))
    with pd.option_context("future.infer_string", False):
        data = anndata.AnnData(sparse.vstack(blocks, "csr"))
        data.write_h5ad(path)
    return data.X.nnz


def regulated(seed: int, names: list[str]) -> dict[str, dict[str, float]]:
    """Each gene that is no regulator has two for parents. `names` says which fits to time."""
    import dgm

    rng = np.random.default_rng(seed)
    x, true = rng.normal(size=(ROWS, GENES)), set()
    for gene in range(REGULATORS, GENES):
        parents = rng.choice(REGULATORS, 2, replace=False)
        x[:, gene] += x[:, parents] @ (rng.uniform(0.25, 0.6, 2) * rng.choice([-1, 1], 2))
        true |= {(int(parent), gene) for parent in parents}
    lists = {"regulators": range(REGULATORS), "targets": TARGETS}
    dgm.fit(x[:60, :3_100], workers=1, targets=["v0"])  # loads the kernels
    figures = {}
    for name in names:
        options = {name: [f"v{j}" for j in lists[name]]} if name in lists else {}
        cpu, result = fresh.cpu_seconds(lambda o=options: dgm.fit(x, workers=1, **o), warm=False)
        ends = result.edges()[["source", "target"]].map(lambda name: int(name[1:])).to_numpy()
        found = set(map(tuple, np.sort(ends).tolist()))
        figures[name] = {"CPU s": cpu}
        for among, listed in lists.items():
            if name in (among, "whole"):
                ours, theirs = (
                    {e for e in edges if e[0] in listed or e[1] in listed} for edges in (found, true)
                )
                figures[name][f"F1, edges of the {among}"] = (
                    2 * len(ours & theirs) / (len(ours) + len(theirs))
                )
    return figures


def _single_cells(bench: Bench) -> Iterator[str]:
    path, out = Path(bench.folder, "cells.h5ad"), bench.folder / "cells"
    if (stored := bench.call(write_cells, path, bench.seed).value) is None:
        return
    run = bench.dgm("fit", path, "--most-variable", VARIABLE, "--workers", 2, "--out", out)
    path.unlink()
    row = {"Wall s": figure(run.wall), "CPU s": seconds(run), "Peak MB": megabytes(run)}
    if not run.problem:
        ends = np.sort(read_edges(out / "edges.csv")[["source", "target"]].astype(int).to_numpy())
        right = np.sum((ends[:, 1] == ends[:, 0] + 1) & (ends[:, 1] < VARIABLE))
        row |= {"F1": figure(2 * right / (len(ends) + VARIABLE - 1))}
    yield (
        f"`dgm fit --most-variable {VARIABLE} --workers 2` on an `.h5ad` file of {CELLS:,} cells and "
        f"{GENES:,} genes, with {stored:,} counts above 0. The variable genes form a chain."
    )
    yield table([row])
    yield table([target("Wall s", run.wall, at_most=120), target("Peak GB", run.memory / 1e9, at_most=4)])


def _regulators(bench: Bench) -> Iterator[str]:
    if not (fits := bench.call(regulated, bench.seed, ["whole", "regulators", "targets"]).value):
        return
    yield (
        f"{ROWS} rows of {GENES:,} genes, each with two parents among {REGULATORS:,} regulators. "
        f"Five of the {len(TARGETS)} targets are regulators. The table is in memory."
    )
    yield table({"Fit": name} | figures for name, figures in fits.items())
    share = fits["regulators"]["CPU s"] / fits["whole"]["CPU s"]
    yield table(
        [
            target("Regulators: share of the whole fit's time", share, at_most=1 / 3),
            target("Targets: CPU s", fits["targets"]["CPU s"], at_most=3),
        ]
    )


def run(bench: Bench) -> Iterator[str]:
    yield from _single_cells(bench)
    yield from _regulators(bench)
