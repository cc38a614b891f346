"""What array tasks do on their way to a round, and what units hand back."""

from collections import Counter
from functools import wraps

import numpy as np
import pandas as pd
import pytest

import dgm
from dgm.data.store import write_store
from dgm.engine.executors import Threads
from dgm.engine.progress import Progress
from dgm.engine.unit import Round
from dgm.pipeline import solving, stages
from dgm.pipeline.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::dgm.DgmWarning")


class Arrived(BaseException):
    pass


class Task(Threads):
    def run(self, round, missing, deliver):
        super().run(round, missing, deliver)
        raise Arrived


@pytest.fixture
def study():
    """A repeated row, a total, a batch, a hidden factor and missing values: work for most stages."""
    rng, frame = np.random.default_rng(0), dgm.simulate(n=150, p=40, seed=0).data
    frame += rng.normal(size=(150, 1)) * rng.normal(size=40)
    frame = frame.assign(total=frame.v1 + frame.v2 + frame.v3, batch=rng.choice(["a", "b"], 150))
    frame.iloc[::7, 5:40:5] = np.nan
    return pd.concat([frame, frame.iloc[:20]], ignore_index=True)


def test_tasks_repeat_no_stage_that_the_driver_has_finished(study, tmp_path, monkeypatch):
    expected, finished = dgm.fit(study, covariates="batch").edges(), Counter()

    def counted(stage):
        @wraps(stage)
        def run(context, dataset):
            assert not finished[stage.__name__]
            dataset = stage(context, dataset)
            finished[stage.__name__] += 1
            return dataset

        return run

    groups, alone = ("RECOGNISING", "MODELLING"), ("model_columns", "model_factors")
    names = [*alone, *(stage.__name__ for group in groups for stage in getattr(stages, group))]
    for group in groups:
        monkeypatch.setattr(stages, group, tuple(map(counted, getattr(stages, group))))
    for name in alone:
        monkeypatch.setattr(stages, name, counted(getattr(stages, name)))
    settings, rounds = Settings.parse(study, "quasi-bayes", 0, {"covariates": "batch"}), []
    table = write_store(settings.read(study), tmp_path / "data.zarr")

    def solve(executor):
        return solving.solve(settings.job(table, executor, tmp_path / "units", Progress()), settings)

    class Driver(Threads):
        distributed = True

        def run(self, round, missing, deliver):
            with pytest.raises(Arrived):
                solve(Task(1))
            rounds.append(round.name)
            for index in missing:
                deliver(index, round.committed(index))

    assert solve(Driver(1)).edges().equals(expected)
    assert finished == dict.fromkeys(names, 1) and "factors" in rounds


@pytest.mark.parametrize("method", ["shrinkage", "inverse", "glasso", "lasso", "quasi-bayes"])
def test_no_result_of_a_unit_is_a_dense_matrix(monkeypatch, method):
    sizes, compute, p = [0], Round._compute, 300

    def measured(*arguments):
        result = compute(*arguments)
        sizes.extend(array.size for array in result.values())
        return result

    monkeypatch.setattr(Round, "_compute", measured)
    dgm.fit(dgm.simulate(n=100, p=p, seed=0).data, method, workers=1)
    assert max(sizes) < p * p / 4
