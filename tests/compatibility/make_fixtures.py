"""Write an archive of what a release of dgm stores, and of what that release answers from it.

    RELEASED/bin/python tests/compatibility/make_fixtures.py tests/compatibility/0.1.0.zip

Run it once per release, with that release installed. Later versions must open all that it holds.
"""

import json
import os
import sys
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import dgm

UNDIRECTED = ("quasi-bayes", "lasso", "scaled-lasso", "glasso", "shrinkage", "inverse")
RUNS = {method: {"data": "data.csv", "method": method} for method in (*UNDIRECTED, "pc", "search")} | {
    "dag-mcmc": {"data": "data.csv", "method": "dag-mcmc", "iterations": 2000},
    "discretised": {"data": "data.csv", "method": "search", "discretise": 3},
    "known": {"data": "data.csv", "method": "glasso", "knowledge": "known.csv", "bootstrap": 3},
    "stored": {"data": "store.zarr", "method": "quasi-bayes", "remove_factors": 1},
}


def table():
    """A chain with identifiers, a skewed column, a binary one and a missing value."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((80, 4)).cumsum(axis=1)
    smokes = rng.random(80) < 0.5
    frame = pd.DataFrame(1000 + 100 * (x + 2 * smokes[:, None]), columns=list("abcd")).round(4)
    frame["d"] = (100 + 1000 * np.exp(x[:, 3])).round(4)
    frame.loc[5, "b"] = np.nan
    frame.insert(0, "patient", [f"SECRET-{i}" for i in range(80)])
    return frame.assign(smokes=np.where(smokes, "yes", "no"))


def answers(result):
    """All that the manual offers from a result, as JSON."""
    tables = {"edges": result.edges(details=True), "top": result.edges(top=2), "nodes": result.nodes}
    tables |= {f"table {name}": one for name, one in result.tables.items()}
    found = {name: json.loads(one.to_json(double_precision=15)) for name, one in tables.items()}
    found["info"] = result.info
    if result.estimate.precision is not None:
        for name in ("precision", "partial_correlations"):
            matrix = getattr(result, name)()
            found[name] = (matrix.toarray() if hasattr(matrix, "toarray") else matrix).tolist()
    if result.directed:
        found["query"] = dict(result.network().query(["a", "d"], {"smokes": "yes"}))
    if result.method == "pc":
        found["why"] = str(result.why("a", "c"))
    return found


def interrupt(*_):
    raise KeyboardInterrupt


def write_all():
    table().to_csv("data.csv", index=False)
    Path("known.csv").write_text("rule,source,target\nforbidden edge,a,b\n")
    dgm.import_data("data.csv", "store.zarr")
    results = {name: dgm.fit(out=name, workers=1, **options) for name, options in RUNS.items()}
    results["discretised"].network().save("discrete.bif")
    results["discretised"].network().save("discrete.json")
    results["search"].network().save("mixed.json")
    Path("answers.json").write_text(json.dumps({name: answers(dgm.load(name)) for name in RUNS}))
    dgm.Result.save = interrupt
    with suppress(KeyboardInterrupt):
        dgm.fit("store.zarr", out="unfinished", workers=1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    target = Path(sys.argv[1]).resolve()
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        os.chdir(folder)
        write_all()
        for path in sorted(Path().rglob("[!.]*")):
            if path.is_file():
                assert os.fsencode(folder) not in path.read_bytes(), f"{path} holds a path of this machine"
                archive.write(path)
