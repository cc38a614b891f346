import runpy
import sys
from math import isnan

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from workflows.benchmark import cases, page
from workflows.benchmark.bench import Bench, Run
from workflows.benchmark.cells import compared, target
from workflows.benchmark.scoring import score


def test_scores_by_hand():
    truth = pd.DataFrame({"source": list("abc"), "target": list("bcd")})
    edges = pd.DataFrame(
        [
            ("a", "b", 0.5, True, True),
            ("b", "a", 0.4, True, False),
            ("a", "d", 0.8, False, True),
            ("c", "b", 0.7, True, True),
            ("c", "d", 0.1, True, False),
        ],
        columns=["source", "target", "probability", "directed", "selected"],
    )
    scores = score(edges, truth)
    assert (scores["edges"], scores["f1"], scores["arrow_f1"]) == approx((3, 2 / 3, 2 / 5))
    assert scores["average_precision"] == approx((1 + 2 / 3 + 3 / 4) / 3)
    assert score(edges[:0], truth)["f1"] == 0


@pytest.mark.parametrize("name", ["ggm-random-100", "ggm-hub-500", "dag-100"])
def test_cases_are_the_reference_ones(shared, name):
    reference = runpy.run_path(shared / "tools" / "cases.py")["make"](name, 2)
    assert all(map(np.array_equal, cases.make(name, 2), reference))


def test_a_section_replaces_only_itself(tmp_path):
    path = tmp_path / "page.md"
    for name, text in [("b", "old"), ("a", "first"), ("b", "second")]:
        page.replace_section(path, name, text, ["a", "b"])
    assert page.SECTION.findall(path.read_text()) == [("a", "first"), ("b", "second")]


def test_a_run_that_does_not_finish_is_never_a_win(tmp_path):
    bench = Bench(tmp_path, rscript="no-such-program")
    assert bench.command(sys.executable, "-c", "print([1])").value == [1]
    assert bench.command(sys.executable, "-c", "import time; time.sleep(60)", limit=0.2).problem == "stopped"
    assert bench.script("huge", "undirected.R").problem == "not installed"
    failed = bench.command(sys.executable, "-c", "raise SystemExit(1)")
    assert failed.problem == "failed"
    assert isnan(failed["f1"])
    assert compared("case", Run(cpu=1, problem="stopped"), {"peer": Run(cpu=9)})[1]["CPU over dgm's"] == "-"
    verdicts = [target("ratio", value, at_least=3)["Verdict"] for value in (3, 2.99, failed.cpu)]
    assert verdicts == ["met", "**missed**", "not measured"]
