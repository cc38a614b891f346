"""Exact inference, sampling and fitting on the standard networks, and exchange of files with the peers."""

from collections.abc import Callable, Iterator
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

import dgm
from workflows.benchmark.bench import Bench, Run
from workflows.benchmark.cells import figure, megabytes, table, target, times
from workflows.benchmark.fresh import cpu_seconds

TITLE, ORDER = "Queries and sampling", 60

OBSERVED = (0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 8, 8, 10, 10, 12, 15, 20, 25, 30)  # variables in each query
ROWS, FIT_ROWS, SLOW_PEER_ROWS = 100_000, 5_000, 10_000
Questions = list[dict[str, str]]


def questions(network: Any, seed: int) -> Questions:
    """Evidence from sampled rows, so that it is possible."""
    rng, rows = np.random.default_rng(seed), network.sample(len(OBSERVED), seed=seed)
    return [
        {str(name): rows.at[i, name] for name in rng.permutation(network.names)[:count]}
        for i, count in enumerate(OBSERVED)
    ]


def dgm_marginals(path: str, asked: Questions, reuse: bool) -> tuple[float, list[float]]:
    network = dgm.read_network(path)

    def ask(given: dict[str, str]) -> Any:
        if not reuse:
            vars(network).pop("_engine", None)
        return network.query(given=given)

    seconds, answers = cpu_seconds(lambda: list(map(ask, asked)))
    return seconds, [p for answer in answers for name in sorted(answer) for p in answer[name].values()]


def pyagrum_marginals(path: str, asked: Questions, reuse: bool) -> tuple[float, list[float]]:
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    network = pyagrum.loadBN(path)
    kept, names = pyagrum.LazyPropagation(network), sorted(network.names())

    def ask(given: dict[str, str]) -> list[list[float]]:
        engine = kept if reuse else pyagrum.LazyPropagation(network)
        engine.setEvidence(given)
        engine.makeInference()
        return [engine.posterior(name).toarray() for name in names]

    seconds, answers = cpu_seconds(lambda: list(map(ask, asked)))
    return seconds, [p for answer in answers for row in answer for p in row.tolist()]


def dgm_sample(path: str, rows: int) -> float:
    network = dgm.read_network(path)
    return cpu_seconds(lambda: network.sample(rows))[0]


def pyagrum_sample(path: str, rows: int) -> float:
    import pyagrum

    network = pyagrum.loadBN(path)
    generator = pyagrum.BNDatabaseGenerator(network)
    return cpu_seconds(lambda: generator.drawSamples(rows), warm=False)[0]


def dgm_fit(path: str, rows: int) -> float:
    network = dgm.read_network(path)
    data = network.sample(rows)
    return cpu_seconds(lambda: dgm.Network.fit(data, network.arcs))[0]


def pyagrum_copy(path: str, copy: str) -> None:
    import pyagrum

    pyagrum.saveBN(pyagrum.loadBN(path), copy, allowModificationWhenSaving=True)


def with_pyagrum(bench: Bench, function: Callable[..., Any], *arguments: Any) -> Run:
    return bench.call(function, *arguments) if bench.version("pyagrum") else Run(problem="not installed")


def seconds_of(run: Run) -> float:
    return nan if run.problem else run.value


def inference(bench: Bench, paths: dict[str, Path], targets: list[dict]) -> Iterator[dict]:
    for name, path in paths.items():
        asked, cpu = questions(dgm.read_network(path), bench.seed), {}
        for reuse in (True, False):
            runs = [bench.call(dgm_marginals, path, asked, reuse)]
            runs.append(with_pyagrum(bench, pyagrum_marginals, path, asked, reuse))
            (ours, found), (theirs, expected) = (run.value or (nan, nan) for run in runs)
            cpu[reuse] = ours, theirs
            yield {
                "Network": name,
                "Junction tree": "kept" if reuse else "built for each query",
                "dgm, ms": figure(1000 * ours / len(asked)),
                "pyAgrum, ms": figure(1000 * theirs / len(asked)),
                "Ratio": times(theirs / ours),
                "Largest difference": figure(np.abs(np.subtract(found, expected)).max()),
                "Peak MB, dgm / pyAgrum": " / ".join(map(megabytes, runs)),
            }
        best = min(theirs for _, theirs in cpu.values())
        targets.append(target(f"{name}: marginals, pyAgrum over dgm", best / cpu[True][0], at_least=3))


