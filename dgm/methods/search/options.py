"""The options."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchOptions:
    pass
