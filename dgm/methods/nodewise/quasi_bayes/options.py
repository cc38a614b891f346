"""The options of `quasi-bayes`."""

from dataclasses import dataclass

import click

from dgm.errors import InputError
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.options import MoreauYosidaOptions
from dgm.options import COUNT, POSITIVE, choice, flag, option, specs


@dataclass(frozen=True)
class QuasiBayesOptions(MoreauYosidaOptions):
    sampler: str = option(
        "collapsed",
        choice("collapsed", "moreau-yosida"),
        "The MCMC sampler. The default, collapsed, is much the faster.",
    )
    iterations: int | None = option(
        None, COUNT, "Steps per Markov chain. By default, enough to converge.", extends=True
    )
    chains: int | None = option(None, COUNT, "Markov chains per variable. The default is 2.", extends=True)
    rule: str = option(
        "mean",
        choice("mean", "and", "or"),
        "How to combine the two regressions that judge an edge. The default, mean, pools them; 'and' takes "
        "the weaker evidence, and 'or' the stronger.",
    )
    u: float | None = option(
        None,
        POSITIVE,
        "Fix the prior probability of an edge at p^-u, for p variables. By default it is learned.",
    )
    slab: float | None = option(
        None,
        click.FloatRange(1e-3, 1e3),
        "Fix the prior standard deviation of an effect. By default it is learned.",
    )
    trace: tuple[str, ...] = option(
        (), click.STRING, "Keep this variable's MCMC traces, to check convergence.", many=True
    )

    def __post_init__(self) -> None:
        stray = [flag(name) for name in specs(MoreauYosidaOptions) if getattr(self, name) is not None]
        if stray and self.sampler != "moreau-yosida":
            raise InputError(f"{', '.join(stray)} only applies with --sampler moreau-yosida.")
