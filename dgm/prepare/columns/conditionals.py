"""One column given its neighbours: fit the regression, and redraw the cells that are not known exactly."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri


def draw_levels(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One level for each row of unnormalised log-probabilities, by the Gumbel trick."""
    return np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


def truncated(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The means of standard normal variables between bounds, and a draw of each."""
    sign = np.where(low > -high, -1.0, 1.0)  # only the lower tail is computed accurately
    a, b = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
    below, mass = ndtr(a), ndtr(b) - ndtr(a)
    far = mass < 1e-290
    mean = (np.exp(-a * a / 2) - np.exp(-b * b / 2)) / (np.sqrt(2 * np.pi) * np.where(far, 1, mass))
    draw = ndtri((below + mass * rng.random(len(a))).clip(1e-300, 1 - 1e-16))
    return sign * np.where(far, b, mean), sign * np.where(far, b, draw)


@dataclass
class Linear:
    coefficients: np.ndarray
    sd: float
    strength: float  # the largest absolute partial correlation with a neighbour

    @classmethod
    def fit(cls, design: np.ndarray, y: np.ndarray, neighbours: int) -> "Linear":
        """Least squares. The first `neighbours` predictors are other variables."""
        inverse = np.linalg.inv(design.T @ design + 1e-8 * max(len(y), 1) * np.eye(design.shape[1]))
        coefficients = inverse @ (design.T @ y)
        residuals = y - design @ coefficients
        squares = float(residuals @ residuals)
        gain = float((coefficients**2 / inverse.diagonal())[:neighbours].max(initial=0))
        sd = np.sqrt(squares / max(len(y) - design.shape[1], 1))
        return cls(coefficients, max(sd, 1e-8), np.sqrt(gain / (gain + squares + 1e-300)))


@dataclass
class Multinomial:
    coefficients: np.ndarray  # predictors x (levels - 1); the first level has logit 0

    def logits(self, design: np.ndarray) -> np.ndarray:
        return np.column_stack([np.zeros(len(design)), design @ self.coefficients])

    def improve(self, design: np.ndarray, y: np.ndarray) -> None:
        """One Newton step. A normal prior of sd 3 keeps separated data finite."""
        d, k = self.coefficients.shape
        logits = self.logits(design)
        chances = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))[:, 1:]
        gradient = design.T @ ((y[:, None] == np.arange(1, k + 1)) - chances) - self.coefficients / 9
        weighted = (design[:, :, None] * chances[:, None, :]).reshape(len(y), d * k)
        own = (design.T @ weighted).reshape(d, d, k)
        hessian = np.einsum("abk,kl->akbl", own, np.eye(k)).reshape(d * k, d * k) - weighted.T @ weighted
        step = np.linalg.solve(hessian + np.eye(d * k) / 9, gradient.ravel()).reshape(d, k)
        self.coefficients += step / max(1, np.abs(step).max() / 2)  # far from the mode, Newton overshoots
