"""Effects and their intervals, against the truth of simulated models."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

import dgm
from workflows.benchmark.bench import Bench
from workflows.benchmark.page import Row
from workflows.benchmark.structural import Structural

METHODS, MODELS, ROWS = ("search", "pc"), 100, 2_000


def _trial(rng: np.random.Generator, methods: tuple[str, ...]) -> Iterator[dict]:
    """One model, and one pair of its variables that a path joins."""
    while not len((model := Structural.draw(rng)).connected_pairs()):
        pass
    cause, outcome = rng.choice(model.connected_pairs())
    table, truth = model.table(ROWS, rng), model.effect(cause, outcome)
    ends = {"start": 0, "end": 1} if model.kinds[cause] == "continuous" else {}
    for method in methods:
        for order, knowledge in {"yes": {"tiers": model.names}, "no": None}.items():
            with warnings.catch_warnings(action="ignore", category=dgm.DgmWarning):
                result = dgm.fit(table, method, workers=1, knowledge=knowledge)
                found = result.effect(model.names[cause], model.names[outcome], **ends)
            yield {"method": method, "order": order} | {
                "covered": found.lower <= truth <= found.upper,
                "signed": found.sign != "unknown",
                "error": abs(found.effect - truth),
                "width": found.upper - found.lower,
            }


def intervals(bench: Bench) -> Iterator[Row]:
    generators = map(np.random.default_rng, range(bench.seed, bench.seed + MODELS))
    trials = pd.DataFrame([trial for rng in generators for trial in _trial(rng, METHODS)])
    for (method, order), own in trials.groupby(["method", "order"], sort=False):
        yield {
            "Method": f"`{method}`",
            "Order known": order,
            "Intervals that cover": own.covered.sum(),
            "Signs told": own.signed.sum(),
            "Median error": own.error.median(),
            "Median width": own.width.median(),
        }
