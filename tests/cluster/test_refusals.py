"""What `dgm submit` can know is refused before any job waits in the queue."""

import numpy as np
import pytest

import dgm
from dgm import InputError
from dgm.cluster import submit
from workflows.cluster.local_slurm import site_file

MISTAKES = [
    ({"trace": "nobody"}, "--trace names no column"),
    ({"trace": "batch", "covariates": "batch"}, "--trace names no column"),
    ({"trace": "nobody", "groups": "batch"}, "--trace names no column"),
    ({"sampler": "moreau-yosida", "lags": 1}, "need --sampler collapsed"),
    ({"sampler": "moreau-yosida", "targets": "names.txt"}, "need --sampler collapsed"),
    ({"groups": "v1"}, "--groups takes a column with 2 to"),
    ({"groups": "batch", "method": "lasso"}, "--groups needs --method quasi-bayes"),
    ({"method": "pc", "test": "g2"}, "takes categories"),
    ({"method": "search", "score": "bdeu", "covariates": "batch"}, "bdeu"),
    ({"method": "glasso", "penalty_factors": "factors.csv"}, "no variable 'nobody'"),
    ({"method": "glasso", "memory": "50kB"}, "needs about"),
    ({"method": "shrinkage", "memory": "50kB"}, "needs about"),
    ({"method": "inverse", "memory": "50kB"}, "needs about"),
]


@pytest.fixture
def refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(submit, "launch", lambda *arguments: pytest.fail("A job was submitted."))
    (tmp_path / "names.txt").write_text("v1\nv2\n")
    (tmp_path / "factors.csv").write_text("source,target,factor\nv1,nobody,2\n")
    data = dgm.simulate(n=100, p=40, seed=0).data.assign(batch=np.arange(100) % 2)

    def refused(cause, memory="2GB", **options):
        config = site_file(tmp_path, {"mode": "array", "workers": 1}, memory=memory)
        with pytest.raises(InputError, match=cause):
            dgm.submit(data, out="run", cluster=config, **options)
        assert not (tmp_path / "run").exists()

    return refused


@pytest.mark.parametrize(("options", "cause"), MISTAKES, ids=str)
def test_a_table_of_any_size_has_its_options_checked(refused, monkeypatch, options, cause):
    monkeypatch.setattr(submit, "REHEARSED_CELLS", 0)
    refused(cause, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"remove_factors": 30}, "too many"),
        ({"discretise": 3, "trace": "nobody"}, "--trace names no column"),
    ],
)
def test_a_small_table_is_prepared_and_handed_to_the_method(refused, options, cause):
    refused(cause, **options)
