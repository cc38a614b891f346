"""The evidence for a set of terms in one node's regression.

A term's predictors are orthonormal contrasts of its columns, each with its own normal slab. So nothing
depends on the order of the levels, or on a reference level.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from dgm.kernels import glm
from dgm.kernels.jit import lean_kernel
from dgm.model.categories import LEVEL_DEVIATION

INTERCEPT_SCALE = 5.0  # the prior standard deviation, in log odds


class Fit(NamedTuple):
    log_evidence: float
    deviance: float


class Evidence(Protocol):
    """`used` are the positions of the predictors in the regression, and `own` marks one term's among them."""

    @property
    def responses(self) -> int:
        """The coefficients that each predictor has."""

    def fit(self, used: np.ndarray) -> Fit: ...

    def effect(self, used: np.ndarray, own: np.ndarray) -> tuple[float, float]:
        """The term's coefficient or, if it has several, their length; and the variance of that."""


def _length(coefficients: np.ndarray, covariance: np.ndarray) -> tuple[float, float]:
    """By the delta method."""
    if len(coefficients) == 1:
        return coefficients.item(), covariance.item()
    if not (length := float(np.linalg.norm(coefficients))) > 1e-100:  # as in a balanced design
        return 0.0, float(covariance.diagonal().mean())
    return length, float(coefficients @ covariance @ coefficients / length**2)


class Linear:
    """A normal regression of one or more responses, whose coefficients and covariance integrate out.

    With A the predictors' correlations plus the ridge, and S the residual covariance of r responses,

        log evidence = -r log det(A / ridge) / 2 - (n - 1) log det(S) / 2

    For a category's contrasts this is linear discriminant analysis, and det(S) is Wilks's lambda.
    """

    def __init__(self, gram: np.ndarray, responses: int, ridge: float, n: int, *, is_category: bool) -> None:
        """In `gram` the responses come last."""
        self.responses, self.ridge, self.n, self.is_category = responses, ridge, n, is_category
        self.targets = np.arange(len(gram) - responses, len(gram))
        self.gram = gram + np.diag(np.r_[np.full(len(gram) - responses, ridge), np.full(responses, 1e-9)])

    def _root(self, used: np.ndarray) -> np.ndarray:
        order = np.concatenate([used, self.targets])
        return lapack.dpotrf(self.gram[order[:, None], order], lower=True)[0]

    def fit(self, used: np.ndarray) -> Fit:
        logs = np.log(np.maximum(self._root(used).diagonal(), 1e-7))
        occam, residual = (
            logs[: len(used)].sum() - len(used) * np.log(self.ridge) / 2,
            logs[len(used) :].sum(),
        )
        return Fit(-self.responses * occam - (self.n - 1) * residual, 2 * (self.n - 1) * residual)

    def effect(self, used: np.ndarray, own: np.ndarray) -> tuple[float, float]:
        root, size = self._root(used), len(used)
        inverse = np.linalg.inv(root[:size, :size])
        slopes, residual = (root[size:, :size] @ inverse)[:, own], root[size:, size:] @ root[size:, size:].T
        # A category's log odds are its contrasts' slopes over their residual covariance.
        scale = np.linalg.inv(residual) / LEVEL_DEVIATION if self.is_category else np.eye(1)
        errors = (inverse.T @ inverse)[np.ix_(own, own)] / max(self.n - 3, 1)
        return _length((scale @ slopes).ravel(), np.kron(scale @ residual @ scale, errors))


@lean_kernel
def _maximise(model: glm.Regression, work: np.ndarray) -> tuple[float, float]:
    return glm.maximise(model, 1e-3, work)


class Multinomial:
    """A logistic or multinomial regression, by Laplace's approximation."""

    def __init__(
        self,
        predictors: np.ndarray,
        slabs: np.ndarray,
        covariates: int,
        response: np.ndarray,
        *,
        is_category: bool,
    ) -> None:
        """`predictors` has a row for each. The last few are `covariates`, which are in every regression."""
        shares = np.bincount(response) / len(response)
        self.responses, self.scales = len(shares) - 1, slabs / INTERCEPT_SCALE
        self.covariates = np.arange(len(slabs) - covariates, len(slabs))
        values, codes = predictors * self.scales[:, None], response.astype(np.uint16)
        self.model = glm.Regression(values, self.covariates, codes, len(shares), False, INTERCEPT_SCALE**-2)
        # From log odds against the first level to twice their standard deviation over the rows' levels.
        spread = np.sqrt(shares)[:, None] / LEVEL_DEVIATION * (np.eye(len(shares)) - shares)[:, 1:]
        self.contrasts = spread if is_category else np.eye(1)
        self.best, self.start = -np.inf, np.zeros((self.responses, 1 + len(slabs)))
        self.start[:, 0] = np.log(shares[1:].clip(1e-9) / shares[0].clip(1e-9))

    def _solved(self, used: np.ndarray) -> tuple[Fit, np.ndarray, np.ndarray]:
        """Also the coefficients, a row for each response, and the Cholesky factor of their precision."""
        used = np.concatenate([used, self.covariates])
        places, size = np.r_[0, used + 1], self.responses * (len(used) + 1)
        work = glm.new_work(self.model.states, size)
        work[glm.PARAMETERS, :size] = self.start[:, places].ravel()
        log_likelihood, log_evidence = _maximise(self.model._replace(predictors=used), work)
        coefficients = work[glm.PARAMETERS, :size].reshape(self.responses, -1)
        if log_evidence > self.best:  # most sets that are tried next are close to this one
            self.best, self.start = log_evidence, np.zeros_like(self.start)
            self.start[:, places] = coefficients
        return (
            Fit(log_evidence, -2 * log_likelihood),
            coefficients,
            work[glm.STATES + self.model.states :, :size],
        )

    def fit(self, used: np.ndarray) -> Fit:
        return self._solved(used)[0]

    def effect(self, used: np.ndarray, own: np.ndarray) -> tuple[float, float]:
        _, coefficients, root = self._solved(used)
        picked = np.eye(coefficients.shape[1])[1 + np.flatnonzero(own)] * self.scales[used[own], None]
        mapping = np.kron(self.contrasts, picked)
        errors = np.linalg.solve(np.tril(root).clip(max=1e100), mapping.T)
        return _length(mapping @ coefficients.ravel(), errors.T @ errors)
