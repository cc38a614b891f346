"""When Markov chains agree."""

from typing import Any

import numpy as np

LARGEST_RHAT = 1.1  # of chains that have settled
LEAST_VARIANCE = 0.01  # of an indicator, or one that every chain all but decides would look unsettled


def rhat(between: Any, within: Any) -> Any:
    """Gelman and Rubin's (1992) ratio, from the variances between chains' means and within a chain."""
    return np.sqrt(1 + between / within)
