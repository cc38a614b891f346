"""The posterior of a block of nodes of one family: candidates, then chains, then a summary."""

import numpy as np

from dgm.engine.files import Arrays
from dgm.engine.unit import Unit
from dgm.kernels.convergence import LARGEST_RHAT
from dgm.methods.nodewise.quasi_bayes.collapsed.candidates import find_candidates
from dgm.methods.nodewise.quasi_bayes.collapsed.chains import Chains
from dgm.methods.nodewise.quasi_bayes.collapsed.gaussian import start_chains
from dgm.methods.nodewise.quasi_bayes.collapsed.screen import Screen
from dgm.methods.nodewise.quasi_bayes.collapsed.working import working_regressions
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import UNSETTLED_ERROR
from dgm.methods.nodewise.quasi_bayes.prior import Prior
from dgm.methods.nodewise.quasi_bayes.scores import tempered
from dgm.model.families import FAMILIES

_TRACE_POINTS = 200


class NodeSampler:
    """The chains of `nodes`, whose search for a mode begins at `starts` (rows of columns, padded with -1)."""

    def __init__(
        self,
        unit: Unit,
        prior: Prior,
        nodes: np.ndarray,
        starts: np.ndarray,
        chains: int,
        screen: Screen | None = None,
    ) -> None:
        self.table, self.prior, self.nodes = unit.table, prior, nodes
        # A category's levels only screen its neighbours, for which linear regressions will do.
        column = self.table.columns[nodes[0]]
        self.is_level = bool(column.level_of)
        self.family = FAMILIES["continuous" if self.is_level else column.kind]
        self.found, self.inflation = find_candidates(self.table, prior, nodes, starts, screen)
        self.linear = self.found.regressions(self.table, prior)
        streams = [unit.rng("chain", nodes[0], chain) for chain in range(chains)]
        self.seeds = np.column_stack([rng.integers(2**64, size=len(nodes), dtype="u8") for rng in streams])
        if self.family.conjugate:
            self.chains = start_chains(self.linear, self.seeds)
        else:
            self.working = working_regressions(unit.dataset, self.family, prior, self.found.sets, self.linear)
            self.chains = start_chains(self.working.problem, self.seeds)

    def summary(self, wanted: np.ndarray | None = None) -> Arrays:
        """The columns of `Neighbourhoods`, named for `gather`, for all or the `wanted` nodes."""
        wanted = np.ones(len(self.nodes), bool) if wanted is None else wanted
        found, n = self.found, self.table.n
        inside, outside, mean, square, variance = _given_inclusion(self.chains)
        error, rhat = self.chains.diagnose()
        listed = (self.linear.odds > 0) & wanted[:, None]
        degree = np.sum(inside, axis=1, where=listed)
        log_factor = np.log(inside / outside / np.where(listed, self.linear.odds, 1))
        if self.family.conjugate:
            residual, conditional_variance = _linear_variances(self.chains)
            dispersion = residual
            # Undo the slab's Occam factor and shrinkage, leaving log(rss without / rss with), then take
            # Wallace's normal score of the t statistic.
            shrinkage = found.ridges[:, None] * variance
            gain = (2 * log_factor - np.log(shrinkage)) / (n - 1) / np.maximum(1 - shrinkage, 0.5)
            z_squared = gain * np.maximum(n - 2.5 - degree[:, None] + inside, 0.5)
        else:
            dispersion = np.ones(len(self.nodes))
            linear = start_chains(self.linear, self.seeds[:, :1])
            linear.run_to(np.ones_like(self.nodes))
            residual, conditional_variance = _linear_variances(linear)
            mean, square, variance = self.working.restore(mean, square, variance)
            penalty = self.working.penalties
            deviance = np.maximum(2 * log_factor - np.log(penalty * variance) + penalty * mean**2, 0)
            z_squared = tempered(deviance, degree[:, None] - inside, n)
        pairs = {
            "node": np.broadcast_to(self.nodes[:, None], listed.shape),
            "neighbour": found.sets,
            "inclusion": inside,
            # Levels that determine the node exactly leave these unbounded, and are judged again later.
            "coefficient": mean.clip(-1e15, 1e15),
            "variance": (square - mean**2).clip(1e-30, 1e30),
            "z": np.copysign(np.sqrt(np.maximum(z_squared, 0)), mean),
            "conditional_variance": conditional_variance,
        }
        nodes = {
            "node": self.nodes,
            "dispersion": dispersion,
            "residual": residual,
            "expected_degree": degree,
            "least_inflation": self.inflation[0],
            "inflation": self.inflation[1],
            "iterations": self.chains.segments * self.chains.lengths,
            "mc_error": error,
            "rhat": rhat,
            "settled": (error <= UNSETTLED_ERROR) & ~(rhat > LARGEST_RHAT),
        }
        narrow = {"f": np.float32, "i": np.int32}
        return {f"pairs/{name}": a[listed].astype(narrow[a.dtype.kind]) for name, a in pairs.items()} | {
            f"nodes/{name}": array[wanted] for name, array in nodes.items()
        }

    def likely(self) -> np.ndarray:
        """Per node, the neighbours with probability above one half, padded with -1."""
        return np.where(self.chains.averages[0] > 0.5, self.found.sets, -1)

    def strayed(self) -> np.ndarray:
        """Whether each node's chains settled on a neighbour that the last scan did not allow for."""
        return ((self.chains.averages[0] > 0.9) & ~self.found.modes).any(axis=1)

    def trace(self, wanted: np.ndarray) -> Arrays:
        """Run the same chains again, noting the `wanted` nodes' inclusion probabilities in each stretch."""
        if not wanted.any():
            return {}
        replay, rows = self.chains.afresh(), []
        watched = wanted[:, None] & (self.chains.averages[0] > 0.01)
        total, before = self.chains.segments, np.zeros_like(self.chains.state.sums[:, :, :2])
        for point in range(1, _TRACE_POINTS + 1):
            replay.run_to(np.where(wanted, total * point // _TRACE_POINTS, -1))
            inside, outside = np.moveaxis(replay.state.sums[:, :, :2] - before, 2, 0)
            before = replay.state.sums[:, :, :2].copy()
            node, chain, k = np.nonzero(watched[:, None] & (inside + outside > 0))
            share = inside[node, chain, k] / (inside + outside)[node, chain, k]
            steps = (replay.segments * replay.lengths)[node]
            rows.append((self.nodes[node], chain, steps, self.found.sets[node, k], share))
        names = ("node", "chain", "iteration", "neighbour", "inclusion")
        return {
            f"trace/{name}": np.concatenate(parts)
            for name, parts in zip(names, zip(*rows, strict=True), strict=True)
        }


def _given_inclusion(chains: Chains) -> tuple[np.ndarray, ...]:
    """P(in) and P(out), then the coefficient, its square and its unscaled variance given that it is in."""
    inside, outside, mean, square, variance = chains.averages
    mean = mean * (np.arange(mean.shape[1]) > 0)  # the node's own place holds its precision
    inside, outside = np.maximum(inside, 1e-200), np.maximum(outside, 1e-200)
    return inside, outside, mean / inside, square / inside, np.maximum(variance / inside, 1e-9)


def _linear_variances(chains: Chains) -> tuple[np.ndarray, np.ndarray]:
    """Each node's variance given its neighbours, and each candidate's given the node and the others."""
    residual = 1 / chains.averages[2, :, 0]
    _, _, mean, _, variance = _given_inclusion(chains)
    return residual, 1 / (variance + mean**2 / residual[:, None])
