"""1,000 variables on Slurm, from data to graph: `python -m workflows.cluster FOLDER [CONFIG]`.

FOLDER must be on a file system that the nodes share. CONFIG is your site's file, such as an edited
cluster_configs/slurm.yaml. Without it, a throwaway Slurm is started on this machine.
"""

import logging
import sys
from pathlib import Path

import dgm
from workflows.cluster.local_slurm import local_slurm, site_file


def analyse(folder: Path, config: Path) -> dict[str, float]:
    known = dgm.simulate("gaussian", n=500, p=1000, seed=0, out=folder / "simulated")
    dgm.import_data(known.data, folder / "data.zarr")  # once, for any number of fits

    # Repeating this call resumes the run. Without `wait` it returns at once, and `dgm status` follows it.
    result = dgm.submit(folder / "data.zarr", out=folder / "run", cluster=config, wait=True)
    print(result.summary())

    result.edges(fdr=0.05).to_csv(folder / "edges-fdr-0.05.csv", index=False)
    accuracy = dgm.compare(result, known)
    print(f"Against the true graph: precision {accuracy['precision']:.3f}, recall {accuracy['recall']:.3f}.")
    return accuracy


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dgm").setLevel(logging.INFO)
    folder, *config = map(Path, sys.argv[1:])
    if config:
        analyse(folder, *config)
    else:
        with local_slurm():
            analyse(folder, site_file(folder))
