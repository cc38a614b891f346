"""Hidden factors that move many columns together, and so fill a graph with false edges."""

from typing import NamedTuple

import numpy as np

from dgm.data.subsets import sample
from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.errors import InputError, listing
from dgm.model.dataset import Dataset
from dgm.prepare.account import Account
from dgm.prepare.adjustment import as_continuous
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite

MOST_DETECTED = 10
FEWEST = 25  # rows and columns; in less, a factor cannot be told from a well-connected graph
GAP, GAP_GIVEN_HUBS = 2.0, 1.4  # the least ratio of a factor's variance to the next component's


class Components(NamedTuple):
    variances: np.ndarray  # falling
    directions: np.ndarray  # one row of length 1 for each


def _standardised(cells: np.ndarray) -> np.ndarray:
    z = cells - cells.mean(axis=0)
    z /= np.sqrt(np.einsum("ij,ij->j", z, z) / len(z)) + np.finfo(z.dtype).tiny  # a constant column stays 0
    return z


def _components(z: np.ndarray, count: int, passes: int) -> Components:
    """The leading principal components, by subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    basis = np.random.default_rng(0).standard_normal((len(z), min(count + 4, *z.shape)), z.dtype)
    for _ in range(passes):
        basis = np.linalg.qr(z @ (z.T @ basis))[0]
    projected = basis.T @ z
    squares, rotation = np.linalg.eigh(projected @ projected.T)
    squares, rotation = squares[::-1][:count].clip(1e-12), rotation[:, ::-1][:, :count]
    return Components(squares / len(z), (rotation / np.sqrt(squares)).T @ projected)


def _touched(found: Components) -> float:
    """How many columns the components move, in effect."""
    explained = found.variances @ found.directions**2
    return float(explained.sum() ** 2 / (explained @ explained))


def _without_hubs(z: np.ndarray, found: Components) -> np.ndarray:
    """The other columns' residuals on those that carry the components best, one for each."""
    loadings = np.sqrt(found.variances)[:, None] * found.directions
    hubs = []
    for _ in found.variances:
        hubs.append(int(np.argmax(np.sum(loadings**2, axis=0))))
        along = loadings[:, hubs[-1]] / np.linalg.norm(loadings[:, hubs[-1]])
        loadings = loadings - np.outer(along, along @ loadings)
    basis = np.linalg.qr(z[:, hubs])[0]
    return _standardised(np.delete(z - basis @ (basis.T @ z), hubs, axis=1))


def _are_hidden(z: np.ndarray, found: Components, passes: int) -> bool:
    """Whether the components touch many columns, and are not the work of the graph's own hubs."""
    count, p = found.directions.shape
    unexplained = np.sort(1 - found.variances @ found.directions**2)
    many = max(p / 10, min(FEWEST, 2 * p / 3))
    if unexplained[count - 1] < unexplained[count] / 4 or _touched(found) <= many:
        return False
    if _touched(found) > p / 2:
        return True
    # A hub with a few dozen neighbours looks the same, but leaves nothing once it is given.
    variances, directions = _components(_without_hubs(z, found), count + 1, passes)
    rest = Components(variances[:-1], directions[:-1])
    return bool(variances[-2] > GAP_GIVEN_HUBS * variances[-1]) and _touched(rest) > many


def _count(z: np.ndarray, passes: int, gap: float) -> int:
    """How many components stand clear of the next and of noise, and are hidden."""
    n, p = z.shape
    if min(n, p) < FEWEST:
        return 0
    variances, directions = _components(z, MOST_DETECTED + 1, passes)
    noise = (1 + np.sqrt(p / n)) ** 2 * (1 - np.cumsum(variances) / p)  # the Marchenko-Pastur edge
    clear = (variances[:-1] > gap * variances[1:]) & (variances[:-1] > gap * noise[:-1])
    for count in np.flatnonzero(clear & (variances[1:] > 1e-6))[::-1] + 1:
        if _are_hidden(z, Components(variances[:count], directions[:count]), passes):
            return int(count)
    return 0


def detect(table: Table) -> int:
    glimpse = _standardised(table.cached(profile).glimpse).astype(np.float32)
    if not _count(glimpse, 2, 0.75 * GAP):
        return 0
    return _count(_standardised(table.cached(sample)), 4, GAP)


def _describe(table: Table, count: int, account: Account) -> str:
    found = _components(_standardised(table.cached(sample)), count, 4)
    parts = []
    for k, (variance, direction) in enumerate(zip(*found, strict=True), 1):
        names = table.names[np.argsort(-np.abs(direction), kind="stable")[:10]]
        account.factors.append({"factor": k, "variance": variance / table.p, "strongest": ", ".join(names)})
        parts.append(f"factor {k} ({variance / table.p:.0%} of the variance; most in {listing(names[:3])})")
    return f"{count} hidden factor{'s' * (count > 1)}: {', '.join(parts[:5])}{' and so on' * (count > 5)}"


def warn_of_factors(table: Table, account: Account) -> None:
    if count := detect(table):
        account.warnings.append(
            f"Found {_describe(table, count, account)}. If such a factor is a nuisance, like batch, it "
            f"adds false edges: name its cause in --covariates, or use --remove-factors {count}."
        )


def remove_factors(job: Job, table: Table, wanted: int | str, account: Account) -> Table:
    """Shrink the leading components to the size of noise.

    Removing them outright would make the columns linearly dependent, which a graph reads as edges.
    """
    count = detect(table) if wanted == "auto" else int(wanted)
    if not count:
        account.notes.append("No dominant hidden factor was found, so none was removed.")
        return table
    if 2 * count >= min(table.n, table.p):
        raise InputError(f"{count} factors are too many for {table.n:,} rows and {table.p:,} columns.")
    account.notes.append(f"Removed {_describe(table, count, account)}.")
    shape = table.cached(profile).shape
    varies = shape.high > shape.low
    scale = sd = np.where(varies, shape.sd, 1)
    for weighted in (False, True):  # the second pass weighs a column by what the factors leave of it
        variances, directions = _components((table.cached(sample) - shape.mean) / scale, count, 6)
        if not weighted:
            scale = sd * np.sqrt(np.maximum(1 - variances @ directions**2, 0.05))
    removed = (1 - np.sqrt(np.minimum(1 / variances, 1)))[:, None] * directions * scale * varies

    def change(block: np.ndarray, _: slice) -> np.ndarray:
        return block - (block - shape.mean) @ (directions / scale).T @ removed

    return rewrite(job, table, as_continuous(table, account), change)


def model_factors(context: Context, dataset: Dataset) -> Dataset:
    table, wanted = dataset.table, context.options.remove_factors
    if wanted:
        return Dataset.of(remove_factors(context.job, table, wanted, context.account))
    if not context.directed or (table.kinds == "continuous").all():
        warn_of_factors(table, context.account)
    return dataset
