"""The options of the graphical lasso."""

from dataclasses import dataclass
from typing import Any

import click

from dgm.errors import InputError
from dgm.methods.penalised.options import PenaltyOptions
from dgm.options import COUNT, FILE, FRACTION, option


@dataclass(frozen=True)
class GlassoOptions(PenaltyOptions):
    l1_ratio: float = option(
        1.0, click.FloatRange(0, 1), "The elastic net's mix: 1 is the lasso, 0 the ridge."
    )
    penalize_diagonal: bool = option(False, click.BOOL, "Penalise the diagonal too.")
    penalty_factors: Any = option(
        None, FILE, "A table of source, target and factor, which multiplies that edge's penalty."
    )
    tolerance: float = option(1e-8, FRACTION, "Stop when the optimality conditions hold to within this.")
    iterations: int = option(2000, COUNT, "The most passes over the variables.", extends=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.l1_ratio == 0 and self.penalty is None:
            raise InputError(
                "--l1-ratio 0 keeps every edge, so there is no graph to choose by. Give --penalty."
            )
