"""Put each column on the scale that suits the model: normal scores, or its recorded values less outliers."""

from dataclasses import replace
from functools import partial

import numpy as np

from dgm.data.knots import pooled_knots
from dgm.data.subsets import sample, sample_size, sampled_rows
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.model.terms import recorded
from dgm.prepare.adjustment import alike_rows
from dgm.prepare.columns.normality import Diagnosis, diagnose
from dgm.prepare.columns.scales import COARSE, Coarse, View, as_number, describe
from dgm.prepare.columns.units import cells_of, groups_of, share_out
from dgm.prepare.context import Context
from dgm.prepare.profile import profile, shape_of
from dgm.prepare.rewriting import rewrite
from dgm.prepare.rows.wandering import steadiest_scales

_CACHED_CELLS = 50_000  # so many stay in the processor's cache


def tail_excess(skew: np.ndarray, kurtosis: np.ndarray, n: int, p: int) -> np.ndarray:
    """By how much, on the log scale, two independent columns of this shape outdo the normal tail.

    These are the first Edgeworth terms for their correlation, at the largest deviate among p^2 / 2 pairs.
    Beyond about 1, a Gaussian method finds false edges.
    """
    z = np.sqrt(2 * np.log(max(p * (p - 1) / 2, 10)))
    return skew**2 * z**3 / (6 * np.sqrt(n)) + kurtosis**2 * z**4 / (24 * n)


def _rounded(table: Table) -> np.ndarray:
    """Continuous columns of whole numbers so close together that rounding hides part of their variance."""
    shape = table.cached(profile).shape
    narrow = (table.kinds == "continuous") & (12 * COARSE * shape.sd**2 < 1)
    found = narrow & (np.floor(shape.low) == shape.low) & (np.floor(shape.high) == shape.high)
    if found.any():
        found[found] = ~(table.cached(sample)[:, found] % 1 > 0).any(axis=0)
    return found


def _levels_to_score(context: Context, table: Table, counts: int) -> np.ndarray:
    """The columns that an undirected method takes as coarse views of normal variables."""
    shape, binary = table.cached(profile).shape, table.kinds == "binary"
    items = (table.kinds == "ordinal") | _rounded(table)
    coarse = items.sum() + counts
    # Among items or counts, a logistic node would put log odds beside partial correlations.
    if coarse >= max(3, binary.sum() / 3) and coarse + binary.sum() >= 0.75 * table.p:
        return items | binary
    risky = tail_excess(shape.skew, shape.kurtosis, table.n, table.p) > 1
    return items | (binary & risky & (not context.logistic))


