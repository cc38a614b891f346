"""Options that every method takes."""

from dataclasses import dataclass
from typing import Any

from dgm.options import FILE, choice, option


@dataclass(frozen=True)
class PrepareOptions:
    transform: str = option(
        "auto", choice("auto", "rank", "none"), "Map continuous columns to normal scores."
    )
    knowledge: Any = option(None, FILE, "A file of required edges, forbidden edges and tiers.")
