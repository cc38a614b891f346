import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgm.data.table import Column, Table
from dgm.errors import InputError
from dgm.model.knowledge import Knowledge
from dgm.model.statements import read_knowledge

NAMES = ["age", "NA", "007", "gène", "dose"]
FILE = """rule,source,target,value
required arc,age,NA,
required edge,007,gène,
forbidden edge,age,dose,
forbidden arc,gène,NA,
tier,age,,1
tier,gène,,10
probability,dose,007,0.9
"""


def table(names=NAMES):
    return Table(np.zeros((3, len(names))), tuple(map(Column, names)))


def assert_is_the_example(knowledge):
    assert knowledge.required.tolist() == [[0, 1], [2, 3], [3, 2]]
    assert knowledge.forbidden.tolist() == [[0, 4], [3, 1], [4, 0]]
    assert knowledge.tiers.tolist() == [0, -1, -1, 1, -1]
    assert (knowledge.weighted.tolist(), knowledge.probabilities.tolist()) == ([[2, 4]], [0.9])


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace(",", ";").replace("0.9", "0,9"),
        FILE.replace(",", "\t"),
        FILE.replace(",", ", ").replace("0.9", "90%"),
        "What we know\n\n" + FILE.replace("tier,age", ",,,\n# a remark\ntier,age"),
        FILE.replace("rule,source,target", "Rule,From,To").replace("required edge", "Required"),
        FILE.replace(",\n", "\n"),
        FILE.replace(",\n", ",NA\n").replace(",,", ",NA,"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    (tmp_path / "known.csv").write_bytes(text.encode())
    assert_is_the_example(read_knowledge(tmp_path / "known.csv", table()))


def test_a_workbook_a_dataframe_and_a_dict(tmp_path):
    rows = [[cell or None for cell in line.split(",")] for line in FILE.splitlines()]
    pd.DataFrame(rows[1:], columns=rows[0]).to_excel(tmp_path / "known.xlsx")
    assert_is_the_example(read_knowledge(tmp_path / "known.xlsx", table()))
    assert_is_the_example(read_knowledge(pd.DataFrame(rows[1:], columns=rows[0]), table()))
    known = {
        "required_arcs": [("age", "NA")],
        "required_edges": [("007", "gène")],
        "forbidden_edges": [("age", "dose")],
        "forbidden_arcs": [("gène", "NA")],
        "tiers": [["age"], ["gène"]],
        "probabilities": {("dose", "007"): 0.9},
    }
    assert_is_the_example(read_knowledge(known, table()))


def test_a_star_stands_for_every_variable():
    knowledge = read_knowledge({"forbidden_arcs": [("*", "dose")]}, table())
    assert knowledge.forbidden.tolist() == [[j, 4] for j in range(4)]
    assert knowledge.describe() == "Prior knowledge: 4 forbidden arcs."


def test_certain_probabilities_require_and_forbid():
    knowledge = read_knowledge({"probabilities": {("age", "NA"): 1, ("age", "dose"): 0}}, table())
    assert knowledge.always_adjacent.tolist() == [[0, 1]]
    assert knowledge.never_adjacent.tolist() == [[0, 4]]
    assert not len(knowledge.weighted)


def test_no_knowledge_allows_everything():
    knowledge = Knowledge()
    assert not knowledge
    assert knowledge.allows(np.arange(3)[:, None], np.arange(4)).tolist() == [[True] * 4] * 3
    assert knowledge.never_adjacent.shape == knowledge.required_arcs.shape == (0, 2)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"required": [("Age", "dose")]}, "Did you mean 'age'"),
        ({"required": [("age", "age")]}, "itself"),
        ({"required": ("NA", "NA")}, "should look like"),
        ({"wanted": [("age", "dose")]}, "not a rule"),
        ({"required": [("age", "dose")], "forbidden": [("dose", "age")]}, "neither direction"),
        ({"required_arcs": [("age", "dose"), ("dose", "age")]}, "'age' -> 'dose' -> 'age'"),
        ({"required_arcs": [("dose", "age")], "tiers": ["age", "dose"]}, "earlier tier"),
        ({"tiers": [["age"], ["age"]]}, "two tiers"),
        ({"tiers": {"age": "early"}}, "must be a number"),
        ({"probabilities": {("age", "dose"): 1.5}}, "between 0 and 1"),
        ({"probabilities": {("age", "dose"): 0.2, ("dose", "age"): 0.3}}, "two probabilities"),
        ({"probabilities": {("age", "dose"): 0.2}, "forbidden": [("age", "dose")]}, "has a probability"),
        (pd.DataFrame({"a": [1]}), "no header"),
        ("missing.csv", "missing.csv"),
        (3, "not int"),
    ],
)
def test_bad_knowledge_is_refused(known, message):
    with pytest.raises(InputError, match=message):
        read_knowledge(known, table())


