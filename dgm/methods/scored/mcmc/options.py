"""The options of `dag-mcmc`."""

from dataclasses import dataclass

from dgm.methods.scored.options import ScoreOptions
from dgm.options import COUNT, option


@dataclass(frozen=True)
class DagMcmcOptions(ScoreOptions):
    iterations: int | None = option(
        None, COUNT, "DAGs kept per chain. By default, as many as the chains need to agree.", extends=True
    )
    chains: int = option(4, COUNT, "Independent chains. The default is 4.", extends=True)
