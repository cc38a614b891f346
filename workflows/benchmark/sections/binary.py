"""`quasi-bayes` with no options, on binary and mixed data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import dgm
from workflows.benchmark.bench import Bench, Case
from workflows.benchmark.cells import compared, speedup, table, target

TITLE = "Binary and mixed graphs: quasi-bayes"
ORDER = 15


def rare_noise_edges(seed: int) -> int:
    return len(dgm.fit(np.random.default_rng(seed).random((100, 1_000)) < 0.05, workers=1).edges())


def simulated(bench: Bench, name: str, model: str, **options: float) -> Case:
    def draw() -> tuple[pd.DataFrame, pd.DataFrame]:
        simulation = dgm.simulate(model, seed=bench.seed, **options)
        return simulation.data, simulation.truth

    return bench.custom_case(name, draw)


def run(bench: Bench) -> Iterator[str]:
    margins = {
        bench.case("ising-100"): None,
        bench.case("ising-1000"): None,
        simulated(bench, "rare-200", "ising", p=200, n=2_000, mean=0.05): 0,
        simulated(bench, "mixed-200", "mixed", p=200, n=500): 0,
    }
    rows, targets = [], []
    for case, margin in margins.items():
        ours = bench.fit(case, "quasi-bayes")
        peer = "glmnet-mixed" if case.name.startswith("mixed") else "glmnet-ising"
        rules = ("and",) if margin is None else ("and", "or")
        peers = {f"glmnet, {rule}": bench.peer(peer, case, f"0.25,{rule}") for rule in rules}
        rows += compared(case.name, ours, peers, f1="F1")
        if margin is not None:
            lead = ours["f1"] - np.fmax.reduce([run["f1"] for run in peers.values()])
            targets.append(target(f"{case.name}: F1 less glmnet's", lead, at_least=margin))
        if case.name == "ising-1000":
            found = case.truth.merge(ours.edges, "left", on=["source", "target"], suffixes=("_true", ""))
            error = np.sqrt(np.mean((found.weight.fillna(0) - found.weight_true) ** 2))
            targets += [
                target("ising-1000: F1", ours["f1"], at_least=0.985),
                target("ising-1000: root-mean-square error of the true couplings", error, at_most=0.2),
                target(
                    "ising-1000: glmnet's CPU over dgm's", speedup(ours, peers["glmnet, and"]), at_least=10
                ),
            ]
    yield "`rare-200` has means near 0.05 and 2,000 rows. `mixed-200` is half binary, with 500 rows."
    yield table(rows)
    edges = bench.call(rare_noise_edges, bench.seed).value
    yield table([*targets, target("Edges among independent rare columns, n = 100", edges, at_most=5)])
