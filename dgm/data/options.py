"""Options that say how to read the input. `dgm import` and `dgm fit` both take them."""

from dataclasses import dataclass

from dgm.options import COUNT, option


@dataclass(frozen=True)
class ReadOptions:
    covariance: int | None = option(
        None, COUNT, "DATA is a covariance or correlation matrix, computed from this many observations."
    )
