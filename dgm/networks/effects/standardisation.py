"""An effect by regression standardisation: regress the outcome on the cause and the adjustment set, then
average the predictions over the rows with the cause set one way and the other (Robins, 1986).

A run keeps no rows, so they are drawn from its network. The estimate is then moved by its influence function
to what it would be if those rows had the data's own means and covariances, which is calibration (Deville and
Sarndal, 1992). So a dependence too weak to earn an arc still counts, and on Gaussian data the result is that
of least squares. The influence function's variance gives the standard error for as many rows as the data had.

A skewed variable may act, or be acted on, through its values or through its normal scores. The adjustment set
enters both ways. The estimate is averaged over the cause's scales, by their evidence in the data's moments.
The outcome is taken as recorded, which is right in any case, unless its scores are clearly the linear ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dgm.kernels.glm import fit_categories
from dgm.kernels.least_squares import least_squares
from dgm.networks.effects.moments import DataMoments, Features, expand
from dgm.networks.effects.question import Question
from dgm.networks.nodes import Gaussian
from dgm.networks.prediction.group import mix
from dgm.networks.scales import DOUBT, advantage_of_scores

MOST_STRATA = 16  # up to here, each combination of the adjusted categories has a term of its own
STEP = 0.05  # of the difference quotient of a transformed outcome, in scores
DECISIVE = 15  # the expected gain in log-likelihood at which data hardly ever leave the wrong scale standing
NEGLIGIBLE = 0.01  # a scale's weight
SCORE, VALUE, BOTH = slice(1), slice(-1, None), slice(None)  # of a continuous variable's features
Sample = dict[str, np.ndarray]  # each variable's codes or scores


@dataclass(frozen=True)
class Study:
    """What is known of the rows behind a network."""

    features: Features
    moments: DataMoments | None
    n: float
    spread: float = 1.0  # of the cause and the outcome, from `shared_spreads`


class RegressionScales(NamedTuple):
    cause: slice
    outcome: slice


class Standardised(NamedTuple):
    effect: float
    influence: np.ndarray  # of each row


def _unit(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(axis=-1, keepdims=True)) / np.maximum(rows.std(axis=-1, keepdims=True), 1e-300)


def _designs(
    features: Features, question: Question, sample: Sample, adjust: Sequence[str], scale: slice
) -> list[np.ndarray]:
    """The predictors as observed, and then with the cause at each end. They include squares of the continuous
    variables and the cause's interactions, since an effect that passes through a category is not linear."""
    x, discrete = sample[question.cause.name], features.network.discrete
    sizes = {name: len(discrete[name].states) for name in adjust if name in discrete}
    if len(sizes) > 1 and math.prod(sizes.values()) <= MOST_STRATA:
        strata = np.ravel_multi_index([sample[name] for name in sizes], [*sizes.values()])
        indicators = [expand(strata, math.prod(sizes.values()))[1:]]
    else:
        indicators = [expand(sample[name], size)[1:] for name, size in sizes.items()]
    continuous = [features.of(name, sample[name]) for name in adjust if name not in sizes]
    numbers = _unit(np.reshape([both[0] for both in continuous], (-1, len(x))))
    terms = np.vstack([*indicators, numbers])
    terms = terms[np.ptp(terms, axis=1) > 0]
    others = np.vstack([terms, numbers**2, *(both[1:] for both in continuous)])
    seen = features.of(question.cause.name, x)
    is_heavy = len(seen) > 1 and scale == VALUE  # the square of a skewed value would rest on a few rows
    origin, unit = seen[scale][0].mean(), seen[scale][0].std()

    def design(cause: np.ndarray) -> np.ndarray:
        if isinstance(question.cause, Gaussian):
            dose, *value = features.of(question.cause.name, cause)[scale]
            dose = (dose - origin) / unit
            return np.vstack([dose, *value, *([] if is_heavy else [dose**2]), terms * dose, others])
        treated = cause == question.ends[1]
        return np.vstack([treated, terms * treated, others])

    return [design(x), *(design(np.full(len(x), setting)) for setting in question.settings)]


def _standardised(designs: Sequence[np.ndarray], used: np.ndarray) -> list[np.ndarray]:
    """With a constant first, and the others of mean 0 and variance 1 in the `used` rows of the first."""
    centre, sd = designs[0][:, used].mean(axis=1), designs[0][:, used].std(axis=1)
    scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    return [np.vstack([np.ones(len(used)), (each - centre[:, None]) * scale[:, None]]) for each in designs]


