"""The options of `quasi-bayes`."""

from dataclasses import dataclass

import click

from dgm.errors import InputError
from dgm.methods.nodewise.quasi_bayes.moreau_yosida.options import MoreauYosidaOptions
from dgm.options import COUNT, POSITIVE, choice, flag, option, specs


@dataclass(frozen=True)
class QuasiBayesOptions(MoreauYosidaOptions):
    sampler: str = option("collapsed", choice("collapsed", "moreau-yosida"), "The default is collapsed.")
    iterations: int | None = option(
        None, COUNT, "Steps per chain. By default, enough to settle.", extends=True
    )
    chains: int | None = option(None, COUNT, "Chains per node. The default is 2.", extends=True)
    rule: str = option(
        "mean", choice("mean", "and", "or"), "How an edge's two ends are combined. The default is mean."
    )
    u: float | None = option(
        None, POSITIVE, "Fix the prior probability of an edge at p^-u. By default it is learned."
    )
    slab: float | None = option(
        None,
        click.FloatRange(1e-3, 1e3),
        "Fix the prior standard deviation of an effect. By default it is learned.",
    )
    trace: tuple[str, ...] = option((), click.STRING, "Keep the chains' traces for this variable.", many=True)

    def __post_init__(self) -> None:
        stray = [flag(name) for name in specs(MoreauYosidaOptions) if getattr(self, name) is not None]
        if stray and self.sampler != "moreau-yosida":
            raise InputError(f"{', '.join(stray)} only applies with --sampler moreau-yosida.")
