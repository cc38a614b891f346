"""Fill in gaps and tied scores, by alternating between a pilot graph and draws given that graph."""

from typing import Any

import numpy as np

from dgm.data.subsets import sample, sample_size, sampled_rows
from dgm.data.table import Table
from dgm.errors import listing
from dgm.model.terms import Terms
from dgm.prepare.account import Account
from dgm.prepare.columns.margins import Ties
from dgm.prepare.context import Context, Pilot
from dgm.prepare.profile import profile, shape_of
from dgm.prepare.rewriting import rewrite

ROUNDS = 3
FEW_GAPS = 0.02  # in every column: too few to mislead even the first pilot graph
LEARNING_SWEEPS = 5
SETTLING_SWEEPS = 3
FILLING_SWEEPS = 12
STRONG = 0.35  # a partial correlation
SURE = 0.7  # a doubtful edge stays out of the pilot graph, or its own draws would confirm it
SURE_OF_TIES = 0.95  # ties leave most of a column's cells to be drawn, and so confirm more


def _lists(p: int, pairs: np.ndarray) -> list[list[int]]:
    """For each node, the distinct nodes that point to it, in the order given."""
    found: list[dict[int, None]] = [{} for _ in range(p)]
    for source, target in pairs.tolist():
        found[target][source] = None
    return [list(some) for some in found]


def _parents(pilot: Pilot, name: str, table: Table) -> list[list[int]]:
    return _lists(table.p, np.asarray(pilot(name, table, "search").dag))


def _bridged(p: int, pairs: np.ndarray, weights: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The pairs two strong edges apart. A weak edge there is easily missed, which then biases others."""
    from scipy import sparse

    strong = pairs[(weights > STRONG) & (kinds[pairs] == "continuous").all(axis=1)]
    graph = sparse.csr_array((np.ones(len(strong)), tuple(strong.T)), shape=(p, p))
    paths = sparse.triu((graph + graph.T) @ (graph + graph.T), 1)
    return np.column_stack([paths.row, paths.col])


def _neighbours(pilot: Pilot, name: str, table: Table, tied: list[int], bridged: bool) -> list[list[int]]:
    """Each column's Markov blanket, the surest members first."""
    if np.isin(table.kinds, ("continuous", "binary")).all():
        edges = pilot(name, table, "quasi-bayes").edges
        sure = np.where(edges.source.isin(tied) | edges.target.isin(tied), SURE_OF_TIES, SURE)
        edges = edges[edges.probability > sure].sort_values("probability", ascending=False, kind="stable")
        pairs = edges[["source", "target"]].to_numpy()
        if bridged:
            pairs = np.vstack([pairs, _bridged(table.p, pairs, edges.weight.abs().to_numpy(), table.kinds)])
    else:
        parents = _parents(pilot, name, table)
        arcs = [(parent, child) for child, some in enumerate(parents) for parent in some]
        married = [(a, b) for some in parents for a in some for b in some if a < b]
        pairs = np.array(arcs + married, np.intp).reshape(-1, 2)
    return _lists(table.p, np.hstack([pairs, pairs[:, ::-1]]).reshape(-1, 2))


def _report(table: Table, account: Account) -> None:
    shares = 1 - table.cached(profile).shape.seen / table.n
    if not shares.any():
        return
    account.gaps = {table.names[j]: float(shares[j]) for j in np.flatnonzero(shares)}
    account.notes.append(
        f"Gaps, {round(shares.sum() * table.n):,} in all ({shares.mean():.1%}), were filled from each "
        "column's neighbours in a pilot graph. This assumes that whether a cell is missing depends only on "
        "what was seen."
    )
    if (shares > 0.5).any():
        account.warnings.append(
            f"More than half is missing of {listing(table.names[shares > 0.5])}. Their edges are uncertain."
        )


def complete(context: Context, table: Table, ties: dict[int, Ties], covariates: Terms) -> Table:
    job, account, directed = context.job, context.account, context.directed
    if not ties and (table.cached(profile).shape.seen == table.n).all():
        return table
    from dgm.prepare.columns.blankets import Blankets
    from dgm.prepare.columns.chained import Chained

    job.require_memory("Filling in gaps and ties", 40 * sample_size(table) * table.p)
    _report(table, account)
    is_network = directed and (table.kinds != "continuous").all()
    model: Any = Blankets(table) if is_network else Chained(table, ties)
    rng, known = job.rng("completion"), covariates.design(sampled_rows(table))
    block = model.start(table.cached(sample), known, rng)

    def learn(graph: list[list[int]], sweeps: int) -> None:
        model.connect(block, graph)
        for _ in range(sweeps):
            model.sweep(block, rng, learn=True)
        model.temper(block, rng)
        for _ in range(min(sweeps, SETTLING_SWEEPS)):
            model.sweep(block, rng, learn=False)

    learn([[] for _ in table.columns], 2 if ties else 1)
    few = not ties and max(account.gaps.values()) <= FEW_GAPS
    for left in reversed(range(1 if few else ROUNDS)):
        cells = block.cells()
        shape = shape_of(cells)
        if np.count_nonzero(shape.sd) < 2:
            break
        if known.size:
            free = (table.kinds == "continuous") & (shape.sd > 0)
            cells[:, free] -= known @ np.linalg.lstsq(known, (cells - shape.mean)[:, free])[0]
        name, filled = f"gaps-{left}", Table(cells, table.columns)
        # The last graph has no edge on trust, or the method would be led to find it.
        if is_network:
            graph = _parents(context.pilot, name, filled)
        else:
            graph = _neighbours(context.pilot, name, filled, list(ties), bridged=left > 0)
        learn(graph, LEARNING_SWEEPS)

    def change(cells: np.ndarray, rows: slice) -> np.ndarray:
        if len(cells) == table.n:
            return block.cells()
        stream = job.rng("filling", rows.start)
        part = model.start(cells, covariates.design(rows), stream)
        for _ in range(FILLING_SWEEPS):
            model.sweep(part, stream, learn=False)
        return part.cells()

    return rewrite(job, table, table.columns, change)
