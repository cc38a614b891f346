"""The data sets, and the four estimators that are fitted to each."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dgm
from dgm.engine.files import atomic_write

OBSERVATIONS = 250
GRAPHS = {100: "random", 500: "hub", 1000: "random"}
L1_RATIO = 0.9


@dataclass(frozen=True)
class Study:
    name: str
    replicates: dict[int, int]  # by p
    iterations: int
    chains: int

    @property
    def data_sets(self) -> list[tuple[int, int]]:
        """Each is a size and a seed."""
        return [(p, seed) for p, count in self.replicates.items() for seed in range(count)]


FULL = Study("full", dict.fromkeys(GRAPHS, 20), 50_000, 2)
REDUCED = Study("reduced", {100: 20, 500: 5, 1000: 3}, 1_000, 1)


def result_path(folder: Path, p: int, seed: int) -> Path:
    return folder / f"p{p}-seed{seed}.json"


def run_data_set(study: Study, folder: Path, p: int, seed: int, workers: int | None) -> None:
    """Write the scores of one data set. The fits keep their runs, so that a stopped job resumes."""
    path = result_path(folder, p, seed)
    if path.exists():
        return
    simulation = dgm.simulate(graph=GRAPHS[p], p=p, n=OBSERVATIONS, seed=seed)
    envelope = {"sampler": "moreau-yosida", "iterations": study.iterations, "chains": study.chains}
    estimators: dict[str, dict[str, Any]] = {
        "known": envelope | {"diagonal": simulation.precision},
        "estimated": envelope,
        "collapsed": {},
        "glasso": {"method": "glasso", "l1_ratio": L1_RATIO},
    }
    scores = {}
    for name, options in estimators.items():
        start, run = time.process_time(), folder / "runs" / f"{path.stem}-{name}"
        result = dgm.fit(simulation.data, seed=seed, transform="none", workers=workers, out=run, **options)
        scores[name] = {"cpu": time.process_time() - start} | dgm.compare(result, simulation)
        if name == "known":
            truth = simulation.truth[["source", "target", "weight"]].rename(columns={"weight": "true"})
            edges = result.edges().merge(truth, how="outer").fillna({"true": 0})
    intervals = edges[["true", "lower", "upper"]].astype(object).where(edges.notna(), None).to_dict("list")
    with atomic_write(path) as file:
        file.write(json.dumps({"scores": scores, "intervals": intervals}).encode())
