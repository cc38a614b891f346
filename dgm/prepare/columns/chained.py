"""Chained regressions on a sparse graph: each uncertain cell is predicted from its column's neighbours.

A full random draw keeps every covariance unbiased, but its noise hides weak edges. The conditional mean
has no noise, but understates the variance, which among strong neighbours invents edges. So a cell gets
its mean plus just so much of a draw's noise as keeps that bias within a fraction of a standard error.
The share tends to 1 as rows or gaps grow many.
"""

from dataclasses import dataclass, field

import numpy as np

from dgm.data.table import Table
from dgm.model.terms import indicators
from dgm.prepare.columns.conditionals import Linear, Multinomial, draw_levels, truncated
from dgm.prepare.columns.margins import Ties, tail_excess
from dgm.prepare.profile import profile, shape_of

BIAS = 0.7  # standard errors of a partial correlation
LOST_VARIANCE = 0.1  # the most that a column's gaps may leave out
SHARED_GAPS = 0.01  # the most by which gaps in the same rows may inflate the variance of a test
MOST_PARAMETERS = 200
NOISE_STEPS = np.array([0, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 1])


@dataclass
class Uncertain:
    """The cells of one column, in one block, that are not known exactly."""

    gaps: np.ndarray  # their rows
    tied: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))  # likewise
    low: np.ndarray = field(default_factory=lambda: np.empty(0))
    high: np.ndarray = field(default_factory=lambda: np.empty(0))


