"""The independences that a DAG implies."""

from collections.abc import Iterable

from dgm.graphs.pdag import Pdag


def d_separated(dag: Pdag, xs: Iterable[int], ys: Iterable[int], given: Iterable[int] = ()) -> bool:
    """Whether `given` blocks every path between `xs` and `ys`. The three sets must not overlap.

    Shachter's (1998) Bayes ball: it passes through a hidden node, except from one parent to another,
    and a given node only sends it back from a parent to all its parents.
    """
    ys, given = set(ys), set(given)
    stack = [(x, True) for x in xs]
    seen = set(stack)
    while stack:
        node, from_child = stack.pop()
        if node in ys:
            return False
        onward = set()
        if node not in given:
            onward |= {(child, False) for child in dag.children[node]}
        if from_child != (node in given):
            onward |= {(parent, True) for parent in dag.parents[node]}
        stack += onward - seen
        seen |= onward
    return True


def markov_blanket(graph: Pdag, node: int) -> set[int]:
    """The adjacent nodes and the children's other parents. Equivalent DAGs, and their class, agree on it."""
    return graph.adjacent[node].union(*[graph.parents[child] for child in graph.children[node]]) - {node}
