import itertools
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dgm
from dgm.graphs import CycleError, Graph
from dgm.graphs.equivalence import equivalence_class, extension
from dgm.graphs.pdag import Pdag


@st.composite
def dags(draw, p=6, most=9):
    order = draw(st.permutations(range(p)))
    pairs = list(itertools.combinations(order, 2))
    return Graph(
        draw(st.lists(st.sampled_from(pairs), unique=True, min_size=2, max_size=most)), nodes=range(p)
    )


def colliders(arcs):
    joined = set(map(frozenset, arcs))
    return {(a, m, b) for a, m in arcs for b, n in arcs if m == n and a < b and {a, b} not in joined}


def orientations(arcs, edges):
    """Every DAG that keeps the arcs and directs the edges."""
    for flips in itertools.product((1, -1), repeat=len(edges)):
        candidate = [*arcs, *(edge[::flip] for edge, flip in zip(edges, flips, strict=True))]
        if nx.is_directed_acyclic_graph(nx.DiGraph(candidate)):
            yield candidate


@settings(max_examples=80)
@given(dags(5, 8), st.sets(st.integers(0, 7), max_size=2))
def test_a_class_directs_what_all_its_members_share(dag, known):
    fixed = np.isin(np.arange(len(dag.arcs)), list(known))
    members = [
        set(arcs)
        for arcs in orientations([], dag.arcs)
        if colliders(arcs) == colliders(dag.arcs) and set(itertools.compress(dag.arcs, fixed)) <= set(arcs)
    ]
    pairs, directed = equivalence_class(5, dag.arcs, fixed)
    assert set(map(tuple, pairs[directed].tolist())) == set.intersection(*members)
    assert all(dag.is_equivalent(Graph(member, nodes=dag.nodes)) for member in members)
    assert set(dag.v_structures()) == colliders(dag.arcs)


def test_meeks_fourth_rule():
    arcs = [(0, 1), (0, 2), (0, 3), (2, 3), (3, 1)]
    assert equivalence_class(4, arcs, [False, False, False, True, True])[1].tolist() == [1, 0, 0, 1, 1]


@settings(max_examples=80)
@given(dags(5, 8), st.integers(0, 8))
def test_an_extension_is_found_whenever_one_exists(dag, kept):
    arcs, edges = dag.arcs[::2][:kept], [arc for arc in dag.arcs if arc not in dag.arcs[::2][:kept]]
    joined = set(map(frozenset, dag.arcs))
    own = {(a, m, b) for a, m, b in colliders(arcs) if {a, b} not in joined}
    found, consistent = extension(5, arcs, edges)
    found = list(map(tuple, found.tolist()))
    assert set(found) in map(set, orientations(arcs, edges))
    assert (
        consistent == (colliders(found) == own) == any(colliders(c) == own for c in orientations(arcs, edges))
    )


@given(dags(7, 12), st.sets(st.integers(3, 6)))
def test_separation_and_reachability_agree_with_networkx(dag, given_nodes):
    peer = dag.to_networkx()
    assert dag.d_separated(0, [1, 2], given_nodes) == nx.is_d_separator(peer, 0, {1, 2}, given_nodes)
    assert dag.equivalence_class().d_separated(0, 1, given_nodes) == nx.is_d_separator(
        peer, 0, 1, given_nodes
    )
    assert dag.markov_blanket(0) == dag.equivalence_class().markov_blanket(0) == set(nx.moral_graph(peer)[0])
    assert all(Pdag(7, dag.arcs).reaches(0, node) == nx.has_path(peer, 0, node) for node in range(1, 7))
    assert dag.topological_order() == list(nx.lexicographical_topological_sort(peer))


def test_hamming_distance_counts_each_changed_pair_once():
    first = Graph([("a", "b"), ("b", "c"), ("c", "d"), ("a", "d")])
    second = Graph([("b", "a"), ("c", "d"), ("d", "e")], [("b", "c")])
    assert first.hamming_distance(second) == second.hamming_distance(first) == 4
    assert not Graph([("a", "b"), ("b", "c")]).is_equivalent(Graph([("a", "b"), ("c", "b")]))


def test_a_table_of_edges():
    table = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "directed": [True, False]})
    assert Graph.from_edges(table) == Graph([("a", "b")], [("c", "b")])
    assert Graph.from_edges(table.assign(directed=["Yes", "no"])) == Graph.from_edges(table)
    with pytest.raises(ValueError, match="'maybe'"):
        Graph.from_edges(table.assign(directed="maybe"))


def test_a_cycle_is_named():
    with pytest.raises(CycleError, match="'b' -> 'c' -> 'd' -> 'b'"):
        Graph([("a", "b"), ("b", "c"), ("c", "d"), ("d", "b"), ("d", "e")])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Graph(["ab"]), "not a pair"),
        (lambda: Graph([("a", "a")]), "cycle"),
        (lambda: Graph([("a", "b")], [("b", "a")]), "also listed"),
        (lambda: Graph([("a", "b")]).parents("c"), "no node 'c'"),
        (lambda: Graph([("a", "b")]).d_separated("a", "b", "a"), "only one of"),
        (lambda: Graph(edges=[(0, 1), (1, 2), (2, 3), (3, 0)]).extension(), "No DAG fits"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(dgm.InputError, match=message):
        call()


def test_bnlearns_classes_and_separations(shared):
    folder = shared / "reference/directed"
    graphs = {}
    for name, expected in json.loads((folder / "cpdags.json").read_text()).items():
        graphs[name] = Graph(dgm.read_network(folder / f"{name}.bif").arcs)
        nodes = graphs[name].nodes
        assert graphs[name].equivalence_class() == Graph(expected["directed"], expected["undirected"], nodes)
    for x, y, given_nodes, separated in pd.read_csv(
        folder / "alarm_dsep.csv", keep_default_na=False
    ).to_numpy():
        assert graphs["alarm"].d_separated(x, y, given_nodes.split()) == separated
