from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from dgm.graphs.adjustment import adjustment, orientations
from dgm.graphs.equivalence import equivalence_class, v_structures
from dgm.graphs.pdag import Pdag

P = 6


def members(dag, known):
    """Every DAG of the class that keeps the known arcs."""
    found = set()
    for rank in permutations(range(P)):
        if all(rank[a] < rank[b] for a, b in known):
            found.add(tuple((a, b) if rank[a] < rank[b] else (b, a) for a, b in dag))
    return [arcs for arcs in found if v_structures(Pdag(P, arcs)) == v_structures(Pdag(P, dag))]


def slopes(covariance, outcome, predictors):
    return np.linalg.solve(covariance[np.ix_(predictors, predictors)], covariance[predictors, outcome])


def total_effects(arcs, covariance):
    weights = np.zeros((P, P))
    for node, parents in enumerate(map(list, Pdag(P, arcs).parents)):
        weights[parents, node] = slopes(covariance, node, parents)
    return np.linalg.inv(np.eye(P) - weights)


@given(st.integers(0, 2**32))
def test_each_dag_of_a_class_is_in_one_part_whose_set_gives_its_effect(seed):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.random((P, P)) < rng.uniform(0.3, 0.8), 1) * rng.uniform(0.5, 1, (P, P))
    dag, paths = np.argwhere(weights), np.linalg.inv(np.eye(P) - weights)
    covariance, fixed = paths.T @ paths, rng.random(len(dag)) < 0.15
    pairs, directed = equivalence_class(P, dag, fixed)
    effects = {arcs: total_effects(arcs, covariance) for arcs in members(dag.tolist(), dag[fixed].tolist())}
    for cause, outcome in permutations(range(P), 2):
        parts = list(orientations(Pdag(P, pairs[directed], pairs[~directed]), cause, outcome))
        assert all(
            any(set(map(tuple, part.arcs().tolist())) <= set(arcs) for arcs in effects) for part in parts
        )
        for arcs, truth in effects.items():
            (part,) = (part for part in parts if set(map(tuple, part.arcs().tolist())) <= set(arcs))
            for found in (adjustment(graph, cause, outcome) for graph in (part, Pdag(P, arcs))):
                assert found.affects == Pdag(P, arcs).reaches(cause, outcome)
                if outcome not in found.parents:
                    slope = slopes(covariance, outcome, [cause, *found.adjust])[0]
                    assert slope == approx(truth[cause, outcome], abs=1e-8)
