import itertools
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgm import InputError, RunError
from dgm.data.table import Column, Table
from dgm.engine.executors import Threads
from dgm.engine.files import load_arrays
from dgm.engine.job import Job, blocks
from dgm.model.dataset import Dataset


def draw(unit, task):
    return {"value": unit.rng("draw", task).random(2), "task": task}


@given(st.integers(0, 12), st.integers(2, 5), st.integers(0, 2**32))
def test_results_keep_their_order_on_any_number_of_threads(count, workers, seed):
    table = Table(np.eye(2), (Column("a"), Column("b")))
    serial, parallel = (
        Job(Dataset.of(table), seed, executor=Threads(n)).map("r", draw, range(count)) for n in (1, workers)
    )
    assert [int(result["task"]) for result in parallel] == list(range(count))
    assert [result["value"].tolist() for result in serial] == [
        result["value"].tolist() for result in parallel
    ]


def test_only_missing_damaged_and_restamped_units_run(table, tmp_path):
    def ran(count, stamp=""):
        calls = []
        Job(Dataset.of(table), folder=tmp_path).map(
            "r", lambda unit, task: calls.append(task) or {}, range(count), stamp=stamp
        )
        return calls

    assert ran(3) == [0, 1, 2]
    assert ran(4) == [3]
    (tmp_path / "r" / "1.npz").write_bytes(b"PK")
    assert ran(4) == [1]
    assert ran(2, "longer") == [0, 1]


def test_serial_work_is_done_once(table, tmp_path):
    calls = itertools.count()
    for _ in range(2):
        job = Job(Dataset.of(table), folder=tmp_path)
        assert job.once("step", lambda: {"call": next(calls)}) == {"call": 0}


def test_a_failure_names_its_unit_and_stops_the_others_at_a_checkpoint(table, tmp_path):
    running = threading.Barrier(2, timeout=60)

    def work(unit, task):
        running.wait()
        if task == 1:
            raise ZeroDivisionError("no good")
        for step in itertools.islice(itertools.count(), 6000):
            unit.checkpoint({"step": step})
            time.sleep(0.01)
        return {}

    with pytest.raises(RunError, match="Unit 1 of r failed: ZeroDivisionError: no good"):
        Job(Dataset.of(table), executor=Threads(2), folder=tmp_path).map("r", work, range(2))
    assert [path.name for path in (tmp_path / "r").iterdir()] == ["0.checkpoint.npz"]
    assert "step" in load_arrays(tmp_path / "r" / "0.checkpoint.npz")


def test_work_that_is_too_large_gets_fewer_threads_and_then_a_refusal(table):
    job = Job(Dataset.of(table), executor=Threads(8, memory=10e9))
    job.require_memory("This", shared=4e9, per_unit=2e9)
    assert job.executor.workers == 3
    with pytest.raises(InputError, match=r"This needs about 11.00 GB of memory, and 10.00 GB"):
        job.require_memory("This", shared=9e9, per_unit=2e9)


@given(st.integers(0, 50), st.integers(1, 9))
def test_blocks_cover_the_range(count, size):
    assert list(itertools.chain(*blocks(count, size))) == list(range(count))
