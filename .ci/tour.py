"""Use every method and every output once, in the current folder. `lowest` runs this."""

import sys
import warnings
from pathlib import Path

import numpy as np

import dgm
from dgm.results.markup import write_excel

UNDIRECTED = ("quasi-bayes", "lasso", "scaled-lasso", "glasso", "shrinkage", "inverse")
DIRECTED = ("pc", "search", "dag-mcmc")

warnings.simplefilter("ignore", dgm.DgmWarning)
unraised: list[object] = []
sys.unraisablehook = unraised.append  # where an index error inside a compiled callback goes

for model, methods in {"mixed": UNDIRECTED, "dag": DIRECTED}.items():
    simulation = dgm.simulate(model, n=1000, p=12, degree=2, out=model)
    for method in methods:
        result = dgm.fit(f"{model}/data.csv", method, out=method)
        scores = dgm.compare(dgm.load(method), simulation)
        print(f"{method}: F1 {scores['f1']:.2f}", flush=True)
        assert scores["f1"] > 0.5

for method in ("quasi-bayes", "search"):
    for suffix in ("html", "png", "graphml", "xlsx", "parquet", "mtx", "json", "dot"):
        dgm.load(method).export(f"{method}.{suffix}")

untidy = np.exp(simulation.data / 2).mask(np.random.default_rng(0).random(simulation.data.shape) < 0.05)
with Path("untidy.xlsx").open("wb") as file:  # pandas would need a library that dgm does not install
    write_excel({"data": untidy}, file)
dgm.import_data("untidy.xlsx", "untidy.zarr")
assert len(dgm.fit("untidy.zarr").edges())
assert len(dgm.fit("untidy.zarr", sampler="moreau-yosida", iterations=300).edges())
assert dgm.read_network("search").query("v0", {"v1": 1})["v0"]["sd"] > 0
network = dgm.fit(simulation.data, "search", discretise=3).network()
assert abs(sum(network.query("v0", {"v1": "high"})["v0"].values()) - 1) < 1e-9
assert not unraised, unraised
