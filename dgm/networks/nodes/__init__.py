"""A variable and its distribution given its parents.

A node's methods take `columns`, in which each variable of its family has codes or scores. They broadcast.
"""

from dgm.networks.nodes.arrays import MAX_TABLE_CELLS, check_size, condition
from dgm.networks.nodes.discrete import Discrete, improper_rows
from dgm.networks.nodes.gaussian import Gaussian
from dgm.networks.nodes.logistic import Logistic, Ordinal
from dgm.networks.nodes.states import Categorical, names_in

Node = Discrete | Gaussian | Logistic | Ordinal


def nonlinear_parents(node: Node) -> list[str]:
    """The continuous parents that cannot be integrated out exactly."""
    return list(node.curves if isinstance(node, Gaussian) else node.coefficients)


__all__ = [
    "MAX_TABLE_CELLS",
    "Categorical",
    "Discrete",
    "Gaussian",
    "Logistic",
    "Node",
    "Ordinal",
    "check_size",
    "condition",
    "improper_rows",
    "names_in",
    "nonlinear_parents",
]
