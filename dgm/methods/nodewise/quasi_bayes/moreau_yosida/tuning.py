"""The burn-in, which tunes the proposals. A poor guess here slows a chain, but never changes its target."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dgm.methods.nodewise.quasi_bayes.moreau_yosida.chain import RIVALS, EnvelopeChains
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.kernel import Totals

STRETCHES, STRETCH = 25, 20
BURN_IN = STRETCHES * STRETCH
ACCEPTANCE = np.array([0.6, 0.4])  # the aims of the ACTIVE and INACTIVE steps
LARGEST_STEPS = np.array([2.0, 1.0])
MEMORY = 0.85  # the share of what was learned that outlasts a stretch


class Forecast(NamedTuple):
    """From one node's current state, by a normal approximation."""

    log_odds: np.ndarray  # of each predictor, given the other members
    rivals: dict[tuple[int, int], float]  # the best exchanges, with their chances of success


def _outlooks(chains: EnvelopeChains, residual: np.ndarray) -> Iterator[Forecast]:
    block, (columns, rho, offset, gamma) = chains.block, chains.target
    ridge, weights = rho**2 / (2 + gamma * rho**2), block.weights.astype(np.float32)
    scores = -(residual.astype(np.float32) @ columns.T).astype(float)
    curvatures = weights @ np.square(columns).T + ridge
    for b, (score, curvature) in enumerate(zip(scores, curvatures, strict=True)):
        members, prior = np.flatnonzero(block.delta[b]), block.log_odds[b] + offset
        cross = ((columns[members] * weights[b]) @ columns.T).astype(float)
        gram = cross[:, members]
        inverse = np.linalg.inv(gram + np.diag(ridge[members] + 1e-6 * gram.diagonal()))
        overlap, newton = inverse @ cross, inverse @ score[members]
        score -= newton @ cross
        curvature = np.maximum(curvature - np.einsum("ik,ik->k", cross, overlap), ridge + 1e-9)
        curvature[members] = 1 / inverse.diagonal()
        score[members] = (block.theta[b, members] + newton) * curvature[members]
        log_odds = prior + (score**2 / curvature - np.log(gamma * curvature)) / 2

        # A rival shares a tenth of its variance with a member, given the rest.
        shared = overlap**2 * curvature[members, None]
        is_free = np.isfinite(prior)
        place, new = np.nonzero(
            (shared > curvature / 9) & is_free[members, None] & (is_free & ~block.delta[b])
        )
        old, alone = members[place], curvature[new] + shared[place, new]
        instead = (score[new] + overlap[place, new] * score[old]) ** 2 / alone - np.log(gamma * alone)
        chance = expit(prior[new] + instead / 2 - log_odds[old])
        best = np.argsort(-chance, kind="stable")[: RIVALS // 2]
        yield Forecast(log_odds, {(min(old[i], new[i]), max(old[i], new[i])): chance[i] for i in best})


def _tune_jumps(chains: EnvelopeChains, memory: float, inclusion: np.ndarray, rivals: list[Counter]) -> None:
    """Propose a birth about as often as the predictor is in, and a death about as often as it is out."""
    block, tuning = chains.block, chains.tuning
    eta = chains.predictor(block.theta * block.delta)
    mean, variance = np.empty_like(eta), np.empty_like(eta)
    chains.family.cumulant(eta.ravel(), mean.ravel(), variance.ravel())
    block.weights[:] = memory * block.weights + (1 - memory) * np.maximum(variance, 1e-9)
    for b, outlook in enumerate(_outlooks(chains, mean - block.response)):
        inclusion[b] = memory * inclusion[b] + (1 - memory) * expit(outlook.log_odds)
        rivals[b] = Counter({pair: memory * chance for pair, chance in rivals[b].most_common(RIVALS)})
        rivals[b].update({pair: (1 - memory) * chance for pair, chance in outlook.rivals.items()})
        for place, (pair, chance) in enumerate(rivals[b].most_common(RIVALS)):
            tuning.rivals[b, place], tuning.exchanges[b, place] = pair, min(np.sqrt(chance) + 0.01, 0.5)
    odds, is_free = inclusion.clip(1e-9, 0.99) / (1 - inclusion.clip(max=0.99)), np.isfinite(block.log_odds)
    tuning.births[:] = is_free * np.minimum(odds + 0.3 / odds.shape[1], 0.7)
    tuning.deaths[:] = is_free * np.clip(1 / odds, 0.03, 0.7)


def _tune_steps(steps: np.ndarray, tally: Totals) -> None:
    surplus = (tally.accepted[:, :2] - ACCEPTANCE * tally.tried[:, :2]) / STRETCH
    np.minimum(steps * np.exp(surplus / 2), LARGEST_STEPS, out=steps)


def burn_in(chains: EnvelopeChains, rng: np.random.Generator) -> None:
    inclusion = np.zeros_like(chains.block.theta)
    rivals: list[Counter] = [Counter() for _ in inclusion]
    _tune_jumps(chains, 0, inclusion, rivals)
    for stretch in range(STRETCHES):
        _tune_steps(chains.tuning.steps, chains.advance(rng, STRETCH))
        _tune_jumps(chains, min(stretch / 10, MEMORY), inclusion, rivals)