PAIRS = st.lists(st.sampled_from(list(itertools.permutations("abc", 2))), max_size=2)


@settings(max_examples=150)
@given(PAIRS, PAIRS, PAIRS, PAIRS, st.dictionaries(st.sampled_from("abc"), st.integers(0, 2)))
def test_knowledge_admits_exactly_the_dags_that_obey_its_statements(arcs, edges, no_arcs, no_edges, tiers):
    dags = {
        frozenset(chosen)
        for order in itertools.permutations("abc")
        for size in range(4)
        for chosen in itertools.combinations(itertools.combinations(order, 2), size)
    }
    obeying = {
        dag
        for dag in dags
        if dag.issuperset(arcs)
        and dag.isdisjoint(no_arcs)
        and all(dag & {pair, pair[::-1]} for pair in edges)
        and not any(dag & {pair, pair[::-1]} for pair in no_edges)
        and not any(tiers.get(a, -1) > tiers.get(b, 9) for a, b in dag)
    }
    rules = ("required_arcs", "required_edges", "forbidden_arcs", "forbidden_edges", "tiers")
    known = dict(zip(rules, (arcs, edges, no_arcs, no_edges, tiers), strict=True))
    if not obeying:
        with pytest.raises(InputError, match="contradicts"):
            read_knowledge(known, table("abc"))
        return
    knowledge = read_knowledge(known, table("abc"))
    for dag in dags:
        numbered = [("abc".index(a), "abc".index(b)) for a, b in dag]
        joined = all(sorted(pair) in map(sorted, numbered) for pair in knowledge.always_adjacent.tolist())
        assert (joined and all(knowledge.allows(*arc) for arc in numbered)) == (dag in obeying)


def test_tetrad(tmp_path):
    path, names = tmp_path / "knowledge.txt", table(["x0", "x1", "x2", "y"])
    tiers, arcs = (
        "/knowledge\naddtemporal\n1 x0\n2 x1 x2\n",
        "\nforbiddirect\nx1 x2\n\nrequiredirect\nx0 x1\n",
    )
    path.write_text(tiers + arcs)
    knowledge = read_knowledge(path, names)
    assert knowledge.tiers.tolist() == [0, 1, 1, -1]
    assert (knowledge.forbidden.tolist(), knowledge.required.tolist()) == ([[1, 2]], [[0, 1]])
    path.write_text("/knowledge\naddtemporal\n1- x0\n2* x[12]  // no arcs within\n3 y*\n")
    assert read_knowledge(path, names).forbidden.tolist() == [[0, 3], [1, 2], [2, 1]]
    path.write_text(tiers + "forbiddirect\nx1\n")
    with pytest.raises(InputError, match="line 6"):
        read_knowledge(path, names)


@pytest.mark.parametrize(
    "text",
    [
        "a b\nSOX2\nother\n",
        "\ufeffa b\r\n\r\nsox2 \r\nother",
        "a b,SOX2,other",
        "kind\tsymbol\nTF\ta b\nTF\tSOX2\n",
    ],
)
def test_lists_of_variables(text, tmp_path):
    columns = Column("a b"), Column("a"), Column("1_at", label="SOX2"), Column("2_at", label="SOX2")
    (tmp_path / "list.txt").write_text(text, encoding="utf-8")
    knowledge = read_knowledge(None, Table(np.zeros((3, 4)), columns), tmp_path / "list.txt")
    assert knowledge.regulators.tolist() == [True, False, True, True]
    assert "Skipped 1 in --regulators" in knowledge.describe()


def test_lists_that_cannot_hold():
    with pytest.raises(InputError, match="none of the variables"):
        read_knowledge(None, table("abc"), targets=["x", "y"])
    with pytest.raises(InputError, match="not from a regulator"):
        read_knowledge({"required_arcs": [("b", "a")]}, table("abc"), regulators=["a"])
