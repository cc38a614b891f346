"""The posterior over DAGs: its error where the exact one is known, and otherwise the chains' agreement."""

import json
from collections.abc import Iterator
from math import nan
from pathlib import Path

import numpy as np
import pandas as pd

import dgm
from workflows.benchmark.bench import Bench, read_edges
from workflows.benchmark.cells import figure, megabytes, table, target
from workflows.benchmark.scoring import score

TITLE = "A posterior over DAGs"
ORDER = 55

EXACT = ("--score", "bge", "--graph-prior", "uniform", "--transform", "none")


def run(bench: Bench) -> Iterator[str]:
    targets: list[dict] = []
    small = bench.custom_case("dag-20", lambda: _simulate(bench, n=100, p=20, degree=2))
    bench.dgm("fit", small.data, "--method", "dag-mcmc", "--out", bench.folder / "mcmc-compile")
    if bench.networks and (bench.networks / "edge_posteriors.json").is_file():
        yield (
            "Whole `dgm fit` commands with one worker and the default length, for the BGe score and the "
            "uniform prior. The error is the largest over all arcs, against the exact posterior."
        )
        yield table(_exact(bench, bench.networks, targets))

    rows = []
    dense = bench.custom_case("dag-30-dense", lambda: _simulate(bench, n=1000, p=30, degree=10))
    cases = [small, bench.network_case("alarm", 2_000), bench.case("dag-100")]
    for case in filter(None, cases + ([dense, bench.case("dag-1000")] if bench.full else [])):
        out = bench.folder / f"mcmc-{case.name}"
        whole = bench.dgm("fit", case.data, "--method", "dag-mcmc", "--workers", 1, "--out", out)
        info = {} if whole.problem else dgm.load(out).info
        f1 = nan if whole.problem else score(read_edges(out / "edges.csv"), case.truth)["f1"]
        agreement = info.get("agreement", nan)
        rows.append(
            {
                "Case": case.name,
                "Skeleton F1": f1,
                "Agreement": agreement,
                "Largest R-hat": info.get("rhat", nan),
            }
            | {"Iterations": figure(info.get("iterations", nan)), "Seconds": figure(whole.wall)}
            | {"Peak MB": megabytes(whole)}
        )
        if case.name == "dag-100":
            targets.append(target("dag-100: seconds", whole.wall, at_most=60))
            targets.append(target("dag-100: agreement", agreement, at_least=0.95))
            targets.append(target("dag-100: skeleton F1", f1, at_least=0.95))
    yield (
        "Whole commands with one worker and no other option. Agreement is the share of the arcs that any "
        "of the four chains puts above 0.5 on which all are within 0.1."
    )
    yield table(rows)
    yield table(targets)


def _simulate(bench: Bench, **sizes: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    drawn = dgm.simulate("dag", seed=bench.seed, **sizes)
    return drawn.data, drawn.truth


def _exact(bench: Bench, folder: Path, targets: list[dict]) -> list[dict]:
    cells = np.log(pd.read_csv(folder / "sachs_cytometry.csv"))
    tables = {"marks": pd.read_csv(folder / "marks.csv"), "sachs_853": cells.head(853), "sachs_7466": cells}
    rows = []
    for name, exact in json.loads((folder / "edge_posteriors.json").read_text()).items():
        data, out, error = bench.folder / f"mcmc-{name}.csv", bench.folder / f"mcmc-{name}", nan
        tables[name].to_csv(data, index=False)
        options = ("--method", "dag-mcmc", "--workers", 1, "--seed", bench.seed, *EXACT)
        whole = bench.dgm("fit", data, "--out", out, *options)
        if not whole.problem:
            found = (
                dgm.load(out).edges(threshold=0).pivot(index="source", columns="target", values="probability")
            )
            found = found.reindex(index=exact["nodes"], columns=exact["nodes"]).fillna(0)
            error = float(np.abs(found.to_numpy() - exact["edge_probability"]).max())
        rows.append(
            {"Data": name, "Error": error, "Seconds": figure(whole.wall), "Peak MB": megabytes(whole)}
        )
        targets.append(target(f"{name}: error", error, at_most=0.03))
        targets.append(target(f"{name}: seconds", whole.wall, at_most=10))
    return rows
