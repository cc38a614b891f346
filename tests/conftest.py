import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from dgm.spelling import as_flags

settings.register_profile("dgm", deadline=None, derandomize=True, max_examples=25, database=None)
settings.load_profile("dgm")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a test that skips has failed, or a lost folder or program would leave it green."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report


pytest_make_collect_report = pytest_runtest_makereport  # likewise for a whole file


@pytest.fixture(autouse=True)
def flags():
    """Tests match messages as the source writes them. test_api.py checks what Python callers read."""
    with as_flags():
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party reference data, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture(scope="session")
def run_dgm():
    """Run the real command, check its exit status, and return the finished process."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "dgm", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def small_memory(monkeypatch):
    """Make tiny tables take the paths of those that are too large to hold."""
    from dgm.data import spool, store, subsets, table
    from dgm.data.readers import files, objects, sheet, tabulate

    for module in (files, objects, sheet, tabulate, store, spool, table, subsets):
        for name in {"BATCH_CELLS", "HELD_CELLS"} & set(vars(module)):
            monkeypatch.setattr(module, name, 100)
    monkeypatch.setattr(subsets, "FEWEST_SAMPLED", subsets.FEWEST_SAMPLED)  # restored if a test sets it
    return subsets
