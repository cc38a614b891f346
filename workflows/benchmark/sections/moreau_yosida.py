"""The Moreau-Yosida sampler: whole commands on two cores, beside its start and the collapsed sampler."""

from collections.abc import Iterator
from math import nan

import pandas as pd

import dgm
from workflows.benchmark.bench import Bench, Case, Run
from workflows.benchmark.cells import figure, megabytes, seconds, table, target

TITLE = "The Moreau-Yosida sampler"
ORDER = 20

SAMPLER = ("--sampler", "moreau-yosida", "--workers", 2)


def _measure(bench: Bench, case: Case, *options: object) -> tuple[Run, dict[str, float]]:
    out = bench.folder / f"moreau-yosida-{case.name}"
    run = bench.dgm("fit", case.data, "--out", out, *SAMPLER, *options)
    start = {"Lasso F1": bench.fit(case, "lasso")["f1"], "Collapsed F1": bench.fit(case, "quasi-bayes")["f1"]}
    if run.problem:
        return run, {"F1": nan, "R-hat": nan} | start
    result = dgm.load(out)
    scores = dgm.compare(result, case.truth)
    ends = ({"source": "node", "target": "neighbour"}, {"source": "neighbour", "target": "node"})
    true = pd.concat(case.truth.rename(columns=names) for names in ends).merge(
        result.tables["neighbourhoods"]
    )
    return run, {"F1": scores["f1"], "AP": scores["average_precision"], "R-hat": true.rhat.max()} | start


def run(bench: Bench) -> Iterator[str]:
    yield (
        "Each row is the whole command, already compiled, with two workers and two chains started apart. "
        "R-hat is the largest among the true edges. The lasso is the sampler's default start. "
        "None of the peers has this sampler."
    )
    warm_up = bench.case("ggm-random-100").data
    bench.dgm("fit", warm_up, "--out", bench.folder / "moreau-yosida-warm-up", *SAMPLER, "--iterations", 50)
    settings = {"ggm-random-100": ("--iterations", 50_000, "--start", "empty"), "ggm-random-1000": ()}
    settings |= dict.fromkeys(["ggm-band-200", "ising-100", *["ggm-hub-500", "ising-1000"] * bench.full], ())
    measured = {name: _measure(bench, bench.case(name), *options) for name, options in settings.items()}
    yield table(
        {"Case": name, "Options": " ".join(map(str, settings[name])) or "none"}
        | scores
        | {"Wall s": figure(run.wall), "CPU s": seconds(run), "Peak MB": megabytes(run)}
        for name, (run, scores) in measured.items()
    )
    (long, small), (default, large) = measured["ggm-random-100"], measured["ggm-random-1000"]
    yield table(
        [
            target("p = 100, 50,000 iterations: seconds", long.wall, at_most=30),
            target("p = 100: F1 from an empty start", small["F1"], at_least=0.93),
            target("p = 100: R-hat of the true edges", small["R-hat"], at_most=1.1),
            target("p = 1,000, default length: seconds", default.wall, at_most=300),
            target("p = 1,000: F1", large["F1"], at_least=0.85),
            target("p = 1,000: F1 gained on the lasso start", large["F1"] - large["Lasso F1"], at_least=0),
        ]
    )
