"""`quasi-bayes` with no options, on Gaussian data."""

from collections.abc import Iterator

import numpy as np

import dgm
from workflows.benchmark import cases
from workflows.benchmark.bench import Bench
from workflows.benchmark.cells import compared, speedup, table, target

TITLE = "Gaussian graphs: quasi-bayes"
ORDER = 10

# BDgraph's iterations, edges flipped per step and edge prior; then glmnet's EBIC gamma and rule.
# These are the settings that scored best against the truth, which favours the peers.
SETTINGS = {
    "ggm-random-100": ("10000,1,0.002", "0.25,and"),
    "ggm-band-200": ("10000,1,0.001", "0.25,and"),
    "ggm-hub-500": ("4000,1,0.004", "0.25,or"),
    "ggm-random-1000": ("3000,1,0.0002", "0.25,and"),
    "ggm-hub-1000": ("3000,1,0.0002", "0.25,and"),
}
ERRORS = {"ggm-random-100": 0.17, "ggm-hub-500": 0.23, "ggm-random-1000": 0.22}
REPLICATES = 5


def calibration(name: str, first_seed: int) -> dict[str, float]:
    """Means over fresh data sets, each from its own graph."""
    rows = []
    for seed in range(first_seed, first_seed + REPLICATES):
        data, truth = cases.make(name, seed)
        result = dgm.fit(data, workers=1)
        cut, found = result.cut(fdr=0.1), result.cut()
        true = truth[found.source, found.target]
        covered = ((found.lower <= true) & (true <= found.upper))[true != 0]
        # The cases' precision matrices have one value all along the diagonal, which the data reveals.
        unit = np.eye(len(truth)) - truth - truth.T
        precision = unit * np.einsum("ij,ij->", data @ unit, data) ** -1 * data.size
        error = np.linalg.norm(result.precision() - precision) / np.linalg.norm(precision)
        rows.append((np.mean(truth[cut.source, cut.target] == 0), covered.mean(), error))
    return dict(zip(("fdr", "coverage", "error"), np.mean(rows, axis=0), strict=True))


def noise_edges(n: int, seed: int) -> int:
    return len(dgm.fit(np.random.default_rng(seed).normal(size=(n, 1_000)), workers=1).edges())


def run(bench: Bench) -> Iterator[str]:
    rows, targets, leads = [], [], []
    for name, (bdgraph, glmnet) in SETTINGS.items():
        case = bench.case(name)
        ours = bench.fit(case, "quasi-bayes")
        peers = {
            f"BDgraph mpl ({bdgraph})": (rival := bench.peer("bdgraph-mpl", case, bdgraph)),
            "glmnet neighbourhoods": bench.peer("glmnet-mb", case, glmnet),
            "corpcor": bench.peer("corpcor", case),
        }
        rows += compared(name, ours, peers, f1="F1", average_precision="AP")
        f1, precision = (
            ours[score] - np.fmax.reduce([peer[score] for peer in peers.values()])
            for score in ("f1", "average_precision")
        )
        leads.append(precision)
        targets += [
            target(f"{name}: F1 less the best peer's", f1, at_least=-0.02),
            target(f"{name}: AP less the best peer's", precision, at_least=-0.005),
        ]
        if name.endswith("-1000"):
            commands = [bench.dgm("fit", case.data, "--out", bench.folder / f"{name}-{i}") for i in range(3)]
            wall = float(np.median([command.wall for command in commands]))
            targets += [
                target(f"{name}: BDgraph's CPU over dgm's", speedup(ours, rival), at_least=25),
                target(f"{name}: likewise, whole commands on the clock", rival.wall / wall, at_least=5),
                target(f"{name}: the command's peak MB", commands[0].memory / 1e6, at_most=600),
            ]
    yield "The peers have the settings that scored best against the truth; dgm has no option set."
    yield table(rows)

    fresh = {name: bench.call(calibration, name, 100 * bench.seed).value for name in SETTINGS}
    yield f"Means over {REPLICATES} further data sets. E is the precision matrix's relative Frobenius error."
    yield table(
        {"Case": name, "False share at `--fdr 0.1`": f["fdr"], "95% intervals' coverage": f["coverage"]}
        | ({"E": f["error"]} if name in ERRORS else {})
        for name, f in fresh.items()
    )
    false_share = float(np.mean([figures["fdr"] for figures in fresh.values()]))
    targets += [
        target("Mean lead in AP", float(np.mean(leads)), at_least=0),
        target("Mean false share at `--fdr 0.1`", false_share, at_most=0.12),
        target("Mean false share at `--fdr 0.1`", false_share, at_least=0.04),
        target("ggm-hub-1000: coverage", fresh["ggm-hub-1000"]["coverage"], at_least=0.9),
        *(target(f"{name}: E", fresh[name]["error"], at_most=bound) for name, bound in ERRORS.items()),
        *(
            target(
                f"Edges in noise, p = 1,000, n = {n}",
                bench.call(noise_edges, n, bench.seed).value,
                at_most=most,
            )
            for n, most in ((250, 2), (30, 5))
        ),
    ]
    yield table(targets)
