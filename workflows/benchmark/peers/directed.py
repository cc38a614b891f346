"""Learn a Bayesian network with a rival: `python directed.py METHOD DATA.csv EDGES.csv [SETTING]`.

pc    causal-learn's stable PC, alpha 0.01, with Fisher's z or G^2
flop  FLOP with BIC's penalty doubled, as its authors advise; the setting is its number of restarts
pcmci tigramite's PCMCI+ with partial correlations, alpha 0.01 and lags up to 2

Data are discrete unless a column holds fractions. Writes the CPDAG in the format of
scoring.py and prints the CPU seconds of the fit last.
"""

import json
import sys
import time
from collections.abc import Callable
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


def flop(data: pd.DataFrame, restarts: str) -> tuple[Edges, float]:
    import flopsearch

    joined, seconds = timed(lambda: flopsearch.flop(data.to_numpy(float), 2.0, restarts=int(restarts)))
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


METHODS = {"flop": flop, "pcmci": pcmci, "pc": causal_learn_pc}

if __name__ == "__main__":
    method, data, out, *settings = sys.argv[1:]
    # "None" and "NA" are state labels in some standard networks.
    edges, seconds = METHODS[method](pd.read_csv(data, keep_default_na=False), *settings)
    pd.DataFrame(sorted(edges), columns=["source", "target", "directed"]).to_csv(out, index=False)
    print(json.dumps({"cpu": seconds}))
