"""What the summary of a Moreau-Yosida run says."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.errors import listing
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.chain import SPARE_MEMBERS
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import Neighbourhoods

FEWEST_ROWS = 30  # for an estimate of sigma that can pass for its true value


def note(found: Neighbourhoods) -> str:
    info, ess = found.info, found.nodes.ess.min()
    rho = " and ".join(f"{value:.3g}" for value in info["rho"].values())
    rates = ", ".join(f"{rate:.0%} {move}" for move, rate in info["acceptance"].items())
    return (
        f"Moreau-Yosida: {info['chains']} x {info['iterations']:,} iterations, rho {rho}, "
        f"gamma0 {info['gamma0']:g}. Moves accepted: {rates}."
        + (f" The smallest effective sample size is {ess:,.0f}." if ess > 0 else "")
    )


def cautions(found: Neighbourhoods, table: Table, misfit: pd.Series) -> Iterator[str]:
    """`misfit` is each node's residual variance over the one that its chains assumed."""
    info = found.info
    # The log of a variance estimate has standard deviation sqrt(2 / n).
    off = misfit.index[abs(np.log(misfit.clip(lower=1e-12))) > np.log(2) + 4 * np.sqrt(2 / table.n)]
    if info["diagonal"] == "given" and len(off):
        yield (
            f"The data contradicts --diagonal for {listing(table.names[off])}. It must be in the units of "
            "the columns as they are fitted: check its order, and add --transform none."
        )
    if info["diagonal"] == "estimated" and "gaussian" in info["rho"] and table.n < FEWEST_ROWS:
        yield (
            f"{table.n} rows give a rough estimate of the diagonal, which this sampler takes as exact, so "
            "its probabilities are too sure. The collapsed sampler allows for that."
        )
    if max(info["rho"][name] ** 2 * gamma for name, gamma in info["gamma"].items()) > 1:
        yield (
            "The slab is narrower than the envelope's smoothing (rho^2 gamma > 1), which inflates the edge "
            "probabilities. Use a smaller --rho or --gamma0."
        )
    if (full := found.nodes.expected_degree.to_numpy() > 0.95 * SPARE_MEMBERS).any():
        yield (
            f"{listing(table.names[full])} reached the limit of {SPARE_MEMBERS} neighbours, so edges may be "
            "missing. --method glasso has no such limit."
        )
