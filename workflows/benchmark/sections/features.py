"""What the default method does beyond one graph: groups, modules, centralities, regulators and targets."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import dgm
from workflows.benchmark import cases, hard_cases, page
from workflows.benchmark.bench import Bench
from workflows.benchmark.catalogue import draw
from workflows.benchmark.fresh import timed
from workflows.benchmark.page import Row
from workflows.benchmark.scoring import adjusted_rand_index, false_share, overlap

DATA_SETS = 5
ROWS, GENES, REGULATORS = 500, 20_000, 1_500
LISTS = {"regulators": range(REGULATORS), "targets": [*range(5), *range(REGULATORS, REGULATORS + 15)]}
MEASURES = {
    "f1": "`two-groups`: F1 of the differences at `--fdr 0.1`",
    "false": "`two-groups`: the share of them that is false",
    "cost": "`two-groups`: CPU time over that of one fit to all the rows",
    "same": "`same-groups`: differences found, all of them false",
    "modules": "`modules`: adjusted Rand index of the modules found",
    "strength": "`ggm-hub-1000`: the share of 95% intervals that hold a variable's true strength",
}


def _findings(seed: int) -> dict[str, float]:
    fit = partial(dgm.fit, workers=1)
    table, truth = draw("two-groups", seed, "")
    seconds, result = timed(lambda: fit(table, groups="group"), enough=0)
    differences = result.differences(fdr=0.1)
    (modular, _), modules = hard_cases.with_modules(np.random.default_rng(seed))
    hubs, weights = cases.make("ggm-hub-1000", seed)
    nodes, strength = fit(hubs).nodes, np.abs(weights + weights.T).sum(axis=1).round(4)
    return {
        "f1": overlap(differences, truth),
        "false": false_share(differences, truth),
        "cost": seconds / timed(lambda: fit(table, drop="group"), enough=0)[0],
        "same": len(fit(draw("same-groups", seed, "")[0], groups="group").differences(fdr=0.1)),
        "modules": adjusted_rand_index(fit(modular).nodes["module"], modules),
        "strength": ((nodes.strength_lower <= strength) & (strength <= nodes.strength_upper)).mean(),
    }


def means(seed: int) -> dict[str, float]:
    return pd.DataFrame(map(_findings, range(seed, seed + DATA_SETS))).mean().to_dict()


def findings(bench: Bench) -> Iterator[Row]:
    run = bench.call(means, bench.seed)
    return ({"Measure": words, "Mean": f"{run[name]:.2f}"} for name, words in MEASURES.items())


def regulated(seed: int, option: str) -> dict[str, float]:
    """Each gene that is no regulator has two for parents. A list is judged by the edges that touch it."""
    rng = np.random.default_rng(seed)
    x, pairs = rng.normal(size=(ROWS, GENES)), []
    for gene in range(REGULATORS, GENES):
        parents = rng.choice(REGULATORS, 2, replace=False)
        x[:, gene] += x[:, parents] @ cases.signed(rng, 2, 0.25, 0.6)
        pairs += [(f"v{parent}", f"v{gene}") for parent in parents]
    lists = {name: [f"v{j}" for j in numbers] for name, numbers in LISTS.items()}
    options = {option: lists[option]} if option else {}
    seconds, result = timed(lambda: dgm.fit(x, workers=1, **options))
    both = result.edges()[["source", "target"]], pd.DataFrame(pairs, columns=["source", "target"])
    return {"cpu": seconds} | {
        name: overlap(*(edges[edges.isin(names).any(axis=1)] for edges in both))
        for name, names in (options or lists).items()
    }


def lists(bench: Bench) -> Iterator[Row]:
    for option in (*LISTS, ""):
        run = bench.call(regulated, bench.seed, option)
        row = {"Fit": f"`--{option}`" if option else "The whole graph", "CPU s": page.seconds(run)}
        yield row | {f"F1 of the {name}' edges": run[name] for name in LISTS}
