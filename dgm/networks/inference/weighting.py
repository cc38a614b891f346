"""Likelihood weighting (Fung and Chang 1989): sample with the evidence held, and weigh by its likelihood.

The estimate of E[f] is sum(w f) / sum(w), and its variance is sum(w^2 (f - estimate)^2) / sum(w)^2.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from dgm.errors import InputError
from dgm.networks.factorisation import Evidence, Factorisation
from dgm.networks.inference.answer import Answer, described
from dgm.networks.sampling import batches, draw

FEW_SAMPLES = 100  # with fewer effective samples, the standard errors are themselves unreliable


class WeightedSums:
    """Sums of w and of w^2 times each variable's state indicators, or the powers 0 to 4 of its value."""

    def __init__(self, network: Factorisation, names: Sequence[str]) -> None:
        self.network = network
        self.log_unit = -math.inf  # the largest log weight so far, which counts as 1
        self.origins: dict[str, float] = {}  # a likely value, from which powers are taken
        sizes = {
            name: len(network.discrete[name].states) if name in network.discrete else 5 for name in names
        }
        self.by_name = {name: np.zeros((2, size)) for name, size in sizes.items()}
        self.total = np.zeros((2, 1))

    def add(self, columns: dict[str, np.ndarray], log_weights: np.ndarray) -> None:
        unit = max(self.log_unit, log_weights.max())
        if unit == -math.inf:
            return
        shrink = math.exp(self.log_unit - unit) ** np.array([[1], [2]])
        self.log_unit, weights = unit, np.exp(log_weights - unit)
        weights = np.array([weights, weights**2])
        self.total = self.total * shrink + weights.sum(axis=1, keepdims=True)
        for name, sums in self.by_name.items():
            sums *= shrink
            if name in self.network.discrete:
                sums += [np.bincount(columns[name], row, sums.shape[1]) for row in weights]
            else:
                values = self.network.gaussian[name].to_values(columns[name])
                origin = self.origins.setdefault(name, float(values[log_weights.argmax()]))
                power, values = np.ones(len(values)), values - origin
                for k in range(5):
                    sums[:, k] += weights @ power
                    power *= values

    def estimate(self, name: str) -> tuple[dict, dict]:
        """A variable's distribution, and the standard errors."""
        sums = self.by_name[name]
        if name in self.network.discrete:
            total, states = sums[0].sum(), self.network.discrete[name].states
            p, squares = sums[0] / total, sums[1] / total**2
            errors = np.sqrt(squares * (1 - p) ** 2 + (squares.sum() - squares) * p**2)
            return dict(zip(states, p.tolist(), strict=True)), dict(zip(states, errors.tolist(), strict=True))
        mean, second = sums[0, 1:3] / sums[0, 0]
        variance = max(second - mean**2, 0)

        def error(*polynomial: float) -> float:
            """Of the weighted mean of a polynomial, whose own mean is 0, in the value."""
            squared = np.convolve(polynomial, polynomial)
            return math.sqrt(max(float(squared @ sums[1, : len(squared)]), 0)) / float(sums[0, 0])

        sd = math.sqrt(variance)
        sd_error = error(mean**2 - variance, -2 * mean, 1) / (2 * sd) if sd else 0.0
        return {"mean": self.origins[name] + float(mean), "sd": sd}, {"mean": error(-mean, 1), "sd": sd_error}


def _unmatched(network: Factorisation, evidence: Evidence, samples: int) -> InputError:
    return InputError(
        f"None of {samples:,} samples agrees with the evidence {described(network, evidence)}. It is "
        "impossible, or too rare for likelihood weighting. Use more samples, or the method 'exact'."
    )


def weighted_marginals(
    network: Factorisation, names: Sequence[str], evidence: Evidence, samples: int, seed: int
) -> Answer:
    sums = WeightedSums(network, names)
    for batch in batches(network, names, evidence, samples, seed):
        with np.errstate(over="ignore"):
            sums.add(*batch)
    total, squares = sums.total.ravel().tolist()
    if not total > 0:
        raise _unmatched(network, evidence, samples)
    answer = Answer()
    answer.errors = {}
    for name in names:
        answer[name], answer.errors[name] = sums.estimate(name)
        if name in evidence and name in network.gaussian:
            answer[name]["mean"] = evidence[name]
    answer.log_evidence = float(sums.log_unit + math.log(total / samples))
    answer.effective_samples = effective = total**2 / squares
    if effective < FEW_SAMPLES:
        answer.warnings = [
            f"The {samples:,} weighted samples are worth only {effective:.0f}, so neither the answer nor its "
            "errors can be trusted. The evidence is very unlikely in this network: check its values and "
            "units, or use more samples."
        ]
    return answer


def weighted_log_probability(network: Factorisation, evidence: Evidence, samples: int) -> tuple[float, float]:
    """The estimate and its standard error."""
    log_weights = draw(network, [], evidence, samples, seed=0)[1]
    if (largest := log_weights.max()) == -math.inf:
        return -math.inf, math.nan
    weights = np.exp(log_weights - largest)
    return float(largest + np.log(weights.mean())), float(weights.std() / weights.mean() / math.sqrt(samples))


def weighted_joint(
    network: Factorisation, names: Sequence[str], evidence: Evidence, samples: int
) -> tuple[dict[Any, Any], float]:
    """Of variables that are all of one kind, with the effective number of samples."""
    columns, log_weights = draw(network, names, evidence, samples, seed=0)
    if log_weights.max() == -math.inf:
        raise _unmatched(network, evidence, samples)
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    if names[0] in network.discrete:
        states = [network.discrete[name].states for name in names]
        shape = [*map(len, states)]
        cells = np.bincount(np.ravel_multi_index([*columns.values()], shape), weights, math.prod(shape))
        return dict(zip(product(*states), cells.tolist(), strict=True)), 1 / (weights @ weights)
    values = np.array([network.gaussian[name].to_values(columns[name]) for name in names])
    covariance = np.atleast_2d(np.cov(values, aweights=weights, bias=True)).tolist()
    return {
        "mean": dict(zip(names, (values @ weights).tolist(), strict=True)),
        "covariance": {
            a: dict(zip(names, row, strict=True)) for a, row in zip(names, covariance, strict=True)
        },
    }, 1 / (weights @ weights)
