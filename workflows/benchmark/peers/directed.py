"""Learn a Bayesian network with a Python peer: `python directed.py METHOD DATA.csv EDGES.csv`.

pc    causal-learn's stable PC, alpha 0.01, with Fisher's z or G^2
ghc   pyAgrum's greedy hill climbing with BIC (discrete data only)
miic  pyAgrum's MIIC with its default MDL correction (discrete data only)
flop  FLOP with 20 restarts and BIC's penalty doubled, as its authors advise
pcmci tigramite's PCMCI+ with partial correlations, alpha 0.01 and lags up to 2

Data are discrete unless a column holds fractions. Writes the CPDAG in the format of
scoring.py and prints the CPU seconds of the fit last.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

Edges = list[tuple[str, str, bool]]


def is_continuous(data: pd.DataFrame) -> bool:
    return bool((data.select_dtypes("float") % 1 != 0).any(axis=None))


def codes(data: pd.DataFrame) -> pd.DataFrame:
    return data.apply(lambda column: pd.factorize(column, sort=True)[0])


def timed(fit: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    result = fit()
    return result, time.process_time() - start


def causal_learn_pc(data: pd.DataFrame) -> tuple[Edges, float]:
    from causallearn.search.ConstraintBased.PC import pc

    x, test = (data, "fisherz") if is_continuous(data) else (codes(data), "gsq")
    result, seconds = timed(lambda: pc(x.to_numpy(), 0.01, test, stable=True, show_progress=False))
    marks = result.G.graph  # marks[i, j] is the end at i: -1 for a tail, 1 for a head
    edges = []
    for i, j in zip(*np.nonzero(np.triu(marks)), strict=True):
        source, target = (j, i) if marks[i, j] == 1 else (i, j)
        edges.append((data.columns[source], data.columns[target], marks[i, j] != marks[j, i]))
    return edges, seconds


def pyagrum(data: pd.DataFrame, *, miic: bool) -> tuple[Edges, float]:
    import pyagrum as gum

    if is_continuous(data):
        sys.exit("pyAgrum's learners need discrete data")
    gum.setNumberOfThreads(1)
    learner = gum.BNLearner(codes(data))
    learner.setNumberOfThreads(1)
    if miic:
        learner.useMIIC()
    else:
        learner.useGreedyHillClimbing()
        learner.useScoreBIC()
    dag, seconds = timed(learner.learnDAG)

    # EssentialGraph wants a network; only its arcs matter, so every variable is binary.
    network = gum.BayesNet()
    ids = {node: network.add(learner.nameFromId(node), 2) for node in dag.nodes()}
    for source, target in dag.arcs():
        network.addArc(ids[source], ids[target])
    cpdag = gum.EssentialGraph(network)
    names = {ids[node]: learner.nameFromId(node) for node in ids}
    arrows = [(names[i], names[j], True) for i, j in cpdag.arcs()]
    return arrows + [(names[i], names[j], False) for i, j in cpdag.edges()], seconds


def flop(data: pd.DataFrame) -> tuple[Edges, float]:
    import flopsearch

    joined, seconds = timed(lambda: flopsearch.flop(data.to_numpy(), 2.0, restarts=20))
    names = data.columns  # an undirected edge has both of its entries set
    pairs = [(i, j) for i, j in np.argwhere(joined) if i < j or not joined[j, i]]
    return [(names[i], names[j], not joined[j, i]) for i, j in pairs], seconds


def pcmci(data: pd.DataFrame) -> tuple[Edges, float]:
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    search = PCMCI(DataFrame(data.to_numpy()), ParCorr())
    result, seconds = timed(lambda: search.run_pcmciplus(tau_max=2, pc_alpha=0.01))
    marks, names, edges = result["graph"], data.columns, []
    for i, j, lag in np.argwhere(marks != ""):
        directed = marks[i, j, lag] == "-->"
        if lag or directed or (i < j and marks[i, j, 0] != "<--"):
            edges.append((f"{names[i]}@{lag}" if lag else names[i], names[j], directed))
    return edges, seconds


METHODS = {
    "flop": flop,
    "pcmci": pcmci,
    "pc": causal_learn_pc,
    "ghc": partial(pyagrum, miic=False),
    "miic": partial(pyagrum, miic=True),
}

if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in METHODS:
        sys.exit(f"usage: directed.py {'|'.join(METHODS)} DATA.csv EDGES.csv")
    # "None" and "NA" are state labels in some standard networks.
    edges, seconds = METHODS[sys.argv[1]](pd.read_csv(sys.argv[2], keep_default_na=False))
    table = pd.DataFrame(sorted(edges), columns=["source", "target", "directed"])
    table.to_csv(sys.argv[3], index=False)
    print(f"{seconds:.3f}")
