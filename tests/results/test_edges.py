import csv
import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dgm
from dgm.results.cuts import significant
from dgm.results.sheets import write_csv


def written(edges):
    file = io.BytesIO()
    write_csv(edges, file)
    return file.getvalue()


def parsed(edges):
    return list(csv.DictReader(io.StringIO(written(edges).decode(), newline="")))


def test_the_bytes_of_edges_csv(make_result, tmp_path):
    result = make_result(
        ["NA", "007", 'a"b,c', "é"],
        [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)],
        probability=[0.99999991, 0.99999999, 0.75, 0.75, 0.5],
        weight=[-0.4, 0.1 + 0.2, 1e-12 / 3, np.nan, 0.9],
        lower=[-0.5, -0.0, np.nan, np.nan, 0],
    )
    result.save(tmp_path)
    assert (tmp_path / "edges.csv").read_bytes().decode() == (
        "source,target,probability,weight,lower,upper,directed\n"
        "NA,007,1.0,-0.4,-0.5,,false\n"
        'NA,"a""b,c",1.0,0.3,0.0,,false\n'
        '007,"a""b,c",0.75,3.333333333e-13,,,false\n'
        "007,é,0.75,,,,false\n"
    )


def test_an_empty_graph_has_a_header(empty):
    assert written(empty.edges()) == b"source,target,probability,weight,lower,upper,directed\n"


@given(st.lists(st.floats(-1e300, 1e300), min_size=1))
def test_rounding_agrees_with_printing(values):
    rounded = significant(np.array(values), 10)
    assert rounded.tolist() == [float(f"{value:.10g}") for value in rounded]
    assert rounded == pytest.approx(values, rel=5.1e-10, abs=0)


@given(
    st.lists(
        st.text(st.characters(codec="utf-8"), min_size=1, max_size=4), min_size=5, max_size=5, unique=True
    ),
    st.lists(st.sampled_from([0.6, 0.6 + 1e-9, 0.9, 1 - 1e-9, 1]), min_size=10, max_size=10),
    st.lists(st.sampled_from([0.2, -0.2, 0.2 + 1e-14, -0.3]), min_size=10, max_size=10),
)
def test_rows_are_sorted_on_what_they_show(make_result, names, probability, weight):
    result = make_result(names, list(combinations(range(5), 2)), probability=probability, weight=weight)
    rows = parsed(result.edges())
    keys = [(-float(r["probability"]), -abs(float(r["weight"])), r["source"], r["target"]) for r in rows]
    assert keys == sorted(keys)
    assert {key[2:] for key in keys} == set(combinations(names, 2))


@given(st.lists(st.integers(1, 100), min_size=6, max_size=6), st.integers(1, 60))
def test_fdr_takes_the_largest_set_within_the_rate(make_result, percents, rate):
    result = make_result(list("abcd"), list(combinations(range(4), 2)), probability=np.divide(percents, 100))
    allowed = [k for k in range(7) for some in combinations(percents, k) if 100 * k - sum(some) <= rate * k]
    assert len(result.edges(fdr=rate / 100)) == max(allowed)


def test_threshold_and_top_reach_past_the_selection(hostile):
    assert len(hostile.edges()) == len(hostile.edges(threshold=0.5)) == 7
    assert len(hostile.edges(threshold=0.91)) == 1
    assert len(hostile.edges(threshold=0)) == len(hostile.edges(top=1000)) == 12
    assert hostile.edges(top=9, details=True)["selected"].tolist() == [True] * 7 + [False] * 2


def test_top_goes_by_p_values_where_edges_have_no_weights(make_result):
    result = make_result(list("abcd"), [(0, 1), (1, 2), (2, 3)], "pc", p_value=np.array([1e-3, 1e-60, 1e-90]))
    assert result.edges(top=2)["source"].tolist() == ["b", "c"]


def test_another_rule(hostile):
    hostile.estimate.rules = {"and": hostile.estimate.edges.iloc[5:]}
    assert hostile.edges(rule="AND")["probability"].tolist() == [0.59, 0.51]
    assert len(hostile.edges(rule="and", threshold=0.4)) == 3
    with pytest.raises(dgm.InputError, match="'and'"):
        hostile.edges(rule="xor")


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"threshold": 0.5, "top": 3}, "only one of --threshold and --top"),
        ({"threshold": 50}, "Invalid --threshold"),
        ({"fdr": float("nan")}, "Invalid --fdr"),
        ({"top": -1}, "Invalid --top"),
        ({"top": 2.5}, "whole number"),
        ({"rule": "and"}, "applies only to"),
    ],
)
def test_bad_cuts(hostile, cut, message):
    with pytest.raises(dgm.InputError, match=message):
        hostile.edges(**cut)


@pytest.mark.parametrize("cut", ["threshold", "fdr"])
def test_probability_cuts_need_probabilities(arrows, cut):
    with pytest.raises(dgm.InputError, match="Use --top"):
        arrows.edges(**{cut: 0.5})


def test_bootstrap_shares_give_no_false_discovery_rate(hostile):
    hostile.estimate.resamples = 100
    assert "false" not in hostile.summary() and "100 bootstrap resamples" in hostile.summary()
    with pytest.raises(dgm.InputError, match="Use --threshold"):
        hostile.edges(fdr=0.1)


def test_nodes_join_the_methods_table(arrows):
    arrows.estimate.tables = {"nodes": pd.DataFrame({"name": list("abcde"), "rhat": range(5)}), "_own": None}
    assert list(arrows.tables) == ["nodes"]
    first = arrows.nodes.iloc[0]
    assert first[["name", "kind", "degree", "rhat"]].tolist() == ["a", "continuous", 2, 0]


def test_summary_shows_notes_and_warnings(hostile):
    hostile.estimate.notes, hostile.estimate.warnings = ["A note."], ["A <doubt>."]
    lines = hostile.summary().splitlines()
    assert lines[:2] == [
        "quasi-bayes: 7 edges among 12 variables, from 40 rows.",
        "Expected false edges: 1.8 (25.0%).",
    ]
    assert {"A note.", "Warning: A <doubt>."} < set(lines)
    assert "'=cmd()'" in lines[-1]


def test_the_notebook_display_keeps_names_as_text(result):
    page = result._repr_html_()
    assert f"among {result.p} variables" in page
    assert "<script" not in page and "<img" not in page


def test_the_command_prints_the_same_bytes(hostile, tmp_path, run_dgm):
    hostile.save(tmp_path)
    done = run_dgm("edges", tmp_path)
    assert done.stdout == (tmp_path / "edges.csv").read_text(encoding="utf-8") and "=cmd()" in done.stderr
    assert run_dgm("edges", tmp_path, "--fdr", "0.1").stdout == written(hostile.edges(fdr=0.1)).decode()
    assert "--top" in run_dgm("edges", tmp_path, "--top", "many", status=2).stderr
