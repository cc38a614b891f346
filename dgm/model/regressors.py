"""The predictors of a node that is not Gaussian, whose regression holds the covariates itself."""

import numpy as np

from dgm.data.moments import moments, unit_columns
from dgm.model.dataset import Dataset

# The prior standard deviation of a standardised covariate's effect on the log odds (Gelman et al., 2008).
# It keeps the estimate finite where a node never varies within some batch.
COVARIATE_SCALE = 2.5


def residual_share(dataset: Dataset) -> np.ndarray:
    """Each node's standard deviation given the covariates, over its own; 1 for a node that does not vary."""
    given, own = dataset.table.cached(moments).sd, dataset.nodes.cached(moments).sd
    return np.divide(given, own, out=np.ones(len(own)), where=given > 0)


def unit_regressors(dataset: Dataset) -> np.ndarray:
    """`unit_columns` of the regressors, rescaled so that all nodes' coefficients are on one scale.

    That is the linear nodes': per standard deviation of a neighbour given the covariates.
    """
    if dataset.residuals is None:
        return dataset.nodes.cached(unit_columns)
    columns = unit_columns(dataset.regressors)
    columns[: dataset.nodes.p] /= residual_share(dataset)[:, None]
    return columns
