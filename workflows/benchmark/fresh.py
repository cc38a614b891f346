"""What runs in a fresh process: `python -m workflows.benchmark.fresh MODULE FUNCTION ARGUMENTS_AS_JSON`."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

REPEATS, ENOUGH_SECONDS = 5, 2


def cpu_seconds(work: Callable[[], Any], *, warm: bool = True) -> tuple[float, Any]:
    """The median CPU time of a few calls (one, if it is slow), and the last call's result."""
    if warm:
        work()
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < ENOUGH_SECONDS:
        result = None  # or two results would be in memory at once
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
        if not warm:
            break
    return statistics.median(times), result


def fit(data: str, edges: str, warm: bool, options: dict[str, Any]) -> float:
    """Time `dgm.fit` on a table in memory, and write its edges for the scorer."""
    import pandas as pd

    import dgm

    table = pd.read_csv(data, keep_default_na=False, na_values=[""])
    seconds, result = cpu_seconds(lambda: dgm.fit(table, **{"workers": 1} | options), warm=warm)
    found = result.edges().assign(selected=True)
    if result.estimate.has_probabilities:
        found = pd.concat([found, result.edges(threshold=0.01).assign(selected=False)])
    found.drop_duplicates(["source", "target"]).to_csv(edges, index=False)
    return seconds


if __name__ == "__main__":
    module, function, arguments = sys.argv[1:]
    print(json.dumps(getattr(import_module(module), function)(*json.loads(arguments))))
