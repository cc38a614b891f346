"""The options of `lasso` and `scaled-lasso`."""

from dataclasses import dataclass

from dgm.methods.penalised.options import PenaltyOptions
from dgm.options import choice, option


@dataclass(frozen=True)
class LassoOptions(PenaltyOptions):
    rule: str = option(
        "and",
        choice("and", "or"),
        "Keep an edge if the regressions of both its variables select it, or if either does.",
    )
