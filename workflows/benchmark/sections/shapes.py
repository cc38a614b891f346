"""Every method on ten times the rows, ten times the columns, and awkward graphs."""

from collections.abc import Iterator

import numpy as np

import dgm
from dgm.methods.registry import METHODS
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import megabytes, seconds, table

TITLE = "Every method on other shapes"
ORDER = 91
ROWS, COLUMNS, LIMIT = 500, 300, 40


def shapes(seed: int) -> dict[str, np.ndarray]:
    def draw(**changes: float) -> np.ndarray:
        return dgm.simulate(seed=seed, **{"n": ROWS, "p": COLUMNS} | changes).data.to_numpy()

    usual, noise = draw(), np.random.default_rng(seed).normal(size=(ROWS, COLUMNS))
    half = usual[:, : COLUMNS // 2]
    return {
        "Usual": usual,
        "10 n": draw(n=10 * ROWS),
        "10 p": draw(p=10 * COLUMNS),
        "Degree 20": draw(n=10 * ROWS, degree=20),
        "One hub": np.column_stack([noise[:, 0], noise[:, 1:] + noise[:, :1] / 2]),
        "Near copies": np.hstack([half, half + noise[:, : COLUMNS // 2] / 100]),
    }


def run(bench: Bench) -> Iterator[str]:
    rows = {method: {"Method": f"`{method}`"} for method in METHODS}
    for number, (shape, data) in enumerate(shapes(bench.seed).items()):
        np.save(path := bench.folder / f"shape-{number}.npy", data)
        for method, row in rows.items():
            for repeat in range(2 if shape == "Usual" else 1):  # the first one compiles
                options = ("--method", method, "--out", bench.folder / f"shape-{number}-{method}-{repeat}")
                command = bench.dgm("fit", path, *options, "--workers", 1, limit=LIMIT)
            row[shape] = command.problem or f"{seconds(command)} s, {megabytes(command)} MB"
    yield (
        f"CPU time and peak memory of the whole command, with one worker, stopped after {LIMIT} s. The usual "
        f"table is a random graph with {ROWS} rows and {COLUMNS} columns; the dense one has ten times the "
        "rows. The hub is linked to every other column. About 0.6 s and 250 MB of each cell are start-up."
    )
    yield table(rows.values())
