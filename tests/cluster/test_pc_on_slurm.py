import pytest

import dgm
from workflows.cluster.local_slurm import site_file


@pytest.mark.parametrize("mode", ["dask", "array"])
def test_pc_gives_the_bytes_of_threads(slurm, run_dgm, tmp_path, mode):
    dgm.simulate("dag", n=300, p=60, out=tmp_path)
    (known := tmp_path / "known.csv").write_text("rule,source,target\nrequired arc,v1,v2\n")
    common = [tmp_path / "data.csv", "--method", "pc", "--max-depth", 2, "--knowledge", known]
    run_dgm(
        "submit",
        *common,
        "--out",
        tmp_path / "run",
        "--cluster",
        site_file(tmp_path),
        "--mode",
        mode,
        "--wait",
    )
    run_dgm("fit", *common, "--out", tmp_path / "threads")
    assert (tmp_path / "run/edges.csv").read_bytes() == (tmp_path / "threads/edges.csv").read_bytes()
