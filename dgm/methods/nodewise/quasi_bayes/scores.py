"""One end's evidence for an edge as a normal score z: standard normal in size if there is no edge."""

import numpy as np


def tempered(deviance: np.ndarray, others: np.ndarray, n: int) -> np.ndarray:
    """The deviance that a discrete node gains, brought down to chi-squared. It has `others` neighbours.

    With few rows it outruns that law: by Bartlett's factor, and more as a fit nears separation. The last
    term brings a balanced 2 x 2 table's deviance down to about Pearson's statistic.
    """
    return deviance / (1 + (2.5 + others + deviance / 4) / n)


def normal_score(statistic: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """The |z| whose two tails hold as much as the upper tail of chi-squared at this `statistic`."""
    from scipy.special import chdtrc, ndtri

    tail = chdtrc(degrees, statistic)
    return np.where(tail > 1e-300, -ndtri(tail / 2), np.sqrt(np.maximum(statistic - degrees, 0)))
