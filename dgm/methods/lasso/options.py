"""The options."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LassoOptions:
    pass


@dataclass(frozen=True)
class ScaledLassoOptions:
    pass
