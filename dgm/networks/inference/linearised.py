"""An approximate answer where there is too much evidence to sample, and only curves prevent an exact one.

Each curve of a hidden parent gives way to the line that fits it best under that parent's posterior, and what
the line misses becomes noise. The posterior is then found again (Garcia-Fernandez and others, 2015).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dgm.networks.factorisation import Evidence, Factorisation
from dgm.networks.inference.answer import Answer
from dgm.networks.inference.exact import Exact
from dgm.networks.nodes import Gaussian, Node
from dgm.networks.nodes.curves import predictor
from dgm.networks.sampling import draw

ROUNDS, PRIOR_SAMPLES = 5, 200
_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_WEIGHTS /= _WEIGHTS.sum()
Normals = Mapping[str, Mapping[str, float]]  # the mean and sd of some variables' scores


def _straightened(node: Node, normals: Normals) -> Node:
    if not isinstance(node, Gaussian) or normals.keys().isdisjoint(node.curves):
        return node
    intercept, variance, slopes, curves = (
        node.intercept,
        node.sd**2,
        dict(node.coefficients),
        dict(node.curves),
    )
    for name in [name for name in node.curves if name in normals]:
        mean, sd = normals[name]["mean"], max(normals[name]["sd"], 1e-150)
        heights = predictor({name: curves.pop(name)}, name, mean + sd * _POINTS)
        level, rise = _WEIGHTS @ heights, _WEIGHTS @ (heights * _POINTS)
        intercept = intercept + slopes[name] * (level - rise / sd * mean)
        variance = variance + slopes[name] ** 2 * (_WEIGHTS @ (heights - level - rise * _POINTS) ** 2)
        slopes[name] = slopes[name] * rise / sd
    return replace(node, intercept=intercept, sd=np.sqrt(variance), coefficients=slopes, curves=curves)


def linearised_marginals(network: Factorisation, names: Sequence[str], evidence: Evidence) -> Answer:
    """Raises what `Exact` does, if anything but curves stands in its way."""
    nodes = [network.nodes[name] for name in network.ancestry([*names, *evidence])]
    curved = list(dict.fromkeys(name for node in nodes for name in node.curves if name not in evidence))
    columns = draw(network, curved, evidence, PRIOR_SAMPLES, seed=0)[0]
    normals: Normals = {name: {"mean": x.mean(), "sd": x.std()} for name, x in columns.items()}
    in_scores = [replace(node, knots=None) if isinstance(node, Gaussian) else node for node in nodes]

    def exact(nodes: Sequence[Node]) -> Exact:
        return Exact(Factorisation([_straightened(node, normals) for node in nodes], checked=True))

    for _ in range(ROUNDS if curved else 0):
        normals = exact(in_scores).marginals(curved, network.scores(evidence))
    return exact(nodes).marginals(names, evidence)
