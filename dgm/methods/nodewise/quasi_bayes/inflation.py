"""How much more a node's tests vary than they should: genomic control (Devlin and Roeder 1999), node by node.

A real variable often depends slightly on very many others, or on weak hidden factors. What its few neighbours
leave of that widens the law of its z with every column, and the tail would pass for a multitude of edges.
The bulk of the columns that are not its neighbours shows how wide the law is.
"""

from math import erf

import numpy as np

from dgm.methods.nodewise.quasi_bayes.sides import Sides

CAP = 4.0  # on each z^2, so that the edges that were missed count for little
_DEVIATION = 1.11  # of the capped square of a standard normal
_DOUBT = 2.5  # the standard errors that chance is allowed

_VARIANCES = np.geomspace(0.5, 10, 50)  # beyond that, most of the squares are capped
_REACH = np.sqrt(CAP / _VARIANCES)
_INSIDE = np.vectorize(erf)(_REACH / 2**0.5)
_MEANS = _VARIANCES * (_INSIDE - (2 / np.pi) ** 0.5 * _REACH * np.exp(-(_REACH**2) / 2)) + CAP * (1 - _INSIDE)


def measured(totals: np.ndarray, columns: np.ndarray, freedom: np.ndarray | float) -> np.ndarray:
    """Two rows: the least variance of z that the totals of capped z^2 allow, and the likeliest.

    A total is over so many `columns`. `freedom` is the share of the rows that the node's regression leaves.
    """
    columns = np.maximum(columns, 1)
    means = totals / columns - np.outer([_DOUBT, 0], _DEVIATION / np.sqrt(columns))
    return np.maximum(np.interp(means, _MEANS, _VARIANCES) * freedom, 1)


def believed(least: np.ndarray, likeliest: np.ndarray) -> np.ndarray:
    """The more nodes are plainly inflated, the less of any node's figure is put down to chance."""
    share = np.sum(least > 1) / max(len(least), 1)
    return least + share * (likeliest - least)


def pair_inflation(sides: Sides) -> np.ndarray | float:
    """Weak factors give a pair an excess variance a_j a_k, and so a node a_j times the mean of all a."""
    nodes = sides.found.nodes
    if "inflation" not in nodes or (typical := nodes.inflation[nodes.iterations > 0].mean() - 1) <= 0:
        return 1.0
    ends = sides.filled(sides.node("inflation"))
    return np.minimum(1 + (ends - 1).prod(axis=0) / typical, ends.prod(axis=0))
