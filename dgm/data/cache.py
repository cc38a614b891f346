"""Statistics that are computed once per process, and shared by its threads."""

from collections.abc import Callable, Hashable
from threading import RLock
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Cached:
    """A base for dataclasses. A copy made by `dataclasses.replace` starts afresh."""

    _cache: dict[Hashable, Any]
    _lock: RLock

    def __post_init__(self) -> None:
        vars(self).update(_cache={}, _lock=RLock())

    def cached(self, build: Callable[[Self], T]) -> T:
        """`build(self)`."""
        with self._lock:
            if build not in self._cache:
                self._cache[build] = build(self)
            return self._cache[build]

    def inherit(self, same: "Cached", *builds: Hashable) -> None:
        """Take those of these statistics that an object with the same contents has."""
        self._cache |= {build: same._cache[build] for build in builds if build in same._cache}
