"""Make a table of missing cells and coarse scores into one that a method can take as complete and exact."""

from dataclasses import replace

import numpy as np

from dgm.data.subsets import sample, sample_size
from dgm.data.table import Table
from dgm.errors import listing
from dgm.model.terms import Terms
from dgm.prepare.account import Account
from dgm.prepare.columns.blankets import fill_from_network
from dgm.prepare.columns.categories import fill_categories
from dgm.prepare.columns.latent import caution
from dgm.prepare.columns.latent.block import Columns
from dgm.prepare.columns.latent.graph import sure_deviate
from dgm.prepare.columns.latent.model import Model, learn_model, owners, predictors
from dgm.prepare.columns.scales import Coarse, describe
from dgm.prepare.columns.units import once
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite

FEW = 0.02  # of every column: too few missing cells to be worth a search for a network


def _report_missing(table: Table, shares: np.ndarray, account: Account) -> None:
    account.missing = {table.names[j]: float(shares[j]) for j in np.flatnonzero(shares)}
    account.information = {name: max(1 - share, 1 / table.n) for name, share in account.missing.items()}
    account.notes.append(
        f"Missing values, {round(shares.sum() * table.n):,} in all ({shares.mean():.1%}), were imputed from "
        "related columns. This assumes that they are missing at random."
    )
    if (shares > 0.5).any():
        account.warnings.append(
            f"More than half of the values are missing in {listing(table.names[shares > 0.5])}, so their "
            "edges are uncertain."
        )


def _record(model: Model, table: Table, owner: np.ndarray, items: list[int], account: Account) -> None:
    names, changed = table.names[owner], table.kinds[owner] == "continuous"
    information = model.figure("information", 1)
    account.information |= {
        names[k]: float(information[k]) for k in np.flatnonzero(changed & (information < 1))
    }
    for which, block in model.blocks:
        account.restored += names[which[np.argwhere(np.triu(block.edges))]].tolist()
    noisy = np.isin(items, owner[model.figure("signal", 1) < 1])
    describe(
        account,
        table.names[items][noisy],
        "latent normal variable cut into levels",
        "Modelled as latent normal variables cut into levels (polychoric correlations), since they are "
        "ordinal or have many ties",
    )
    describe(
        account,
        table.names[items][~noisy],
        "exact levels",
        "Modelled by their recorded levels, which fit better than a latent normal variable",
    )


def _recolour(context: Context, table: Table, covariates: Terms, items: Coarse, counts: Coarse) -> Table:
    shape, owner, coarse = table.cached(profile).shape, owners(table.columns), items | counts
    known = Columns.exact(len(owner))
    at = np.searchsorted(owner, list(coarse))
    known.doubted[at[: len(items)]] = True
    cells = table.cached(sample)
    shared = once(context.job, "caution", cells, lambda: {"own": caution.for_shared_missing(np.isnan(cells))})
    chance = caution.for_missing(shape.seen, table.n, sure_deviate(table.p))
    known.caution[:] = (1 - (1 - shared["own"]) * (1 - chance))[owner]
    if coarse:
        known.hermite[at], own, _ = map(np.array, zip(*coarse.values(), strict=True))
        own[: len(items)] = caution.for_items(shape, list(items), sure_deviate(table.p))
        known.caution[at] = 1 - (1 - known.caution[at]) * (1 - own)
    wanted = (shape.seen < table.n)[owner] | (known.hermite[:, 0] < 1)
    model = learn_model(context.job, "latent", table, covariates, known, wanted, recolour=True)
    _record(model, table, owner, list(items), context.account)
    columns, unseen = list(table.columns), model.figure("unseen", 0)
    for k in np.flatnonzero(unseen):
        columns[owner[k]] = replace(columns[owner[k]], unseen=float(unseen[k]))

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        complete = np.where(np.isnan(block), shape.mean, block)  # for a constant column, which no block has
        places = np.where(wanted, owner, -1)
        model.rebuild(predictors(block, table.columns), covariates.basis(rows), complete, places)
        return complete

    return rewrite(context.job, table, columns, change)


def complete(context: Context, table: Table, covariates: Terms, items: Coarse, counts: Coarse) -> Table:
    """The `covariates` are complete. Items may turn out to be exact, and counts never are."""
    shares, levelled = 1 - table.cached(profile).shape.seen / table.n, table.kinds != "continuous"
    context.job.require_memory("Modelling missing and tied cells", 56 * sample_size(table) * table.p)
    if shares.any():
        _report_missing(table, shares, context.account)
    if context.directed and levelled.all() and shares.max() > FEW:
        return fill_from_network(context, table)
    if shares[levelled].any():
        table = fill_categories(context.job, table, covariates, np.flatnonzero(levelled & (shares > 0)))
    if items or counts or shares[~levelled].any():
        table = _recolour(context, table, covariates, items, counts)
    return table
