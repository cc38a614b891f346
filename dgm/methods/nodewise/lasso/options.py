"""The options of `lasso` and `scaled-lasso`."""

from dataclasses import dataclass

from dgm.methods.penalised.options import PenaltyOptions
from dgm.options import choice, option


@dataclass(frozen=True)
class LassoOptions(PenaltyOptions):
    rule: str = option("and", choice("and", "or"), "Whether both nodes must choose an edge, or either.")
