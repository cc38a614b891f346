"""The options of the methods that invert a matrix."""

from dataclasses import dataclass

from dgm.options import FRACTION, option


@dataclass(frozen=True)
class InverseOptions:
    fdr: float = option(0.05, FRACTION, "The false discovery rate of the selected edges.")


@dataclass(frozen=True)
class ShrinkageOptions:
    local_fdr: float = option(
        0.2, FRACTION, "Select the edges whose local false discovery rate is below this."
    )
