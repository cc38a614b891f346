"""Exact inference, sampling and fitting on the standard networks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import dgm
from workflows.benchmark import page
from workflows.benchmark.bench import Bench, Run
from workflows.benchmark.fresh import timed
from workflows.benchmark.page import Row

OBSERVED = (0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 8, 8, 10, 10, 12, 15, 20, 25, 30)  # variables in each query
JOBS = [
    ("query", "alarm", len(OBSERVED)),
    ("query", "andes", len(OBSERVED)),
    ("sample", "alarm", 100_000),
    ("sample", "pigs", 100_000),
    ("fit", "alarm", 100_000),
    ("fit", "pigs", 5_000),
    ("fit", "pigs", 100_000),
]
WORDS = {"query": "Answer {:,} queries", "sample": "Sample {:,} rows", "fit": "Fit tables to {:,} rows"}
Questions = list[dict[str, str]]


def questions(path: Path, seed: int) -> Questions:
    """Evidence from sampled rows, so that it is possible."""
    network = dgm.read_network(path)
    rng, rows = np.random.default_rng(seed), network.sample(len(OBSERVED), seed=seed)
    return [
        {str(name): rows.at[i, name] for name in rng.permutation(network.names)[:count]}
        for i, count in enumerate(OBSERVED)
    ]


def query(path: str, asked: Questions) -> dict[str, float]:
    network = dgm.read_network(path)
    return {"cpu": timed(lambda: [network.query(given=given) for given in asked])[0]}


def pyagrum_query(path: str, asked: Questions) -> dict[str, float]:
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    network = pyagrum.loadBN(path)
    engine = pyagrum.LazyPropagation(network)

    def ask(given: dict[str, str]) -> list[np.ndarray]:
        engine.setEvidence(given)
        engine.makeInference()
        return [engine.posterior(name).toarray() for name in network.names()]

    return {"cpu": timed(lambda: list(map(ask, asked)))[0]}


def sample(path: str, rows: int) -> dict[str, float]:
    network = dgm.read_network(path)
    return {"cpu": timed(lambda: network.sample(rows))[0]}


def fit(path: str, rows: int) -> dict[str, float]:
    network = dgm.read_network(path)
    data = network.sample(rows)
    return {"cpu": timed(lambda: dgm.Network.fit(data, network.arcs))[0]}


def _runs(bench: Bench, job: str, path: Path, size: int) -> tuple[str, Run, Run]:
    if job != "query":
        ours = bench.call({"sample": sample, "fit": fit}[job], path, size)
        return "bnlearn", ours, bench.script("bnlearn", "networks.R", job, path, size)
    asked = questions(path, bench.seed)
    ours = bench.call(query, path, asked)
    if not bench.interpreter("pyagrum"):
        return "pyAgrum", ours, Run(problem="not installed")
    return "pyAgrum", ours, bench.call(pyagrum_query, path, asked)


def jobs(bench: Bench) -> Iterator[Row]:
    for job, network, size in JOBS:
        if (path := bench.networks / f"{network}.bif").is_file():
            rival, *runs = _runs(bench, job, path, size)
            yield {"Job": WORDS[job].format(size), "Network": network, "Rival": rival} | page.timing(*runs)
