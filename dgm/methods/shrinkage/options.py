"""The options."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InverseOptions:
    pass


@dataclass(frozen=True)
class ShrinkageOptions:
    pass
