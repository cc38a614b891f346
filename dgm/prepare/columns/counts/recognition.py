"""Whether a table holds a block of like counts, as recorded or after the usual normalisations."""

from typing import NamedTuple

import numpy as np

from dgm.data.subsets import sample
from dgm.data.table import Table
from dgm.model.terms import has_numbers, recorded
from dgm.prepare.profile import profile, shape_of

FEWEST = 10  # columns; fewer cannot tell a row's depth from their own values
_BASES = (0.0, np.e, 2.0, 10.0)
_SMALLEST = 4  # the most that a row's smallest count, other than 0, may be
_EXAMINED = 30  # counts above this are too blurred by a file's rounding to be seen as whole


def _multiples(values: np.ndarray, base: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row in the unit of which its cells are most nearly whole multiples, and their mean error."""
    with np.errstate(over="ignore", invalid="ignore"):
        amounts = np.expm1(values * np.log(base)) if base else values
        ratios = amounts / np.min(amounts, axis=1, where=amounts > 0, initial=np.inf, keepdims=True)
        factors, errors = np.ones(len(values)), np.full(len(values), np.inf)
        for factor in range(1, _SMALLEST + 1):
            rows = np.flatnonzero(errors > 0.03)
            counts = factor * ratios[rows]
            telling = (counts > 1.001 * factor) & (counts < _EXAMINED)
            error = np.sum(np.abs(counts - counts.round()), axis=1, where=telling) / telling.sum(axis=1)
            better = ~(error > np.minimum(errors[rows], 0.03 if factor > 1 else np.inf))
            factors[rows[better]], errors[rows[better]] = factor, error[better]
    return ratios * factors[:, None], errors


class Counts(NamedTuple):
    columns: np.ndarray
    base: float | None  # None: as recorded. 0: each row was rescaled. Else that, and then log(1 + x).

    def read(self, cells: np.ndarray, table: Table) -> np.ndarray:
        """The counts in some rows of the table, columns first."""
        values = recorded(cells[:, self.columns], [table.columns[j] for j in self.columns])
        return np.ascontiguousarray(
            (values if self.base is None else _multiples(values, self.base)[0].round()).T
        )


def _are_alike(counts: np.ndarray) -> bool:
    """Counts have a long tail, where the items of a questionnaire share a top level that many rows reach."""
    shape = shape_of(counts)
    several = shape.high > 1
    # Columns of 0 and 1 are rare counts only if larger counts occur about as often as they then should.
    expected = shape.seen @ (-np.expm1(-shape.mean) - shape.mean * np.exp(-shape.mean))
    if not several.any() or np.count_nonzero(counts > 1) < expected / 3:
        return False
    at_top, tops = (counts == shape.high).sum(axis=0)[several], shape.high[several]
    shared_top = 3 <= tops.max() <= 10 and np.mean(tops == tops.max()) > 0.7
    if shared_top or np.mean(at_top <= np.maximum(2, shape.seen[several] / 200)) < 0.5:
        return False
    # Whole-numbered measurements, such as ages and blood pressures, are few and seldom near 0.
    return counts.shape[1] >= 50 or np.mean(shape.low <= shape.mean / 10) > 0.7


def find_counts(table: Table) -> Counts | None:
    shape = table.cached(profile).shape
    possible = (shape.low >= 0) & (shape.high > shape.low) & (table.kinds != "nominal")
    if possible.sum() < FEWEST or not (possible & (shape.high > 1) | (table.kinds == "continuous")).any():
        return None
    possible &= [has_numbers(column) for column in table.columns]
    whole_ends = (shape.low % 1 == 0) & (shape.high % 1 == 0)
    columns = np.flatnonzero(possible & (whole_ends | (shape.low == 0)))
    if len(columns) < FEWEST:
        return None
    values = recorded(table.cached(sample)[:, columns], [table.columns[j] for j in columns])
    whole = ~(values != np.floor(values)).any(axis=0, where=values == values)
    if whole.mean() < 0.5:
        return _normalised(table, np.union1d(columns[~whole], np.flatnonzero(possible & ~whole_ends)))
    own = shape_of(values)
    dispersed = whole & (own.low >= 0) & (own.sd**2 > 0.6 * own.mean) & (own.skew > 0)
    if dispersed.sum() < max(FEWEST, 0.6 * whole.sum()) or not _are_alike(values[:, dispersed]):
        return None
    return Counts(columns[dispersed], None)


def _are_only_rounded(values: np.ndarray) -> bool:
    """Whether they are all multiples of a decimal place, and are not shares of one sum."""
    steps = values / 10 ** np.floor(np.log10(np.min(values, where=values > 0, initial=1)) + 1e-6)
    sums = np.nansum(values, axis=1)
    return not (np.abs(steps - steps.round()) > 0.01).any() and sums.std() > 0.01 * sums.mean()


def _normalised(table: Table, columns: np.ndarray) -> Counts | None:
    if len(columns) < FEWEST:
        return None
    values = recorded(table.cached(sample)[:200, columns], [table.columns[j] for j in columns])
    for base in () if _are_only_rounded(values) else _BASES:
        errors = _multiples(values, base)[1]
        telling = errors[errors == errors]
        if len(telling) > len(errors) / 4 and np.mean(telling <= 0.03) > 0.8:
            return Counts(columns, base)
    return None
