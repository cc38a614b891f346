"""One scale for the weights of all node-wise methods."""

import numpy as np


def weight_per_coefficient(continuous: np.ndarray, dispersion: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """What turns a node's coefficient on a standardised neighbour into the weight of their edge.

    Row 0 of each array is the node's, and row 1 the neighbour's. The weight is theta_jk times each end's
    unit: its conditional standard deviation, the root of its `dispersion`, or one step if it is discrete.
    """
    units = np.where(continuous, np.sqrt(dispersion), 1 / sd)
    return np.where(continuous[0], 1 / units[0], 1) * units[1]
