"""Hidden factors that move many columns together, and so fill a graph with false edges."""

from typing import NamedTuple

import numpy as np

from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.errors import InputError, listing
from dgm.prepare.adjustment import as_continuous
from dgm.prepare.profile import profile
from dgm.prepare.steps import Account, rewrite, sample

MOST_DETECTED = 10
FEWEST = 25  # rows and columns; in less, a factor cannot be told from a well-connected graph
GAP = 2.0


class Components(NamedTuple):
    variances: np.ndarray  # falling
    directions: np.ndarray  # one row of length 1 for each


def _standardised(cells: np.ndarray) -> np.ndarray:
    z = cells - cells.mean(axis=0)
    z /= np.sqrt(np.einsum("ij,ij->j", z, z) / len(z)) + 1e-300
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


def _count(z: np.ndarray, passes: int, gap: float) -> int:
    """How many components stand clear of the next, of noise, and of any one column, and touch many."""
    n, p = z.shape
    if min(n, p) < FEWEST:
        return 0
    variances, directions = _components(z, MOST_DETECTED + 1, passes)
    noise = (1 + np.sqrt(p / n)) ** 2 * (1 - np.cumsum(variances) / p)  # the Marchenko-Pastur edge
    clear = (variances[:-1] > gap * variances[1:]) & (variances[:-1] > gap * noise[:-1])
    for count in np.flatnonzero(clear & (variances[1:] > 1e-6))[::-1] + 1:
        explained = variances[:count] @ directions[:count] ** 2
        unexplained = np.sort(1 - explained)
        is_hub = unexplained[count - 1] < unexplained[count] / 4
        touched = explained.sum() ** 2 / (explained @ explained)
        if not is_hub and touched > max(p / 10, min(FEWEST, 2 * p / 3)):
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
