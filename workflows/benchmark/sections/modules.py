"""How well modules are found, and how often the centralities' intervals hold the truth."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from workflows.benchmark import cases, hard_cases
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import table, target
from workflows.benchmark.fresh import cpu_seconds

TITLE = "Modules and central variables"
ORDER = 78
SEEDS = 5


def adjusted_rand_index(found: pd.Series, truth: np.ndarray) -> float:
    """Hubert and Arabie (1985)."""
    counts = pd.crosstab(found, truth).to_numpy()
    both, rows, columns, pairs = (
        np.sum(each * (each - 1) / 2)
        for each in (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    )
    chance = rows * columns / pairs
    return float((both - chance) / ((rows + columns) / 2 - chance))


def module_agreement(seed: int) -> list[float]:
    import dgm

    drawn = (hard_cases.with_modules(np.random.default_rng(seed + k)) for k in range(SEEDS))
    return [adjusted_rand_index(dgm.fit(case[0], workers=1).nodes["module"], truth) for case, truth in drawn]


def coverage(case: str, seed: int) -> dict[str, float]:
    import dgm

    rows = []
    for k in range(SEEDS):
        x, half = cases.make(case, seed + k)
        result, weight = dgm.fit(x, workers=1), half + half.T
        milliseconds = 1000 * cpu_seconds(partial(getattr, result, "nodes"), warm=False)[0]
        nodes, strength = result.nodes, np.abs(weight).sum(axis=1)
        truths = {
            "degree": np.count_nonzero(weight, axis=1),
            "strength": strength,
            "expected_influence": weight.sum(axis=1),
            "predictability": 1 - 1 / np.linalg.inv(np.eye(len(weight)) - weight).diagonal(),
        }
        row = {
            name: (
                (nodes[f"{name}_lower"] <= true.round(4)) & (true.round(4) <= nodes[f"{name}_upper"])
            ).mean()
            for name, true in truths.items()
        }
        named = (nodes["hub_probability"] >= 0.95).to_numpy()
        false = strength[named] < np.quantile(strength, 0.95)
        rows.append(row | {"hubs": named.sum(), "false": false.sum(), "ms": milliseconds})
    return pd.DataFrame(rows).mean().to_dict()


def run(bench: Bench) -> Iterator[str]:
    agreement = bench.call(module_agreement, bench.seed).value
    yield (
        f"In `modules`, 500 variables fall into 10 groups with a hidden factor each. Over {SEEDS} seeds, "
        f"the default fit's modules match them with an adjusted Rand index of {min(agreement):.3f} or more."
    )
    figures = {
        case: bench.call(coverage, case, bench.seed).value
        for case in ("ggm-hub-1000", "ggm-random-1000", "ggm-band-200")
    }
    yield (
        f"The share of variables whose 95% interval holds the true value, over {SEEDS} seeds. Hubs "
        "have a `hub_probability` of 0.95 or more. The time is that of `result.nodes`, modules included."
    )
    names = ("degree", "strength", "expected_influence", "predictability")
    yield table(
        {"Case": case}
        | {f"`{name}`": f"{found[name]:.3f}" for name in names}
        | {"Hubs named": f"{found['hubs']:.1f}", "Of them false": f"{found['false']:.1f}"}
        | {"CPU ms": f"{found['ms']:.0f}"}
        for case, found in figures.items()
    )
    yield table(
        [
            target("Adjusted Rand index on `modules`, in the worst seed", min(agreement), at_least=0.9),
            target(
                "Coverage of strength on ggm-hub-1000", figures["ggm-hub-1000"]["strength"], at_least=0.85
            ),
        ]
    )
