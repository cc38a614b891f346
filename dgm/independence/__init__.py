"""Conditional-independence tests. The public names load on first use, so that `dgm --help` stays quick."""

from importlib import import_module
from typing import Any

_HOMES = {"ci_test": "choice", "Oracle": "functions", "Outcome": "tester"}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