def _linear(design: np.ndarray, y: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the inverse of the predictors' products."""
    family = np.vstack([design, y])[:, used]
    fit = least_squares(family @ family.T / used.sum() + np.diag(np.append(np.full(len(design), 1e-8), 0)))
    return fit.slopes, fit.inverse / used.sum()


def _used(question: Question, sample: Sample) -> np.ndarray:
    x = sample[question.cause.name]
    return np.ones(len(x), bool) if isinstance(question.cause, Gaussian) else np.isin(x, question.ends)


def _outcome_scale(study: Study, question: Question, sample: Sample, adjust: Sequence[str]) -> slice:
    outcome, used = question.outcome, _used(question, sample)
    if not isinstance(outcome, Gaussian):
        return BOTH
    if outcome.knots is None:
        return VALUE
    names, rows = [question.cause.name, *adjust], np.ones(used.sum(), bool)
    design = _standardised(
        [np.vstack([study.features.of(name, sample[name][used]) for name in names])], rows
    )[0]
    cells = study.features.of(outcome.name, sample[outcome.name][used])
    fitted = [_linear(design, y, rows)[0] @ design for y in cells]
    return (
        SCORE
        if study.n * used.mean() * advantage_of_scores(outcome.knots, cells, fitted) > DECISIVE
        else VALUE
    )


def _cause_scales(
    study: Study, question: Question, adjust: Sequence[str], outcome: slice
) -> list[tuple[slice, float]]:
    """Each with its weight. Covariances say little of the scale on which a cause moves log odds."""
    moments, x, y = study.moments, question.cause, question.outcome
    if not (
        moments and isinstance(x, Gaussian) and isinstance(y, Gaussian) and len(moments.places[x.name]) > 1
    ):
        return [(BOTH, 1.0)]
    scales, logs = (SCORE, VALUE, BOTH), np.array([0, 0, -2 * DOUBT])
    for k, scale in enumerate(scales):
        at = np.concatenate(
            [
                moments.places[x.name][scale],
                *map(moments.places.__getitem__, adjust),
                moments.places[y.name][outcome],
            ]
        )
        covariance = moments.covariance[np.ix_(at, at)]
        left = least_squares(
            covariance, np.sqrt(covariance.diagonal()) + (covariance.diagonal() == 0)
        ).residual
        logs[k] -= study.n / study.spread / 2 * math.log(left)
    weights = np.exp(logs - logs.max())
    return [(scale, w) for scale, w in zip(scales, weights, strict=True) if w > NEGLIGIBLE]


def _standardise(
    features: Features, question: Question, sample: Sample, adjust: Sequence[str], scales: RegressionScales
) -> Standardised:
    outcome, used = question.outcome, _used(question, sample)
    y = question.measure @ features.of(outcome.name, sample[outcome.name])[scales.outcome]
    designs = seen, *ends = _standardised(_designs(features, question, sample, adjust, scales.cause), used)

    # For each end, every row's expected outcome and its gradient in the coefficients.
    if question.state is not None:
        coefficients, inverse, _ = fit_categories(seen[1:, used], y[used], 2)
        fitted, *means = ((1 + np.tanh(coefficients @ each / 2)) / 2 for each in designs)
        gradients = [end @ (mean * (1 - mean)) for end, mean in zip(ends, means, strict=True)]
    else:
        coefficients, inverse = _linear(seen, y, used)
        fitted, *means = (coefficients @ each for each in designs)
        gradients = [end.sum(axis=1) for end in ends]
        if isinstance(outcome, Gaussian) and scales.outcome == SCORE:
            # Rows keep their residuals on the way back from scores to values (Duan, 1983).
            donors = np.where(used, np.arange(len(y)), np.resize(np.flatnonzero(used), len(y)))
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
    features: Features,
    question: Question,
    sample: Sample,
    adjust: Sequence[str],
    moments: DataMoments,
    scales: RegressionScales,
    influence: np.ndarray,
) -> float:
    """The mean influence under the data's moments. To first order, those of a few numbers decide it: the
    cause, the outcome, and the linear prediction of each from the adjustment set."""
    names = [question.cause.name, question.outcome.name, *adjust]
    mean, covariance = moments.among(names)
    rows = np.vstack([features.of(name, sample[name]) for name in names]) - mean[:, None]
    first, last = (len(moments.places[name]) for name in names[:2])
    causes = range(first)[scales.cause] if isinstance(question.cause, Gaussian) else question.ends
    forms = np.eye(len(mean))[[*causes, first]]
    forms[-1] = question.measure @ np.eye(len(mean))[first : first + last][scales.outcome]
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
    products = np.vstack([numbers, numbers[a] * numbers[b]])
    wanted = np.append(np.zeros(len(forms)), (forms @ covariance @ forms.T)[a, b])
    slopes = least_squares(np.cov(np.vstack([products, influence])) + 1e-8 * np.eye(len(products) + 1)).slopes
    return float(slopes @ (wanted - products.mean(axis=1)))


def estimate(study: Study, question: Question, sample: Sample, adjust: Sequence[str]) -> tuple[float, float]:
    """The effect for one unit of the cause, and its standard error."""
    outcome, found = _outcome_scale(study, question, sample, adjust), []
    for cause, weight in _cause_scales(study, question, adjust, outcome):
        scales = RegressionScales(cause, outcome)
        effect, influence = _standardise(study.features, question, sample, adjust, scales)
        if study.moments:
            effect += _calibration(study.features, question, sample, adjust, study.moments, scales, influence)
        rows = max(study.n - len(adjust) - 4, 1) / study.spread
        found.append((weight, effect, influence.var() * (1 / rows + 1 / len(influence))))
    weights, effects, variances = np.array(found).T
    mean, variance = mix(weights / weights.sum(), effects, variances)
    return float(mean / question.units), math.sqrt(variance) / abs(question.units)