def sampling(bench: Bench, paths: dict[str, Path], targets: list[dict]) -> Iterator[dict]:
    for name, path in paths.items():
        ours = ROWS / seconds_of(bench.call(dgm_sample, path, ROWS))
        bnlearn = ROWS / seconds_of(bench.script("bnlearn", "networks.R", "sample", path, ROWS))
        pyagrum = SLOW_PEER_ROWS / seconds_of(with_pyagrum(bench, pyagrum_sample, path, SLOW_PEER_ROWS))
        ratio = float(ours / np.fmax(bnlearn, pyagrum))
        targets.append(target(f"{name}: sampling, dgm's rate over the fastest peer's", ratio, at_least=3))
        rates = {"dgm": figure(ours), "bnlearn": figure(bnlearn), "pyAgrum": figure(pyagrum)}
        yield {"Network": name, **rates, "Ratio to the fastest": times(ratio)}


def fitting(bench: Bench, path: Path) -> Iterator[dict]:
    for rows in (FIT_ROWS, ROWS):
        ours = seconds_of(bench.call(dgm_fit, path, rows))
        theirs = seconds_of(bench.script("bnlearn", "networks.R", "fit", path, rows))
        seconds = {"dgm, CPU s": figure(ours), "bnlearn, CPU s": figure(theirs)}
        yield {"Network": path.stem, "Rows": f"{rows:,}", **seconds, "Ratio": times(theirs / ours)}


def exchange(bench: Bench, paths: dict[str, Path]) -> Iterator[dict]:
    written, copy = bench.folder / "written.bif", bench.folder / "copy.bif"

    def difference(run: Run) -> str:
        if run.problem:
            return run.problem
        ours, back = dgm.read_network(written), dgm.read_network(copy)
        gaps = []
        for name, node in ours.nodes.items():
            axes = [*map(back[name].parents.index, node.parents), -1]
            gaps.append(np.abs(back[name].table.transpose(axes) - node.table).max())
        return figure(max(gaps))

    for name, path in paths.items():
        dgm.read_network(path).save(written)
        yield {
            "Network": name,
            "Through bnlearn": difference(bench.script("bnlearn", "networks.R", "copy", written, copy)),
            "Through pyAgrum": difference(with_pyagrum(bench, pyagrum_copy, written, copy)),
        }


def run(bench: Bench) -> Iterator[str]:
    def at_hand(*names: str) -> dict[str, Path]:
        return {name: path for name in names if (path := bench.bif(name))}

    targets: list[dict] = []
    yield (
        f"All posterior marginals: mean CPU milliseconds a query, over {len(OBSERVED)} queries with up to "
        f"{max(OBSERVED)} observed variables, beside pyAgrum's `LazyPropagation`. Both are the median of "
        "several passes. pyAgrum reads BIF in single precision, which explains the difference."
    )
    yield table(inference(bench, at_hand("alarm", "hepar2", "andes"), targets))
    yield "Forward sampling into memory, in rows per CPU second:"
    yield table(sampling(bench, at_hand("alarm", "andes", "pigs"), targets))
    for path in at_hand("pigs").values():
        yield "Fitting the tables of a given graph to a data frame, which dgm also checks and types:"
        yield table(fitting(bench, path))
    yield "dgm writes a BIF file, a peer reads and writes it, and dgm reads it. The largest change in a cell:"
    yield table(exchange(bench, at_hand("asia", "child", "alarm", "hepar2")))
    for path in at_hand("andes").values():
        whole = bench.dgm("query", path, "--json")
        yield f"The command `dgm query andes.bif` takes {figure(whole.wall)} s and {megabytes(whole)} MB."
    yield table(targets)
