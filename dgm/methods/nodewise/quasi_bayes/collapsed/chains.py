"""The chains of a block of nodes: their whole state, when they may stop, and what they have learned.

A chain runs in segments. The first is burn-in, and the others are the batches that measure its error.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dgm.engine.files import Arrays
from dgm.engine.unit import Unit
from dgm.kernels.convergence import LEAST_VARIANCE, rhat
from dgm.kernels.jit import inner, lean_kernel
from dgm.kernels.lanes import LANES, copies, largest, load, maximum, sqrt, store
from dgm.kernels.vectormath import SPLITMIX_STEP, splitmix

# Weighted sums per candidate: of P(in), of P(out), and of P(in) times the coefficient, its square and its
# unscaled variance. Position 0 is the node itself, whose COEFFICIENT sums 1 / sigma^2.
IN, OUT, COEFFICIENT, SQUARE, VARIANCE = range(RAW_SUMS := 5)
_IN_IN, _IN_OUT, _OUT_OUT = range(5, 8)  # products of the segments' sums

_LIFT = 5.0  # pooling and calibration may raise the odds about this much, so small probabilities matter too
_ERROR = 0.02  # the Monte Carlo standard error at which a node stops
_FEWEST_SEGMENTS = 4
_MOST_SEGMENTS, _MOST_STEPS = 256, 25_000  # a chain stops once it has both
_SEGMENTS_PER_CHECKPOINT = 256


class State(NamedTuple):
    """Indexed by node, then chain."""

    chosen: np.ndarray  # the present neighbours
    seeds: np.ndarray
    segments: np.ndarray  # finished so far
    sums: np.ndarray


@inner
def uniform(seed: np.uint64) -> tuple[np.uint64, float]:
    """The next seed and a draw from [0, 1), by SplitMix64: a chain's generator is one number."""
    seed += SPLITMIX_STEP
    return seed, np.int64(splitmix(seed) >> np.uint64(11)) * 2.0**-53


@inner
def close_segment(state: State, node: int, chain: int, segment: np.ndarray, m: int) -> None:
    """Move a segment's sums into the chain's."""
    sums, kept = state.sums[node, chain], 1.0 if state.segments[node, chain] > 0 else 0.0
    for a in range(0, m, LANES):
        inside, outside = kept * load(segment, IN, a), kept * load(segment, OUT, a)
        store(load(sums, _IN_IN, a) + inside * inside, sums, _IN_IN, a)
        store(load(sums, _IN_OUT, a) + inside * outside, sums, _IN_OUT, a)
        store(load(sums, _OUT_OUT, a) + outside * outside, sums, _OUT_OUT, a)
        for row in range(RAW_SUMS):
            store(load(sums, row, a) + kept * load(segment, row, a), sums, row, a)
            store(copies(0), segment, row, a)
    state.segments[node, chain] += 1


@lean_kernel
def _diagnose(
    sums: np.ndarray, sizes: np.ndarray, lift: float, errors: np.ndarray, ratios: np.ndarray
) -> None:
    """`ratios` are of the variance between chains to that within. A place with no candidate has none."""
    chains = sums.shape[1]
    for node in range(len(sums)):
        for a in range(0, sizes[node], LANES):
            mean = square = batches = copies(0)
            for chain in range(chains):
                own = sums[node, chain]
                scale = 1 / maximum(load(own, IN, a) + load(own, OUT, a), 1e-150)
                p, q = load(own, IN, a) * scale, load(own, OUT, a) * scale
                scatter = q * q * load(own, _IN_IN, a) + p * p * load(own, _OUT_OUT, a)
                batches += (scatter - 2 * p * q * load(own, _IN_OUT, a)) * scale * scale
                mean, square = mean + p / chains, square + p * p / chains
            between = maximum(square - mean * mean, 0) * chains / maximum(chains - 1, 1)
            lifted = 1 + (lift - 1) * mean
            error = maximum(lift / (lifted * lifted), 1) * sqrt(maximum(batches / chains, between) / chains)
            errors[node] = maximum(errors[node], largest(error))
            ratio = largest(between / maximum(mean - square, LEAST_VARIANCE))
            ratios[node] = maximum(ratios[node], ratio)


