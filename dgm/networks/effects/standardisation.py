"""An effect by regression standardisation: regress the outcome on the cause and the adjustment set, then
average the predictions over the rows with the cause set one way and the other (Robins, 1986).

A run keeps no rows, so they are drawn from its network. The estimate is then moved by its influence function
to what it would be if those rows had the data's own means and covariances, which is calibration (Deville and
Sarndal, 1992). So a dependence too weak to earn an arc still counts, and on Gaussian data the result is that
of least squares. The influence function's variance gives the standard error for as many rows as the data had.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgm.kernels.glm import fit_categories
from dgm.kernels.least_squares import least_squares
from dgm.networks.effects.moments import Moments, expand
from dgm.networks.effects.question import Question
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Gaussian

MOST_STRATA = 16  # up to here, each combination of the adjusted categories has a term of its own
STEP = 0.05  # of the difference quotient of a transformed outcome, in scores
Sample = dict[str, np.ndarray]


class Standardised(NamedTuple):
    effect: float
    influence: np.ndarray  # of each row


def _states(network: Factorisation, name: str) -> int:
    return len(network.discrete[name].states) if name in network.discrete else 0


def _unit(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(axis=-1, keepdims=True)) / np.maximum(rows.std(axis=-1, keepdims=True), 1e-300)


def _designs(
    network: Factorisation, question: Question, sample: Sample, adjust: Sequence[str]
) -> list[np.ndarray]:
    """The predictors as observed, and then with the cause at each end. They include squares of the continuous
    variables and the cause's interactions, since an effect that passes through a category is not linear."""
    x = sample[question.cause.name]
    sizes = {name: _states(network, name) for name in adjust if name in network.discrete}
    if len(sizes) > 1 and math.prod(sizes.values()) <= MOST_STRATA:
        strata = np.ravel_multi_index([sample[name] for name in sizes], [*sizes.values()])
        indicators = [expand(strata, math.prod(sizes.values()))[1:]]
    else:
        indicators = [expand(sample[name], size)[1:] for name, size in sizes.items()]
    numbers = _unit(np.reshape([sample[name] for name in adjust if name not in sizes], (-1, len(x))))
    terms = np.vstack([*indicators, numbers])
    terms = terms[np.ptp(terms, axis=1) > 0]

    def design(cause: np.ndarray) -> np.ndarray:
        if isinstance(question.cause, Gaussian):
            dose = (cause - x.mean()) / x.std()
            return np.vstack([dose, dose**2, terms * dose, terms, numbers**2])
        treated = cause == question.ends[1]
        return np.vstack([treated, terms * treated, terms, numbers**2])

    return [design(x), *(design(np.full(len(x), setting)) for setting in question.settings)]


def _standardise(
    network: Factorisation, question: Question, sample: Sample, adjust: Sequence[str]
) -> Standardised:
    x, outcome = sample[question.cause.name], question.outcome
    y = question.measure @ expand(sample[outcome.name], _states(network, outcome.name))
    used = np.ones(len(x), bool) if isinstance(question.cause, Gaussian) else np.isin(x, question.ends)
    designs = _designs(network, question, sample, adjust)
    centre, sd = designs[0][:, used].mean(axis=1), designs[0][:, used].std(axis=1)
    scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    seen, *ends = (
        np.vstack([np.ones(len(x)), (each - centre[:, None]) * scale[:, None]]) for each in designs
    )

    # For each end, every row's expected outcome and its gradient in the coefficients.
    if question.state is not None:
        coefficients, inverse, _ = fit_categories(seen[1:, used], y[used], 2)
        fitted, *means = ((1 + np.tanh(coefficients @ each / 2)) / 2 for each in (seen, *ends))
        gradients = [end @ (mean * (1 - mean)) for end, mean in zip(ends, means, strict=True)]
    else:
        family = np.vstack([seen, y])[:, used]
        fit = least_squares(family @ family.T / used.sum() + 1e-8 * np.eye(len(family)))
        coefficients, inverse = fit.slopes, fit.inverse / used.sum()
        fitted, *means = (coefficients @ each for each in (seen, *ends))
        gradients = [end.sum(axis=1) for end in ends]
        if isinstance(outcome, Gaussian) and outcome.knots is not None:
            # The regression is of scores. Rows keep their residuals on the way back to values (Duan, 1983).
            donors = np.where(used, np.arange(len(x)), np.resize(np.flatnonzero(used), len(x)))
            scores = [mean + (y - fitted)[donors] for mean in means]
            means = list(map(outcome.to_values, scores))
            slopes = [
                (outcome.to_values(s + STEP) - outcome.to_values(s - STEP)) / (2 * STEP) for s in scores
            ]
            gradients = [(end - seen[:, donors]) @ slope for end, slope in zip(ends, slopes, strict=True)]
    changes = means[1] - means[0]
    leverage = (gradients[1] - gradients[0]) @ inverse @ seen
    return Standardised(changes.mean(), changes - changes.mean() + used * leverage * (y - fitted))


def _calibration(
    network: Factorisation,
    question: Question,
    sample: Sample,
    adjust: Sequence[str],
    moments: Moments,
    influence: np.ndarray,
) -> float:
    """The mean influence under the data's moments. To first order, those of four numbers decide it: the
    cause, the outcome, and the linear prediction of each from the adjustment set."""
    names = [question.cause.name, question.outcome.name, *adjust]
    mean, covariance = moments.among(names)
    rows = np.vstack([expand(sample[name], _states(network, name)) for name in names]) - mean[:, None]
    first, last = (len(moments.places[name]) for name in names[:2])
    causes = [0] if isinstance(question.cause, Gaussian) else list(question.ends)
    forms = np.eye(len(mean))[[*causes, first]]
    forms[-1, first : first + last] = question.measure
    units = np.sqrt(covariance.diagonal()) + (covariance.diagonal() == 0)
    given = np.diag(1 / units)[first + last :]
    forms = np.vstack(
        [
            forms,
            np.linalg.lstsq(given @ covariance @ given.T, given @ covariance @ forms.T, 1e-10)[0].T @ given,
        ]
    )
    forms /= np.maximum((forms @ rows).std(axis=1, keepdims=True), 1e-150)

    numbers, (a, b) = forms @ rows, np.tril_indices(len(forms))
    features = np.vstack([numbers, numbers[a] * numbers[b]])
    wanted = np.append(np.zeros(len(forms)), (forms @ covariance @ forms.T)[a, b])
    slopes = least_squares(np.cov(np.vstack([features, influence])) + 1e-8 * np.eye(len(features) + 1)).slopes
    return float(slopes @ (wanted - features.mean(axis=1)))


def estimate(
    network: Factorisation,
    question: Question,
    sample: Sample,
    adjust: Sequence[str],
    moments: Moments | None,
    n: float,
) -> tuple[float, float]:
    """The effect for one unit of the cause, and its standard error. The data had `n` rows."""
    effect, influence = _standardise(network, question, sample, adjust)
    if moments:
        effect += _calibration(network, question, sample, adjust, moments, influence)
    variance = influence.var() * (1 / max(n - len(adjust) - 4, 1) + 1 / len(influence))
    return float(effect / question.units), math.sqrt(variance) / abs(question.units)
