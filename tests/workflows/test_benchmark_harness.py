import re
import runpy
import sys
from math import isnan

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from workflows.benchmark import cases, page
from workflows.benchmark.bench import ROOT, Bench, Run
from workflows.benchmark.catalogue import as_numbers
from workflows.benchmark.scoring import adjusted_rand_index, held_out_r2, score
from workflows.benchmark.sections import SECTIONS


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
    assert (scores["f1"], scores["distance"]) == approx((2 / 3, 4))
    assert scores["average_precision"] == approx((1 + 2 / 3 + 3 / 4) / 3)
    assert score(edges[:0], truth)["f1"] == 0


def test_the_adjusted_rand_index_by_hand():
    truth = np.array([0, 0, 0, 1, 1, 1])
    assert adjusted_rand_index(pd.Series(list("bbbaaa")), truth) == 1
    # Of 15 pairs, 6 are together in the truth, 3 in the other, and 2 in both.
    assert adjusted_rand_index(pd.Series(list("aabbcc")), truth) == approx((2 - 1.2) / (4.5 - 1.2))


def test_the_page_has_a_place_for_each_section():
    text = (ROOT / "docs" / "benchmarks.md").read_text("utf-8")
    assert re.findall(r"<!-- begin (.*) -->", text) == list(SECTIONS)


@pytest.mark.parametrize("name", ["ggm-random-100", "ggm-hub-500", "dag-100"])
def test_cases_are_the_reference_ones(shared, name):
    reference = runpy.run_path(shared / "tools" / "cases.py")["make"](name, 2)
    assert all(map(np.array_equal, cases.make(name, 2), reference))


def test_held_out_prediction_matches_the_model():
    rng, fitted = np.random.default_rng(0), np.arange(20_000) % 2 == 0
    a, noise = rng.normal(size=(2, 20_000))
    pair = pd.DataFrame({"a": a, "b": 0.6 * a + 0.8 * noise})
    edges = pd.DataFrame({"source": ["a"], "target": ["b"]})
    assert held_out_r2(pair, fitted, edges) == approx(0.36, abs=0.02)
    assert held_out_r2(pair, fitted, edges[:0]) == approx(0)
    # A component that held the predicted column would explain a third of each.
    independent = pd.DataFrame(rng.normal(size=(20_000, 3)))
    assert held_out_r2(independent, fitted, edges[:0], factors=1) == approx(0, abs=0.01)
    # Each column is a factor plus noise of the same variance, and nine others estimate the factor.
    shared = pd.DataFrame(a[:, None] + rng.normal(size=(20_000, 10)))
    assert held_out_r2(shared, fitted, edges[:0], factors=1) == approx(0.5 * 0.9, abs=0.02)


def test_a_rival_gets_complete_numbers():
    table = pd.DataFrame({"x": [5, np.nan, 1, 9], "two": [2, 1, 2, np.nan], "label": ["b", None, "a", "c"]})
    assert as_numbers(table).to_dict("list") == {
        "x": [5, 5, 1, 9],
        "two": [1, 0, 1, 1],
        "label": [1, 1, 0, 2],
    }


def test_a_section_replaces_only_itself(tmp_path):
    path = tmp_path / "page.md"
    page.replace_section(path, "b", "old")
    path.write_text(f"before\n{path.read_text()}after\n")
    page.replace_section(path, "a", "first")
    page.replace_section(path, "b", "second")
    text = [line for line in path.read_text().splitlines() if line and not line.startswith("<!--")]
    assert text == ["before", "second", "after", "first"]


def test_a_run_that_does_not_finish_is_never_a_win(tmp_path):
    bench = Bench(tmp_path, rscripts=["no-such-program"])
    assert bench.command(sys.executable, "-c", """print('{"cpu": 7}')""", reports=True)["cpu"] == 7
    stopped = bench.command(sys.executable, "-c", "import time; time.sleep(60)", limit=0.2)
    assert bench.script("huge", "undirected.R").problem == "not installed"
    failed = bench.command(sys.executable, "-c", "raise SystemExit(1)")
    assert failed.problem == "failed"
    assert isnan(failed["f1"])
    assert page.timing(stopped, Run({"cpu": 9})) == {"CPU s": "stopped at 0.2 / **9**", "Times less CPU": "-"}
    assert page.timing(Run({"cpu": 3}), Run({"cpu": 9})) == {"CPU s": "3 / 9", "Times less CPU": "3"}
