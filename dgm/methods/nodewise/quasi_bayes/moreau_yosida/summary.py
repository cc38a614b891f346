"""From the chains' sums to estimates and convergence measures."""

import numpy as np
import pandas as pd

from dgm.kernels.convergence import LARGEST_RHAT, rhat
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.kernel import MOVES
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.unit import BATCH

LIKELY = 0.1  # a node's measures look at the neighbours that are at least this probable
LARGEST_ERROR = 0.1  # twice the collapsed sampler's, since these chains count visits and have a fixed length


def summarise_pairs(sums: pd.DataFrame, sigma: np.ndarray, chains: int, iterations: int) -> pd.DataFrame:
    """`sums` has a row for each chain that visited a pair. R-hat and ESS are those of delta theta.

    R-hat is Gelman and Rubin's (1992). The effective sample size comes from batch means about the
    mean of all chains, so chains that disagree lower it.
    """
    total = sums.assign(chain_squares=sums.sums**2).groupby(["node", "neighbour"], as_index=False).sum()
    draws = chains * iterations
    mean, coefficient, scale = total.sums / draws, total.sums / total.visits, sigma[total.node]
    spread = total.squares / draws - mean**2
    among_chains = total.chain_squares / (iterations * draws) - mean**2
    among_batches = total.batch_squares / (BATCH * draws) - mean**2
    within = np.maximum(spread - among_chains, 1e-12 * mean**2)
    # Among identical batches nothing varied: a chain that is stuck, or a single batch.
    ess = (draws / BATCH * spread / among_batches).clip(1, draws).where(among_batches > 1e-12 * mean**2, 1)
    return total[["node", "neighbour"]].assign(
        inclusion=total.visits / draws,
        coefficient=coefficient * scale,
        variance=(total.squares / total.visits - coefficient**2).clip(lower=0) * scale**2,
        rhat=rhat(among_chains.clip(lower=0) * chains / (chains - 1), within) if chains > 1 else np.nan,
        ess=ess,
        conditional_variance=total.spreads / total.visits,
    )


def acceptance(counts: pd.DataFrame) -> pd.DataFrame:
    """A column per move; NaN where it was never tried."""
    return pd.DataFrame({move: counts[f"accepted_{move}"] / counts[f"tried_{move}"] for move in MOVES})


def summarise_nodes(
    pairs: pd.DataFrame, counts: pd.DataFrame, sigma: np.ndarray, iterations: int
) -> pd.DataFrame:
    """`counts` has the moves of each node that was sampled, which a constant one is not."""
    error = np.sqrt(pairs.inclusion * (1 - pairs.inclusion) / pairs.ess)
    likely = pairs.assign(error=error)[pairs.inclusion >= LIKELY].groupby("node")
    figures = {
        "expected_degree": pairs.groupby("node").inclusion.sum(),
        "iterations": pd.Series(iterations, counts.index),
        "mc_error": likely.error.max(),
        "rhat": likely.rhat.max(),
        "ess": likely.ess.min(),
    }
    nodes = pd.DataFrame(figures | dict(acceptance(counts).add_prefix("acceptance_"))).reindex(
        range(len(sigma))
    )
    nodes = nodes.fillna({"expected_degree": 0, "iterations": 0, "mc_error": 0}).astype({"iterations": int})
    unsettled = (nodes.rhat > LARGEST_RHAT) | (nodes.mc_error > LARGEST_ERROR)
    return nodes.assign(dispersion=sigma**2, settled=~unsettled)
