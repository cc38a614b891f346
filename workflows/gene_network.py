"""A gene network from raw sequencing counts: `python -m workflows.gene_network FOLDER`.

The table is simulated, so the answer can be checked. Like a real one it has a column of sample
names, samples that were sequenced to different depths, rare genes with many zeros, and two batches.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import dgm

GENES, SAMPLES = 200, 1000


def simulate() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of counts, and the true edges."""
    rng = np.random.default_rng(0)
    known = dgm.simulate("counts", n=SAMPLES, p=GENES, graph="hub", rate=20, seed=0)
    genes = {name: f"G{j + 1:03}" for j, name in enumerate(known.data.columns)}
    batch = rng.integers(2, size=SAMPLES)
    captured = rng.uniform(0.3, 1, (2, GENES))[batch]  # each batch loses its own share of each gene's reads
    expression = pd.DataFrame(rng.binomial(known.data, captured), columns=list(genes.values()))
    expression.insert(0, "batch", np.array(["spring", "autumn"])[batch])
    expression.index = pd.Index([f"S{i + 1:03}" for i in range(SAMPLES)], name="sample")
    return expression, known.truth.replace({"source": genes, "target": genes})


def analyse(folder: Path) -> dict[str, float]:
    expression, truth = simulate()
    folder.mkdir(parents=True, exist_ok=True)
    expression.to_csv(folder / "expression.csv")

    # The counts need no normalising, and no gene needs filtering out. The summary says what was done.
    result = dgm.fit(folder / "expression.csv", covariates="batch", out=folder / "run")
    print(result.summary(), end="\n\n")

    # For follow-up experiments, take a list of which only 5% are expected to be false.
    shortlist = result.edges(fdr=0.05)
    print(shortlist.head().to_string(index=False), end="\n\n")
    central = result.nodes.nlargest(6, "strength")[["name", "module", "degree", "hub_probability"]]
    print(central.to_string(index=False), end="\n\n")

    result.export(folder / "report.html")
    result.export(folder / "network.pdf", fdr=0.05)
    result.export(folder / "network.graphml", fdr=0.05)  # for Cytoscape

    accuracy = dgm.compare(shortlist, truth)
    print(f"{accuracy['precision']:.0%} of the {len(shortlist)} edges are true.")
    print(f"{accuracy['recall']:.0%} of the true edges were found.")
    return accuracy


if __name__ == "__main__":
    analyse(Path(sys.argv[1]))
