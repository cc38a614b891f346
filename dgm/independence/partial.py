"""Partial correlations, and their exact test under normality."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from dgm.errors import InputError, listing

WORST_CONDITION = 1e12  # beyond this an inverse has under four correct digits


def spectrum(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising eigenvalues that stand clear of rounding error, and their vectors as columns."""
    values, vectors = np.linalg.eigh(correlation)
    clear = values > values.max(initial=0) / WORST_CONDITION
    return values[clear], vectors[:, clear]


def correlation_p_values(correlations: np.ndarray, df: float) -> np.ndarray:
    """Two-sided, from r^2 ~ Beta(1/2, df/2). Given k variables, df is n - k - 2."""
    from scipy.special import stdtr

    with np.errstate(divide="ignore"):
        return 2 * stdtr(df, -np.abs(correlations) * np.sqrt(df / (1 - np.square(correlations))))


def _cells(data: Any, wanted: list[Any]) -> np.ndarray:
    """The wanted columns, in the rows where none is missing."""
    if not isinstance(data, pd.DataFrame | np.ndarray) or data.ndim != 2:
        raise InputError("The data must be a DataFrame or a two-dimensional array.")
    frame = pd.DataFrame(data)
    if unknown := [name for name in wanted if name not in frame.columns]:
        raise InputError(f"There is no column {listing(unknown)}. The columns are {listing(frame.columns)}.")
    if len(set(wanted)) < frame[wanted].shape[1]:
        raise InputError(f"The variables must all be different columns, but they are {listing(wanted)}.")
    if text := [name for name in wanted if not pd.api.types.is_numeric_dtype(frame[name])]:
        raise InputError(f"A partial correlation needs numbers, and {listing(text)} holds other values.")
    cells = frame[wanted].dropna().to_numpy(float)
    if not np.isfinite(cells).all():
        raise InputError(f"There are infinite values among {listing(wanted)}. Remove or replace them.")
    if len(cells) < 3:
        raise InputError(f"Only {len(cells)} rows have all of {listing(wanted)}, and 3 are needed.")
    return cells


def partial_correlation(
    data: Any, x: Hashable, y: Hashable, given: Iterable[Hashable] | Hashable = ()
) -> float:
    """The correlation of two variables once the linear effect of others is removed.

    Parameters
    ----------
    data : DataFrame or array
        An array's variables are numbered from 0. Rows with a missing value in those used are left out.
    x, y : name or number
        The two variables.
    given : name, number or a list of them
        The variables to adjust for. They may be collinear.

    Examples
    --------
    >>> data = dgm.simulate(n=2000, p=3, graph="band", degree=2).data  # v0 - v1 - v2
    >>> abs(dgm.partial_correlation(data, "v0", "v2", given="v1")) < 0.05
    True
    """
    others = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    cells = _cells(data, [x, y, *others])
    cells = cells - cells[0]  # so that a constant column is exactly 0
    cells -= cells.mean(axis=0)
    lengths = np.linalg.norm(cells, axis=0)
    cells /= np.where(lengths > 0, lengths, 1)
    values, vectors = spectrum(cells[:, 2:].T @ cells[:, 2:])
    basis = cells[:, 2:] @ (vectors / np.sqrt(values))
    residuals = cells[:, :2] - basis @ (basis.T @ cells[:, :2])
    (left_x, shared), (_, left_y) = residuals.T @ residuals
    if min(left_x, left_y) < 1 / WORST_CONDITION:
        raise InputError(
            f"The partial correlation is undefined: {x if left_x < left_y else y!r} is constant, "
            "or the variables given determine it. Give fewer variables, or more rows."
        )
    return float(np.clip(shared / np.sqrt(left_x * left_y), -1, 1))