class Block:
    """Some rows with their uncertain cells filled in: columns first, and continuous ones standardised."""

    def __init__(
        self, model: "Chained", cells: np.ndarray, known: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.original, self.columns = cells, model.table.columns
        self.mean, self.sd = model.mean, model.sd
        self.known = np.column_stack([known, np.ones(len(cells))])
        self.z = np.subtract(cells.T, self.mean[:, None], order="C")
        self.z /= self.sd[:, None]
        self.uncertain = {}
        for j in model.targets:
            x = cells[:, j]
            found = self.uncertain[j] = Uncertain(np.flatnonzero(x != x))
            self.z[j, found.gaps] = 0
            if self.columns[j].levels and len(found.gaps) < len(x):
                self.z[j, found.gaps] = rng.choice(x[x == x], len(found.gaps))
            if ties := model.ties.get(j):
                at = np.searchsorted(ties.scores, x).clip(max=len(ties.scores) - 1)
                found.tied = np.flatnonzero(ties.scores[at] == x)
                found.low, found.high = ties.low[at[found.tied]], ties.high[at[found.tied]]

    def design(self, neighbours: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        others = indicators(self.z[neighbours][:, rows].T, [self.columns[k] for k in neighbours])
        return np.concatenate([others, self.known[rows]], axis=1)

    def cells(self) -> np.ndarray:
        """In the table's units, with the known cells exactly as they were."""
        cells = self.original.copy()
        for j, found in self.uncertain.items():
            for rows in (found.gaps, found.tied):
                cells[rows, j] = self.mean[j] + self.sd[j] * self.z[j, rows]
        return cells


class Chained:
    """The regression of each column that has uncertain cells on its neighbours and the covariates."""

    def __init__(self, table: Table, ties: dict[int, Ties]) -> None:
        self.table, self.ties = table, ties
        shape = table.cached(profile).shape
        self.varies = shape.high > shape.low
        self.targets = sorted({*np.flatnonzero(shape.seen < table.n).tolist(), *ties})
        scaled = table.kinds == "continuous"
        scaled[list(ties)] = False  # their bounds are on the scale of the scores
        self.mean = np.where(scaled, np.where(self.varies, shape.mean, np.nan_to_num(shape.low, posinf=0)), 0)
        self.sd = np.where(scaled & (shape.sd > 0), shape.sd, 1)
        self.neighbours = {j: np.empty(0, np.intp) for j in self.targets if self.varies[j]}
        self.fits: dict[int, Linear | Multinomial] = {}
        self.noise = np.ones(table.p)

    def start(self, cells: np.ndarray, known: np.ndarray, rng: np.random.Generator) -> Block:
        return Block(self, cells, known, rng)

    def connect(self, block: Block, neighbours: list[list[int]]) -> None:
        """Take each column's neighbours, the surest first, for as long as its rows can support them."""
        sizes = np.array([max(len(column.levels) - 1, 1) for column in self.table.columns])
        for j in self.neighbours:
            rows = len(block.original) - len(block.uncertain[j].gaps)
            room = min(MOST_PARAMETERS, rows / 4) / sizes[j]
            chosen = np.array(neighbours[j], np.intp)
            self.neighbours[j] = chosen[np.cumsum(sizes[chosen]) <= room]
        self.fits = {}

    def _refit(self, block: Block, j: int) -> None:
        seen = block.original[:, j] == block.original[:, j]
        design, y = block.design(self.neighbours[j], seen), block.z[j, seen]
        if not (levels := len(self.table.columns[j].levels)):
            self.fits[j] = Linear.fit(design, y, design.shape[1] - block.known.shape[1])
            return
        is_new = j not in self.fits
        fit = self.fits.setdefault(j, Multinomial(np.zeros((design.shape[1], levels - 1))))
        assert isinstance(fit, Multinomial)
        for _ in range(4 if is_new else 1):
            fit.improve(design, y)

    def _predict(self, block: Block, j: int, fit: Linear, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The uncertain rows, their conditional means, and the noise of a draw."""
        found = block.uncertain[j]
        rows = np.concatenate([found.gaps, found.tied])
        mean = block.design(self.neighbours[j], rows) @ fit.coefficients
        noise = fit.sd * rng.standard_normal(len(found.gaps))
        if len(found.tied):
            centre = mean[len(found.gaps) :]
            shift, draw = truncated((found.low - centre) / fit.sd, (found.high - centre) / fit.sd, rng)
            centre += fit.sd * shift
            noise = np.concatenate([noise, fit.sd * (draw - shift)])
        return rows, mean, noise

    def sweep(self, block: Block, rng: np.random.Generator, *, learn: bool) -> None:
        """Redraw each column in turn. Learning uses full draws, which makes it stochastic EM."""
        for j, neighbours in self.neighbours.items():
            if learn:
                self._refit(block, j)
            fit = self.fits[j]
            if isinstance(fit, Linear):
                rows, mean, noise = self._predict(block, j, fit, rng)
                block.z[j, rows] = mean + (1 if learn else self.noise[j]) * noise
            else:
                rows = block.uncertain[j].gaps
                block.z[j, rows] = draw_levels(fit.logits(block.design(neighbours, rows)), rng)

    def temper(self, block: Block, rng: np.random.Generator) -> None:
        """Choose how much of a draw's noise each continuous column keeps."""
        n, p, size = self.table.n, self.table.p, len(block.original)
        crowding = np.bincount(
            np.concatenate([found.gaps for found in block.uncertain.values()]), minlength=size
        )
        for j, fit in self.fits.items():
            if not isinstance(fit, Linear):
                continue
            rows, mean, noise = self._predict(block, j, fit, rng)
            gaps = block.uncertain[j].gaps
            hidden = (len(gaps) + np.sum(noise[len(gaps) :] ** 2) / fit.sd**2) / size
            # The mean covariance of this column's pattern of gaps with the others'.
            shared = max((crowding[gaps] - 1 - crowding.mean()).sum(), 0) / (size * (p - 1))
            excess = max(
                1,
                hidden * fit.strength * np.sqrt(n) / BIAS,
                len(gaps) / size / LOST_VARIANCE,
                np.sqrt(shared / SHARED_GAPS),
            )
            self.noise[j] = np.sqrt(1 - 1 / excess)
            if j in self.ties:
                tried = np.repeat(block.z[j, :, None], len(NOISE_STEPS), axis=1)
                tried[rows] = mean[:, None] + noise[:, None] * NOISE_STEPS
                shape = shape_of(tried)
                safe = tail_excess(shape.skew, shape.kurtosis, n, p) <= 1
                self.noise[j] = max(self.noise[j], NOISE_STEPS[np.argmax(safe) if safe.any() else -1])