class Chains:
    def __init__(
        self,
        advance: Callable[[State, np.ndarray], None],
        lengths: np.ndarray,
        sizes: np.ndarray,
        modes: np.ndarray,
        others: np.ndarray,
        seeds: np.ndarray,
    ) -> None:
        """`advance` runs segments of `lengths` steps. Chain 0 starts at the mode, the rest at `others`."""
        self._advance, self.lengths, self.sizes = advance, lengths, sizes
        self._starts = (modes, others, seeds)
        chosen = np.zeros((*seeds.shape, modes.shape[1]), bool)
        chosen[:, 0], chosen[:, 1:] = modes, others[:, None]
        sums = np.zeros((*seeds.shape, 8, modes.shape[1]))
        self.state = State(chosen, seeds.copy(), np.zeros(seeds.shape, np.int64), sums)

    def afresh(self) -> "Chains":
        return Chains(self._advance, self.lengths, self.sizes, *self._starts)

    @property
    def segments(self) -> np.ndarray:
        """Per node, not counting burn-in."""
        return self.state.segments.min(axis=1) - 1

    def run_to(self, segments: np.ndarray) -> None:
        self._advance(self.state, segments + 1)
        vars(self).pop("averages", None)

    def settle(self, effort: np.ndarray) -> None:
        """Lengthen each node's chains until no inclusion probability has a large standard error.

        The bound falls with a node's `effort`, from 1 up. It eases as a chain grows long.
        """
        segments = np.rint(_FEWEST_SEGMENTS * effort).astype(np.int64)
        most = np.maximum(_MOST_SEGMENTS, _MOST_STEPS // self.lengths)
        while (segments > self.segments).any():
            self.run_to(segments)
            tolerance = _ERROR * effort**-0.4 * (segments / _FEWEST_SEGMENTS) ** (1 / 8)
            excess = (self.diagnose(_LIFT)[0] / tolerance) ** 2
            longer = np.ceil(segments * np.clip(excess, 1.5, 3)).astype(np.int64)
            segments = np.where(excess > 1, np.minimum(longer, most), segments)

    def run_for(self, iterations: int, unit: Unit, identity: np.ndarray) -> None:
        """Run at least `iterations` steps, continuing any checkpoint that has the same `identity`."""
        segments = -(-iterations // self.lengths)
        saved = unit.restore()
        if saved and np.array_equal(saved["identity"], identity):
            self._resume(saved, segments)
        for stop in range(0, segments.max(), _SEGMENTS_PER_CHECKPOINT):
            self.run_to(np.minimum(segments, stop + _SEGMENTS_PER_CHECKPOINT))
            final = stop + _SEGMENTS_PER_CHECKPOINT >= segments.max()
            unit.checkpoint(self.state._asdict() | {"identity": identity}, final=final)

    def _resume(self, saved: Arrays, segments: np.ndarray) -> None:
        shared = min(saved["seeds"].shape[1], self.state.seeds.shape[1])
        if (saved["segments"] <= segments[:, None] + 1).all():
            for name, array in self.state._asdict().items():
                array[:, :shared] = saved[name][:, :shared]

    def diagnose(self, lift: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """Per node, the largest standard error and the largest R-hat of an inclusion probability.

        The error holds too for the probability that results from multiplying the odds by `lift`.
        """
        errors, ratios = np.zeros((2, len(self.sizes)))
        _diagnose(self.state.sums, self.sizes, lift, errors, ratios)
        return errors, rhat(ratios, 1) if self.state.seeds.shape[1] > 1 else np.full_like(ratios, np.nan)

    @cached_property
    def averages(self) -> np.ndarray:
        """The raw sums per unit of weight, averaged over chains: sum, node, candidate."""
        sums = self.state.sums[:, :, :RAW_SUMS]
        weights = np.maximum(sums[:, :, IN] + sums[:, :, OUT], 1e-300)
        return np.einsum("ncsk,nck->snk", sums, 1 / (weights * sums.shape[1]))
