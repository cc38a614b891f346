"""Effects against the truth of simulated models, and the speed of prediction."""

import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

import dgm
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import figure, table, target
from workflows.benchmark.fresh import cpu_seconds
from workflows.benchmark.structural import Structural

TITLE, ORDER = "Effects and prediction", 65

METHODS = ("search", "dag-mcmc", "pc")
MODELS, ROWS, PREDICTED = 100, 2_000, 100_000


def fitted(model: Structural, data: pd.DataFrame, method: str, tiers: bool) -> dgm.Result:
    with warnings.catch_warnings(action="ignore", category=dgm.DgmWarning):
        return dgm.fit(data, method, workers=1, knowledge={"tiers": model.names} if tiers else None)


def treatment(method: str, seed: int) -> list[float]:
    """The mean number of arcs, and the mean effect."""
    model = Structural.treatment()
    runs = [fitted(model, model.table(5000, np.random.default_rng(seed + i)), method, True) for i in range(5)]
    return np.mean(
        [(run.edges()["directed"].sum(), run.effect("v1", "v2").effect) for run in runs], 0
    ).tolist()


def coverage(method: str, tiers: bool, seed: int, models: int = MODELS) -> dict[str, float]:
    records = []
    for rng in map(np.random.default_rng, range(seed, seed + models)):
        while not len((model := Structural.draw(rng)).connected_pairs()):
            pass
        cause, outcome = rng.choice(model.connected_pairs())
        result, start = fitted(model, model.table(ROWS, rng), method, tiers), time.process_time()
        ends = {"start": 0, "end": 1} if model.kinds[cause] == "continuous" else {}
        found = result.effect(model.names[cause], model.names[outcome], **ends)
        seconds, truth = time.process_time() - start, model.effect(cause, outcome)
        covered, error = found.lower <= truth <= found.upper, abs(found.effect - truth)
        records.append((covered, found.sign != "unknown", error, found.upper - found.lower, seconds))
    figures = pd.DataFrame(records, columns=["covered", "signed", "error", "width", "seconds"], dtype=float)
    return figures.median().to_dict() | figures[["covered", "signed"]].sum().to_dict()


def prediction(path: str, variable: str, missing: float) -> float:
    network = dgm.read_network(path)
    data = network.sample(PREDICTED)
    data = data.mask(np.random.default_rng(0).random(data.shape) < missing)
    return cpu_seconds(lambda: network.predict(data, variable))[0]


def treatments(bench: Bench, targets: list[dict]) -> Iterator[dict]:
    truth = Structural.treatment().effect(1, 2)
    for method in METHODS:
        arcs, effect = bench.call(treatment, method, bench.seed).value
        targets.append(
            target(f"{method}: error in the treatment's effect", abs(effect - truth), at_most=0.02)
        )
        yield {
            "Method": method,
            "Arcs, of 3": f"{arcs:g}",
            "Effect": f"{effect:.3f}",
            "Truth": f"{truth:.3f}",
        }


def coverages(bench: Bench, targets: list[dict]) -> Iterator[dict]:
    for method in METHODS:
        for tiers in (True, False):
            found = bench.call(coverage, method, tiers, bench.seed).value
            if tiers:
                targets.append(target(f"{method}: intervals that cover", found["covered"], at_least=88))
            yield {
                "Method": method,
                "Order known": "yes" if tiers else "no",
                "Intervals that cover": f"{found['covered']:g}",
                "Signs told": f"{found['signed']:g}",
                "Median error": figure(found["error"]),
                "Median width": figure(found["width"]),
                "CPU s for an effect": figure(found["seconds"]),
            }


def predictions(bench: Bench, targets: list[dict]) -> Iterator[dict]:
    for missing in (0, 0.1, 0.5) if (path := bench.bif("alarm")) else ():
        seconds = {
            name: bench.call(prediction, path, name, missing).value for name in ("HYPOVOLEMIA", "VENTLUNG")
        }
        if not missing:
            targets.append(target("Alarm: CPU s to predict complete rows", max(seconds.values()), at_most=1))
        yield {"Missing cells": f"{missing:.0%}"} | {name: figure(x) for name, x in seconds.items()}


def run(bench: Bench) -> Iterator[str]:
    targets: list[dict] = []
    yield (
        "The sicker are treated more often, and treatment lowers the risk of death. With the order of the "
        "three variables as tiers, the means over five tables of 5,000 rows:"
    )
    yield table(treatments(bench, targets))
    yield (
        f"95% intervals in {MODELS} models of 8 continuous, binary, ordinal and nominal variables, with "
        f"{ROWS:,} rows each. The pair is drawn among those that a path joins, and the graph is learned."
    )
    yield table(coverages(bench, targets))
    yield f"CPU seconds to predict one variable in {PREDICTED:,} rows of Alarm, held in a data frame:"
    yield table(predictions(bench, targets))
    yield table(targets)
