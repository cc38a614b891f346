"""Posterior distributions given evidence: exact where that fits, and otherwise by likelihood weighting."""

from dgm.networks.inference.answer import Answer, TooLarge
from dgm.networks.network import Evidence, Network


def marginals(
    network: Network, names: list[str], evidence: Evidence, method: str, samples: int, seed: int
) -> Answer:
    notes = []
    if method != "weighting":
        try:
            return network.exact.marginals(names, evidence)
        except TooLarge as error:
            if method == "exact":
                raise
            notes.append(f"{error.cause} The answer is an estimate by likelihood weighting.")
    from dgm.networks.inference.weighting import weighted_marginals

    return weighted_marginals(network, names, evidence, samples, seed, notes)
