"""The three moves of the published sampler: theta off the members, theta on them, and delta."""

import numpy as np

from dgm.kernels.cholesky import solve_lower, solve_upper
from dgm.kernels.glm import dot
from dgm.kernels.jit import inner
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.envelope import (
    Cumulant,
    Node,
    Point,
    Scratch,
    Target,
    add,
    copy_point,
    evaluate,
    rebuild,
    ridge,
    store_members,
)

UNLIKELY = 1 / 64
LOG_UNLIKELY = float(np.log(UNLIKELY))


@inner
def accepts(rng: np.random.Generator, log_ratio: float) -> bool:
    return log_ratio > -rng.standard_exponential()


@inner
def move_others(
    rng: np.random.Generator,
    cumulant: Cumulant,
    target: Target,
    node: Node,
    scratch: Scratch,
    step: float,
    noise: np.ndarray,
    image: np.ndarray,
) -> bool:
    """A Crank-Nicolson Langevin step for u, given standard normal `noise` and its `image` under X.

    The proposal preserves N(0, gamma I), the term that dominates h in u, so only the energy enters the
    acceptance ratio and the step need not shrink as p grows (Cotter et al., 2013).
    """
    trial, size = scratch.trial, node.size[0]
    kept, fresh = np.sqrt(1 - step * step), step * np.sqrt(target.gamma)
    copy_point(node.point, trial, size)
    for i in range(len(image)):
        trial.blur[i] = kept * trial.blur[i] + fresh * image[i]
    evaluate(cumulant, target, node, trial, size, size, scratch.rows)
    if not accepts(rng, node.point.energy[0] - trial.energy[0]):
        return False
    copy_point(trial, node.point, size)
    for k in range(len(noise)):
        node.theta[k] = kept * node.theta[k] + fresh * noise[k]
    return True


@inner
def _whitened_gradient(
    target: Target, node: Node, point: Point, pull: np.ndarray, gap: np.ndarray, gradient: np.ndarray
) -> None:
    """root^-1 times the members' part of grad h = (I - gamma Hessian)(theta - J) / gamma.

    The Hessian uses the node's weights, which is exact for a Gaussian node. `pull` is Hessian u.
    """
    gamma, size = target.gamma, node.size[0]
    for i in range(size):
        k = node.members[i]
        rho = target.rho[k]
        gap[i] = point.slopes[i] + min(max(point.values[i] / gamma - point.slopes[i], -rho), rho)
        gradient[i] = gap[i] - pull[i] - gamma * (node.gram[i, i] - ridge(target, k)) * gap[i]
        for j in range(i):
            gradient[i] -= gamma * node.gram[i, j] * gap[j]
            gradient[j] -= gamma * node.gram[i, j] * gap[i]
    solve_lower(node.root, gradient, node.size[0])


@inner
def move_members(
    rng: np.random.Generator, cumulant: Cumulant, target: Target, node: Node, scratch: Scratch, step: float
) -> bool:
    """A Metropolis-adjusted Langevin step for the members, preconditioned by their Gram matrix."""
    point, trial, size = node.point, scratch.trial, node.size[0]
    pull, shift, gradient, momentum = scratch.short[0], scratch.short[1], scratch.short[2], scratch.short[3]
    weighted = scratch.rows[2]
    for i in range(len(weighted)):
        weighted[i] = node.weights[i] * point.blur[i]
    for i in range(size):
        pull[i] = dot(target.columns[node.members[i]], weighted)
    _whitened_gradient(target, node, point, pull, shift, gradient)
    step /= size ** (1 / 6)  # the optimal scaling, so that one tuned number serves every size
    log_ratio = 0.0
    for i in range(size):
        draw = rng.standard_normal()
        log_ratio += draw * draw / 2
        momentum[i] = draw - step * gradient[i] / 2
        shift[i] = step * momentum[i]
    solve_upper(node.root, shift, node.size[0])
    copy_point(point, trial, size)
    for i in range(size):
        trial.values[i] += shift[i]
        add(trial.signal, shift[i], target.columns[node.members[i]])
    evaluate(cumulant, target, node, trial, size, size, scratch.rows)
    _whitened_gradient(target, node, trial, pull, shift, gradient)
    for i in range(size):
        log_ratio -= (momentum[i] - step * gradient[i] / 2) ** 2 / 2
    if not accepts(rng, log_ratio + point.energy[0] - trial.energy[0]):
        return False
    copy_point(trial, point, size)
    return True


@inner
def draw_delta(
    rng: np.random.Generator,
    cumulant: Cumulant,
    target: Target,
    node: Node,
    scratch: Scratch,
    gradient: np.ndarray,
) -> None:
    """Independent Bernoulli draws, with

    logit P(delta_k = 1 | theta) = prior log-odds + log(sqrt(2 pi gamma) rho / 2) + soft(z_k)^2 / (2 gamma).
    """
    gamma, scale = target.gamma, 1 / (2 * target.gamma)
    store_members(node)
    flips, size = 0, node.size[0]
    # Thinning spares most draws: an unlikely one is looked at with probability UNLIKELY.
    wait = rng.geometric(UNLIKELY)
    for k in range(len(gradient)):
        soft = max(abs(node.theta[k] - gamma * gradient[k]) - gamma * target.rho[k], 0.0)
        logit, share = node.log_odds[k] + target.offset[k] + soft * soft * scale, 1.0
        if logit < LOG_UNLIKELY and not node.delta[k]:
            wait -= 1
            if wait:
                continue
            wait, share = rng.geometric(UNLIKELY), UNLIKELY
        drawn = share * rng.random() * (1 + np.exp(-logit)) < 1
        if drawn != node.delta[k]:
            scratch.flips[flips] = k
            flips += 1
            size += 1 if drawn else -1
    if flips and size <= len(node.members):
        for i in range(flips):
            node.delta[scratch.flips[i]] = not node.delta[scratch.flips[i]]
        rebuild(cumulant, target, node, scratch.rows)
