"""Put scores in the place of a block of counts."""

import numpy as np

from dgm.data.subsets import sample, sample_size, sampled_rows
from dgm.data.table import Table
from dgm.model.dataset import Dataset
from dgm.prepare.account import COUNT
from dgm.prepare.columns.counts.anchors import fit_anchors, most_abundant
from dgm.prepare.columns.counts.recognition import Counts
from dgm.prepare.columns.counts.scorer import Scorer
from dgm.prepare.columns.latent import caution
from dgm.prepare.columns.latent.graph import sure_deviate
from dgm.prepare.columns.scales import Coarse, View, as_number, describe
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite
from dgm.prepare.rows.subjects import subject_intercepts

_ANCHORS = 400  # the columns that tell a row's depth and factors
_MOST_COVARIATES = 64  # more are left to the linear adjustment
_MOST_INFLATION = 0.1  # of the variance of a correlation


def score_counts(context: Context, dataset: Dataset, found: Counts) -> tuple[Table, Coarse]:
    table, covariates, subject = dataset.nodes, dataset.covariates, dataset.rows.subject
    # A score's response to depth follows its subject's level. Over many visits, that would join columns.
    if subject is not None and (intercepts := subject_intercepts(subject, "")):
        covariates += intercepts

    def known(rows: np.ndarray | slice) -> np.ndarray:
        basis = covariates.basis(rows)[:, :_MOST_COVARIATES] * np.sqrt(table.n)
        return np.vstack([np.ones(len(basis)), basis.T])

    context.job.require_memory("Modelling the counts", 72 * sample_size(table) * table.p)
    sampled = found.read(table.cached(sample), table)
    anchoring = most_abundant(sampled, _ANCHORS)
    anchors = fit_anchors(sampled[anchoring], known(sampled_rows(table)))
    scorer, columns = anchors.scorer, list(table.columns)
    if len(sampled) > _ANCHORS:
        scorer = Scorer.fit(context.job, sampled, anchors.rows, anchors.dropouts)
    for j in found.columns:
        columns[j] = as_number(columns[j])

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        block = block.copy()
        if len(block) == table.n:
            block[:, found.columns] = scorer(sampled, anchors.rows)
        else:
            counts = found.read(block, table)
            block[:, found.columns] = scorer(counts, anchors.locate(counts[anchoring], known(rows)))
        return block

    origin = "" if found.base is None else "Recovered the counts behind normalised values. "
    describe(
        context.account,
        table.names[found.columns],
        COUNT,
        f"{origin}Modelled as counts (Poisson-lognormal), allowing for each row's depth or library size",
    )
    if dropouts := anchors.dropouts:
        context.account.notes.append(
            f"The counts have more zeros than their depth explains. About {dropouts.mean:.0%} of the "
            "abundant columns' cells were taken as dropouts, which are 0 whatever the true amount."
        )
    scored = rewrite(context.job, table, columns, change)
    rare = caution.for_rare_values(
        scorer.rarity * (sample_size(table) / table.n) ** 0.25, sure_deviate(table.p)
    )
    hermite = scorer.series(scored.cached(profile).shape.sd[found.columns])
    # Any two columns share the errors of their curves in depth, each about 1 / sqrt(rows learned from).
    if table.n - sample_size(table) > _MOST_INFLATION * sample_size(table) ** 2:
        context.account.misfits.append(
            f"The model for these counts was estimated from only {sample_size(table):,} of the {table.n:,} "
            "rows, and its errors can add false edges. Trust only the strongest edges, or use fewer columns."
        )
    views = map(View, hermite, 1 - (1 - rare) * (1 - scorer.unevenness), scorer.slopes)
    return scored, dict(zip(found.columns.tolist(), views, strict=True))
