"""The one place that sets Numba's options, and the cache of compiled code."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.dispatcher import Dispatcher
from numba.extending import register_jitable

from dgm.errors import log

F = TypeVar("F", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}

_sources: dict[str, bytes] = {}  # of each module that defines kernels, as it was imported


def _inputs(namespace: dict[str, Any], seen: set[str]) -> Iterator[str]:
    """All that a module's kernels may compile in: its source, its constants and the kernels it imports."""
    module = namespace["__name__"]
    if module in seen:
        return
    seen.add(module)
    yield f"{module} {_sources.get(module)!r}"
    for name, value in list(namespace.items()):
        function = value.py_func if isinstance(value, Dispatcher) else value
        if isinstance(function, FunctionType) and function.__module__ in _sources:
            yield from _inputs(function.__globals__, seen)
        elif isinstance(value, ModuleType) and value.__name__ in _sources:
            yield from _inputs(vars(value), seen)
        elif isinstance(value, int | float):
            yield f"{module}.{name} {value!r}"


def _digest(text: object) -> str:
    return hashlib.sha256(repr(text).encode()).hexdigest()[:16]


@cache
def _announce() -> None:
    log.warning("Compiling for this machine, which takes some seconds. Later runs reuse the result.")


class _Cache(FunctionCache):
    """Numba's cache, made safe to share and to upgrade.

    Numba keeps one unlocked index per function, so two processes that save different signatures or
    CPUs can leave an entry that points to the wrong code. It also misses a change to a callee in
    another file. Here every signature, CPU and state of the sources has files of its own.
    """

    def _select(self, signature: Any, codegen: Any) -> None:
        sources = sorted(_inputs(self._py_func.__globals__, set()))
        key = _digest((signature, codegen.magic_tuple(), numba.__version__, sources))
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}-{key}", key)

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._select(signature, context.codegen())
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # a cut file is compiled again
            if (compiled := super().load_overload(signature, context)) is not None:
                return compiled
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._select(signature, compiled.codegen)
        with suppress(OSError):  # a full disk costs the next run its compilation, and no more
            self.flush()  # the index may be the file that was cut
            super().save_overload(signature, compiled)


def _noted(function: F) -> F:
    if function.__module__ not in _sources:
        _sources[function.__module__] = hashlib.sha256(
            Path(function.__code__.co_filename).read_bytes()
        ).digest()
    return function


def _compile(function: F, **options: Any) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(_noted(function))
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile with IEEE arithmetic, cached on disk, releasing the GIL."""
    return _compile(function)


def fast_kernel(function: F) -> F:
    """Like `kernel`, but the compiler may reorder floating-point arithmetic."""
    return _compile(function, fastmath=_REORDER)


def inner(function: F) -> F:
    """A `fast_kernel` that only kernels call and that allocates nothing, so it counts no references."""
    return cast(F, register_jitable(error_model="numpy", fastmath=_REORDER, _nrt=False)(_noted(function)))
