"""The most probable explanation where it has no closed form, by coordinate ascent from likely samples.

Given the continuous variables, the best states are exact. Given the states, the log density is concave.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from dgm.networks.factorisation import Evidence
from dgm.networks.inference.exact import Exact
from dgm.networks.sampling import draw

SAMPLES, STARTS, ROUNDS = 5_000, 8, 10
STEP = 1e-5  # of a difference quotient, in standard deviations


def climb_to_mode(exact: Exact, evidence: Evidence) -> dict[str, Any]:
    network = exact.network
    hidden = [node for name, node in network.gaussian.items() if name not in evidence]
    columns = draw(network, network.names, evidence, SAMPLES, seed=0)[0]
    units = np.array([columns[node.name].std() for node in hidden])

    def log_density(point: dict[str, Any]) -> Any:
        return sum(node.log_factor(point) for node in network.nodes.values())

    def moved(point: dict[str, Any], steps: np.ndarray) -> dict[str, Any]:
        return point | {
            node.name: point[node.name] + x for node, x in zip(hidden, (steps * units).T, strict=True)
        }

    def cost(steps: np.ndarray, point: dict[str, Any]) -> tuple[float, np.ndarray]:
        nudges = STEP * np.eye(len(steps))
        up, down = log_density(moved(point, steps + np.vstack([nudges, -nudges]))).reshape(2, -1)
        return -float(up[0] + down[0]) / 2, (down - up) / (2 * STEP)

    def climb(row: int) -> tuple[float, dict[str, Any]]:
        point, best = {name: column[row] for name, column in columns.items()}, {}
        for _ in range(ROUNDS):
            point = moved(point, minimize(cost, np.zeros(len(hidden)), (point,), jac=True).x)
            values = {node.name: float(node.to_values(point[node.name])) for node in hidden}
            best = exact.most_probable(evidence | values)
            states = {name: node.position(best[name]) for name, node in network.discrete.items()}
            if all(point[name] == state for name, state in states.items()):
                break
            point |= states
        return log_density(point), best

    return max(map(climb, np.argsort(-log_density(columns))[:STARTS]), key=lambda peak: peak[0])[1]
