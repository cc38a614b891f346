"""`dag-mcmc`: its accuracy, and how well its chains agree."""

from collections.abc import Iterator

import dgm
from workflows.benchmark import page
from workflows.benchmark.bench import Bench
from workflows.benchmark.catalogue import at_hand, draw
from workflows.benchmark.page import Row
from workflows.benchmark.scoring import overlap

CASES = ("alarm-2000", "dag-100", "dag-1000")


def agreement(bench: Bench) -> Iterator[Row]:
    for case in CASES:
        if not at_hand(case, bench.networks):
            continue
        table, truth = draw(case, bench.seed, bench.networks)
        data, out = bench.folder / f"{case}.csv", bench.folder / f"posterior-{case}"
        table.to_csv(data, index=False, float_format="%.7g")
        options = "--method", "dag-mcmc", "--workers", 2
        bench.dgm("fit", data, *options, "--iterations", 20, "--out", f"{out}-compiled")
        run = bench.dgm("fit", data, *options, "--out", out, limit=4 * bench.limit)
        row: Row = {"Case": f"`{case}`", "Seconds": page.seconds(run, "wall")}
        if not run.problem:
            result = dgm.load(out)
            row |= {"F1": overlap(result.edges(), truth), "Chains agree": result.info["agreement"]}
        yield row
