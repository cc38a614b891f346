"""What a kernel is compiled from, so that the cache can tell when its code is stale."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_sources: dict[str, bytes] = {}  # of each module that defines kernels, as it was imported


def inputs(module: str, seen: set[str]) -> Iterator[str]:
    """All that a module's kernels may compile in: its source, its constants and the kernels it imports."""
    if module in seen or module not in _sources:
        return
    seen.add(module)
    yield f"{module} {_sources[module]!r}"
    for name, value in list(vars(sys.modules[module]).items()):
        if isinstance(value, int | float):
            yield f"{module}.{name} {value!r}"
        else:
            home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
            if isinstance(value, type) and issubclass(value, tuple) and home not in _sources:
                yield f"{module}.{name} {getattr(value, '_fields', ())}"  # a signature names no fields
            yield from inputs(home, seen)


def noted(function: F) -> F:
    if function.__module__ not in _sources:
        source = Path(function.__code__.co_filename).read_bytes()
        _sources[function.__module__] = hashlib.sha256(source).digest()
    return function