def _score(smooth: bool, table: Table, columns: np.ndarray) -> Arrays:
    from dgm.prepare.columns.ranks import normal_scores  # SciPy is slow to import

    cells = table.cached(cells_of).T
    parts = np.array_split(columns, min(len(columns), 1 + len(columns) * table.n // _CACHED_CELLS))
    scores, hermite = map(
        np.vstack, zip(*(normal_scores(cells[part], smooth) for part in parts), strict=True)
    )
    return {"scores": scores, "hermite": hermite}


def _scored(job: Job, cells: np.ndarray, columns: np.ndarray, smooth: bool) -> tuple[np.ndarray, Coarse]:
    scores, groups = cells.copy(), groups_of(columns)
    coarse: Coarse = {}
    for group, part in zip(
        groups, share_out(job, "scores", cells, partial(_score, smooth), groups), strict=True
    ):
        scores[:, group] = part["scores"].T
        coarse |= {
            int(j): View(series) for j, series in zip(group, part["hermite"], strict=True) if series[0] < 1
        }
    return scores, coarse


def _curve(cells: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A column's distinct values, their scores, and how often each occurs."""
    seen = cells == cells
    values, first, counts = np.unique(cells[seen], return_index=True, return_counts=True)
    return values, scores[seen][first], counts


def _diagnose(context: Context, dataset: Dataset, tested: np.ndarray) -> Diagnosis:
    """A column that is normal once the rows are independent and alike suits the model as it stands."""
    skewed, fences = diagnose(dataset.nodes, tested, dataset.covariates)
    if not (len(skewed) or fences) or (alike := alike_rows(context, dataset)) is None:
        return Diagnosis(skewed, fences)
    again = diagnose(alike, tested, Dataset.of(alike).covariates)
    doubted = [*again.skewed, *again.fences]
    return Diagnosis(
        np.intersect1d(skewed, doubted).astype(np.intp), {j: fences[j] for j in doubted if j in fences}
    )


def reshape(context: Context, dataset: Dataset, counts: list[int]) -> tuple[Table, Coarse]:
    """The table, and those of its scores that ties make coarse. The `counts` have their scores already."""
    job, account, transform = context.job, context.account, context.options.transform
    table, covariates = dataset.nodes, dataset.covariates
    shape, kinds = table.cached(profile).shape, table.kinds
    free = shape.high > shape.low
    free[counts] = False
    numbered = (kinds == "ordinal") & (not context.directed)
    if context.logistic and transform == "none":
        numbered[numbered] = [not context.modelled(table.columns[j]) for j in np.flatnonzero(numbered)]
    levelled = np.zeros(table.p, bool)
    if transform != "none" and not context.directed:
        levelled = free & _levels_to_score(context, table, len(counts))
    tested = np.flatnonzero(free & (kinds == "continuous") & ~levelled)
    skewed, fences = Diagnosis(tested if transform == "rank" else tested[:0], {})
    forced = tested[[name in context.ranked for name in table.names[tested]]]
    if transform == "auto":
        skewed, fences = _diagnose(context, dataset, np.setdiff1d(tested, forced))
    ranked = np.unique(np.concatenate([skewed, forced, np.flatnonzero(levelled)]))
    if not (len(ranked) or fences or numbered.any()):
        return table, {}

    job.require_memory("Transforming the columns", 48 * sample_size(table) * table.p)
    converted = np.flatnonzero(numbered | levelled)
    fenced = np.array(list(fences), np.intp)
    low, high = np.array(list(fences.values())).reshape(-1, 2).T

    def cleaned(block: np.ndarray) -> np.ndarray:
        block, values = block.copy(), block[:, fenced]
        block[:, converted] = recorded(block[:, converted], [table.columns[j] for j in converted])
        block[:, fenced] = np.where((values < low) | (values > high), np.nan, values)
        return block

    cells = cleaned(table.cached(sample))
    ranked = ranked[np.fmax.reduce(cells[:, ranked]) > np.fmin.reduce(cells[:, ranked])]  # in the sample too
    scores, coarse = _scored(job, cells, ranked, smooth=transform == "auto")
    linear = ranked[:0]
    steady, logged, scored = steadiest_scales(dataset, skewed if transform == "auto" else linear)
    settled = np.concatenate([forced, steady, logged, scored])
    if transform == "auto" and len(doubted := np.setdiff1d(ranked[kinds[ranked] != "binary"], settled)):
        tied = (kinds != "continuous") | np.isin(np.arange(table.p), list(coarse))
        if covariates or not tied.all():
            from dgm.prepare.columns.linearity import linear_as_recorded

            linear = linear_as_recorded(
                job, cells, scores, doubted, tied, covariates.basis(sampled_rows(table)), context.directed
            )
    linear = np.union1d(linear, steady)
    scores[:, linear], ranked = cells[:, linear], np.setdiff1d(ranked, linear)
    logs = shape_of(np.log(cells[:, logged]))
    scores[:, logged] = (np.log(cells[:, logged]) - logs.mean) / logs.sd
    coarse = {j: view for j, view in coarse.items() if j not in linear and j not in logged}

    columns = list(table.columns)
    for j in converted:
        columns[j] = as_number(columns[j])
    if context.directed:
        for j in ranked:
            columns[j] = replace(columns[j], knots=pooled_knots(*_curve(cells[:, j], scores[:, j])))

    def change(block: np.ndarray, _: slice) -> np.ndarray:
        if len(block) == table.n:
            return scores
        block = cleaned(block)
        for j in ranked:
            block[:, j] = np.interp(block[:, j], *_curve(cells[:, j], scores[:, j])[:2])
        return block

    reshaped, names = rewrite(job, table, columns, change), table.names
    why = (
        ""
        if transform == "rank"
        else ", since they are clearly not normal (--transform none keeps the values)"
    )
    exact = [j for j in ranked if j not in coarse and j not in logged]
    describe(account, names[exact], "normal scores", f"Transformed to normal scores{why}")
    describe(
        account,
        names[np.setdiff1d(linear, steady)],
        "linear as recorded",
        "Not normal, but kept as recorded, since they relate to other columns more linearly that way",
    )
    why = "Not normal, but kept as recorded, since their steps are most even that way"
    describe(account, names[steady], "even steps as recorded", why)
    describe(
        account,
        names[logged],
        "logarithm",
        "Transformed to logarithms, since their steps grow with their level",
    )
    if fences:
        outliers = round((shape.seen - reshaped.cached(profile).shape.seen).sum())
        sentence = f"Outliers, {outliers:,} in all, became missing values (--transform none keeps them) in"
        describe(account, names[fenced], "outliers made missing", sentence)
    return reshaped, coarse
