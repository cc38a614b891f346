import re
import time
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from dgm import RunError
from dgm.cluster.monitor import status
from dgm.engine.job import Job
from dgm.engine.progress import Stretch
from dgm.engine.run import Run
from dgm.model.dataset import Dataset


def test_time_left_covers_the_rounds_to_come(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1100)
    # 100 s for 10 of 30 units, in a round that is half of the fit.
    stretch = Stretch("nodes", None, "", 50, 20, 0, 1000, 0, 0.5, (1000, 0))
    assert stretch.describe(30) == "16% of the fit, about 0:08:20 left (30 of 50 units done, at nodes)"
    assert stretch.describe(20) == "0% of the fit (20 of 50 units done, at nodes)"


@given(sizes=st.lists(st.integers(1, 4), min_size=2, max_size=4), crash=st.integers(0, 6))
def test_progress_never_falls_between_rounds_or_attempts(tmp_path_factory, sizes, crash):
    folder, seen = tmp_path_factory.mktemp("run"), []

    def work(unit, task):
        shown = re.search(r"(\d+)% of the fit.*\((\d+) of", status(Run(folder)))
        seen.append(tuple(map(int, shown.groups())))
        if len(seen) == crash:
            raise ZeroDivisionError
        return {}

    for _ in range(2):
        run = Run(folder)
        run.progress.claim()
        job = Job(Dataset(None, None), folder=run.units, progress=run.progress)
        with suppress(RunError):
            for number, size in enumerate(sizes):
                job.within(f"pilot-{number}", part=0.5).map("nodes", work, range(size))
    percents, units = zip(*seen, strict=True)
    assert list(percents) == sorted(percents) and percents[-1] > 0
    assert sorted(set(units)) == list(dict.fromkeys(units)) == list(range(sum(sizes)))
