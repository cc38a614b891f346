"""What the scores need from a table, computed once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dgm.data.codes import MOST_PACKED_LEVELS, category_codes, packed_bits
from dgm.data.correlations import DENSE_COLUMNS, is_dense
from dgm.data.moments import correlation_matrix, moments
from dgm.data.table import Table
from dgm.errors import InputError, listing
from dgm.model.additive import is_coarse
from dgm.model.ordinal import ordered_columns
from dgm.scores.categorical import Categories
from dgm.scores.contrasts import Contrasts, further_predictors, no_contrasts, with_contrasts
from dgm.scores.formula import BIC, EVIDENCE, K2, KEPT_TERMS, LOGLIK, Formula, gaussian_constants
from dgm.scores.gaussian import Regressions

KINDS = {"mixed": EVIDENCE, "bge": EVIDENCE, "bdeu": EVIDENCE, "k2": K2, "bic": BIC, "loglik": LOGLIK}


class Statistics(NamedTuple):
    formula: Formula
    categories: Categories
    regressions: Regressions
    contrasts: Contrasts
    constant: np.ndarray  # per column, whether it has one value
    offsets: np.ndarray  # per column, what takes its score from the kernels' units to the data's
    spreads: np.ndarray  # per column, its standard deviation in the kernels' units


def level_counts(table: Table) -> np.ndarray:
    return np.array([len(column.levels) for column in table.columns], np.int64)


def statistics_bytes(table: Table) -> float:
    levels = level_counts(table)
    continuous = not levels.all() or "ordinal" in table.kinds
    per_row = 3 * table.p + levels[levels <= MOST_PACKED_LEVELS].sum() / 8 + 8 * table.p * continuous
    if continuous and levels.any():
        per_row += 8 * (table.p + further_predictors(levels).sum())
    if continuous and not is_dense(table):
        return float(table.n * (per_row + 4 * table.p))
    return float(16 * table.p**2 * continuous + table.n * per_row * levels.any())


@dataclass(frozen=True)
class Score:
    """A score and its settings. Calling it on a table gives the statistics, so `table.cached` takes it."""

    name: str
    prior_rows: float = 1.0
    prior_df: float = 2.0
    standardise: bool = True  # whether BGe's prior is in each column's standard deviations, or its own units
    centre: bool = True  # whether BGe's prior mean is each column's mean, or 0
    unbiased: bool = False
    narrow: bool = False  # whether BGe's prior is narrowed for columns that the others nearly determine

    @classmethod
    def of(cls, table: Table, name: str, prior_rows: float | None = None, **settings: Any) -> "Score":
        """Settle what "auto" stands for, and refuse a score that does not suit the columns."""
        levels = level_counts(table)
        continuous = table.names[levels == 0]
        if name in ("bdeu", "k2") and len(continuous):
            raise InputError(
                f"The score {name} is for categories, and these columns are continuous: "
                f"{listing(continuous)}. Use the score bge or bic, or cut them into levels with --discretise."
            )
        if name == "bge" and not len(continuous):
            raise InputError(
                "The score bge is for continuous columns, and every column was read as categories. "
                "Use the score bdeu, k2 or bic, or give the columns' type with --continuous."
            )
        name = "auto" if name == "mixed" else name  # which it is wherever there is something to mix
        if name == "auto" and levels.any() and (len(continuous) or table.cached(ordered_columns).any()):
            return cls("mixed", prior_rows or 1.0, **settings)
        if name == "auto" and not len(continuous):
            # One prior row over many cells expects nearly all to be empty, which hides plain dependence.
            typical_cells = float(np.exp(2 * np.log(levels).mean()))
            return cls("bdeu", prior_rows or max(1.0, round(typical_cells / 9, 1)), **settings)
        narrow = name == "auto" and settings.get("standardise", True)
        return cls("bge" if name == "auto" else name, prior_rows or 1.0, narrow=narrow, **settings)

    def __call__(self, table: Table) -> Statistics:
        kind = KINDS[self.name]
        ridge = self.prior_rows * (self.prior_df - 1) / (self.prior_rows + 1) if kind == EVIDENCE else 0.0
        categories = _categories(table, self.name == "mixed")
        continuous = categories.levels == 0
        terms = np.zeros((0, 0) if continuous.all() else np.minimum(KEPT_TERMS, table.n + 1))
        formula = Formula(kind, table.n, self.prior_rows, self.prior_df, ridge, self.unbiased, terms)
        if not continuous.any():
            regressions = Regressions(np.empty((0, 0)), np.empty((0, 0)), 0.0, np.empty(0))
            constant = categories.codes.min(axis=1) == categories.codes.max(axis=1)
            offsets, spreads = np.zeros(table.p), np.ones(table.p)
            return Statistics(formula, categories, regressions, no_contrasts(), constant, offsets, spreads)

        n, (mean, sd) = table.n, table.cached(moments)
        spread = np.where(sd > 0, sd, 1)
        unit = spread if self.standardise or kind != EVIDENCE else np.ones(table.p)
        if self.narrow:
            unit = unit * np.sqrt(_prior_shares(table))
        origin = mean if self.centre or kind != EVIDENCE else np.zeros(table.p)
        gram, offset = np.empty((0, 0)), (mean - origin) / unit
        if is_dense(table) or offset.any():
            gram = table.cached(correlation_matrix).copy()
            gram *= (n - 1) * spread / unit
            gram *= (spread / unit)[:, None]
            if offset.any():
                gram += n * self.prior_rows / (n + self.prior_rows) * np.outer(offset, offset)
            gram[np.diag_indices_from(gram)] += ridge
        values = np.empty((table.p, 0 if continuous.all() and gram.size else n))
        for rows, block in table.batches() if values.size else ():
            values[:, rows] = ((block - origin) / unit).T
        contrasts, additive = no_contrasts(), self.name == "mixed"
        if not continuous.all():
            coarse = table.kinds == "ordinal"
            if additive:
                coarse = continuous & (coarse | list(map(is_coarse, values)))
            values, contrasts = with_contrasts(values, categories, coarse, additive)
            if additive:
                held = values if len(values) <= DENSE_COLUMNS else values[:0]
                gram = held @ held.T + ridge * np.eye(len(held))
        constants = gaussian_constants(formula, len(values))
        regressions = Regressions(np.ascontiguousarray(gram), values, ridge, constants)
        offsets = -n * np.log(unit) * continuous
        return Statistics(formula, categories, regressions, contrasts, sd == 0, offsets, spread / unit)


def _prior_shares(table: Table) -> np.ndarray:
    """The share of each column's variance on which to scale BGe's prior.

    The prior acts as measurement error. Where that is not small beside a column's residual variance, it
    makes dependences that the data lacks. So the scale is at most ten times the variance that all other
    columns leave, if there are the rows to estimate that.
    """
    if table.n < 2 * table.p or not is_dense(table):
        return np.ones(table.p)
    inverse = np.linalg.inv(table.cached(correlation_matrix) + 1e-6 * np.eye(table.p))
    return np.clip(10 / inverse.diagonal(), 1e-4, 1)


def _categories(table: Table, ordered_as_numbers: bool) -> Categories:
    levels = level_counts(table)
    if ordered_as_numbers:
        levels[table.cached(ordered_columns)] = 0
    if not levels.any():
        return Categories(
            levels, np.empty((0, 0), np.uint16), np.full(table.p, -1), np.empty((0, 0), np.uint64)
        )
    bits = table.cached(packed_bits)
    return Categories(
        levels, table.cached(category_codes).cells, np.where(levels > 1, bits.first, -1), bits.masks
    )
