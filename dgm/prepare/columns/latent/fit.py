"""The likelihood of a block's scores on a given graph, by EM, and the evidence for each of its edges."""

from typing import NamedTuple

import numpy as np

from dgm.prepare.columns.latent import kernels
from dgm.prepare.columns.latent.evidence import shortcuts, shown_covariances
from dgm.prepare.columns.latent.graph import normalised
from dgm.prepare.columns.latent.noise import Noise

_STEPS = 12  # of EM in a round
_TOLERANCE = 0.1  # standard errors
_LINKED = 0.02  # a partial correlation below this leaves two missing cells all but independent
_APART = 1e-6  # added to the variances, to keep copies of a column apart


class Missing(NamedTuple):
    """The rows, grouped by which of their cells are missing, so that a group is solved for once."""

    columns: np.ndarray  # those of each pattern in turn, in any order
    rows: np.ndarray  # likewise
    bounds: np.ndarray  # where each pattern starts in the two, and then their ends

    @classmethod
    def of(cls, missing: np.ndarray) -> "Missing":
        partial = np.flatnonzero(missing.any(axis=1))
        bits = np.packbits(missing[partial], axis=1)
        order = np.lexsort(bits.T)
        first = np.flatnonzero(np.diff(bits[order].astype(np.int16), axis=0, prepend=-1).any(axis=1))
        patterns = missing[partial[order[first]]]
        bounds = np.column_stack(
            [np.append(0, np.cumsum(patterns.sum(axis=1))), np.append(first, len(order))]
        )
        return cls(np.flatnonzero(patterns) % missing.shape[1], partial[order], bounds)

    def expect(self, residuals: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """Fill the missing `residuals`, and return their mean conditional covariance."""
        hidden, linked = np.zeros_like(precision), np.abs(normalised(precision)) > _LINKED
        work = np.empty((kernels.MOST_JOINT + 1, kernels.MOST_JOINT))
        kernels.expect(residuals, *self, precision, linked, work, hidden)
        return hidden / len(residuals)


class Fit:
    """A model of n rows' second moments: the filled cells' `gram`, and what they leave `hidden`.

    `covariance` is the model's for the scores, and `latent` for their signals.
    """

    def __init__(self, gram: np.ndarray, hidden: np.ndarray, n: int) -> None:
        self.gram, self.hidden, self.n = gram + _APART * np.eye(len(gram)), hidden, n

    def take(self, which: np.ndarray) -> "Fit":
        return Fit(self.gram[which][:, which], self.hidden[which][:, which], self.n)

    def maximise(self, edges: np.ndarray, noise: Noise) -> None:
        self.latent, self.covariance = noise.fit(self.gram + self.hidden, edges, self.n)
        self.precision = np.linalg.inv(self.covariance)

    def converge(self, edges: np.ndarray, noise: Noise) -> None:
        self.maximise(edges, noise)

    def information(self, latent_precision: np.ndarray) -> np.ndarray:
        lost = np.einsum("ij,ij->j", self.precision, self.hidden @ self.precision)
        return np.clip((self.precision.diagonal() - lost) / latent_precision.diagonal(), 1e-3, 1)

    def deviates(self, edges: np.ndarray, doubt: np.ndarray | float = 0.0) -> np.ndarray:
        """Each edge's |z|, from its clearer end. `doubt` is the error of a covariance that no rows remove."""
        # Missing cells count as the noise that would cost a column as much information.
        noise = (1 / self.information(self.precision) - 1) / self.precision.diagonal()
        shown, scale = shown_covariances(self.latent, self.covariance + np.diag(noise), edges)
        squares = -np.log1p(-np.minimum((shown / scale) ** 2, 0.999)) * max(self.n - 2.5, 1)
        squares /= 1 + self.n * (doubt / scale) ** 2
        return np.sqrt(np.maximum(squares, squares.T))

    def prune(
        self, edges: np.ndarray, noise: Noise, least: np.ndarray, doubt: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Of the `edges` that it was fitted to, keep and return those whose |z| is at least `least`.

        The weakest go first, since an edge that is needless makes those beside it look doubtful.
        """
        least = least * shortcuts(noise.closeness(self.gram + self.hidden), edges)
        deviates = self.deviates(edges, doubt)
        for share in (0.5, 0.75, 1):
            if (weak := edges & (deviates < share * least)).any():
                self.maximise(edges := edges & ~weak, noise)
                deviates = self.deviates(edges, doubt) if share < 1 else deviates
        return edges

    def deviance(self) -> float:
        return self.n * (
            np.vdot(self.precision, self.gram + self.hidden) - np.linalg.slogdet(self.precision)[1]
        )


class Em(Fit):
    """A fit that has the cells, and so can fill them anew as it improves."""

    def __init__(self, cells: np.ndarray, design: np.ndarray, shares: np.ndarray) -> None:
        self.missing, self.design = Missing.of(missing := np.isnan(cells)), design
        self.solve = shares[:, None] * np.linalg.pinv(design)
        self.n = max(len(cells) - design.shape[1] + 1, 2)
        self.effects, self.residuals = np.zeros((design.shape[1], cells.shape[1])), np.nan_to_num(cells)
        self._regress()
        share = missing.mean(axis=0)
        self.hidden = np.diag(self.gram.diagonal() * share / (1 - share))

    def _regress(self) -> None:
        change = self.solve @ self.residuals + self.solve @ self.design @ self.effects - self.effects
        self.effects += change
        self.residuals -= self.design @ change
        self.gram = self.residuals.T @ self.residuals / (self.n - 1) + _APART * np.eye(change.shape[1])

    def converge(self, edges: np.ndarray, noise: Noise) -> None:
        self.maximise(edges, noise)
        if not len(self.missing.rows):
            return
        for _ in range(_STEPS):
            before = self.precision
            self.hidden = self.missing.expect(self.residuals, before)
            self._regress()
            self.maximise(edges, noise)
            scale = 1 / np.sqrt(before.diagonal())
            change = np.abs(self.precision - before) * np.outer(scale, scale)
            if change.max(axis=0).mean() * np.sqrt(self.n) < _TOLERANCE and change.max() < 0.03:
                break
