"""The one place that sets Numba's options, and the cache of compiled code."""

import hashlib
import json
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.ccallback import CFunc
from numba.extending import register_jitable

from dgm.errors import log

F = TypeVar("F", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}

_sources: dict[str, bytes] = {}  # of each module that defines kernels, as it was imported


def _inputs(module: str, seen: set[str]) -> Iterator[str]:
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
            yield from _inputs(home, seen)


def _digest(text: object) -> str:
    return hashlib.sha256(repr(text).encode()).hexdigest()[:16]


@cache
def _say_once(message: str) -> None:
    log.warning(message)


class _Cache(FunctionCache):
    """Numba's cache, made safe to share and to upgrade.

    Numba keeps one unlocked index per function, so two processes that save different signatures or
    CPUs can leave an entry that points to the wrong code. It also misses a change to a callee in
    another file. Here every signature, CPU and state of the sources has files of its own.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        self._options = json.dumps(options, sort_keys=True, default=sorted)

    def _select(self, signature: Any, codegen: Any) -> None:
        sources = sorted(_inputs(self._py_func.__module__, set()))
        key = _digest((signature, codegen.magic_tuple(), numba.__version__, self._options, sources))
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}-{key}", key)

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._select(signature, context.codegen())
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # a cut file is compiled again
            if (compiled := super().load_overload(signature, context)) is not None:
                return compiled
        _say_once("Compiling for this machine, which takes some seconds. Later runs reuse the result.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._select(signature, compiled.codegen)
        with suppress(OSError):  # a full disk costs the next run its compilation, and no more
            self.flush()  # the index may be the file that was cut
            super().save_overload(signature, compiled)
            self._prune()

    def _prune(self) -> None:
        """Delete this module's compiled code from before its sources or Numba were last changed."""
        modules = {"numba"}
        list(_inputs(self._py_func.__module__, modules))  # which adds every module that it visits
        changed = max(Path(str(sys.modules[name].__file__)).stat().st_mtime for name in modules)
        stem = self._impl.filename_base.partition(".")[0]
        for path in Path(self.cache_path).glob(f"{stem}.*.nb[ic]"):
            if path.stat().st_mtime < changed <= time.time():  # a source dated in the future tells nothing
                path.unlink()


def _noted(function: F) -> F:
    if function.__module__ not in _sources:
        source = Path(function.__code__.co_filename).read_bytes()
        _sources[function.__module__] = hashlib.sha256(source).digest()
    return function


def _cached(compiled: Any, function: Callable[..., Any], options: dict[str, Any]) -> Any:
    try:
        compiled._cache = _Cache(_noted(function), options)
    except RuntimeError:
        _say_once("Compiling afresh in every run. Set NUMBA_CACHE_DIR to a writable folder to avoid that.")
    return compiled


def _compile(function: F, **options: Any) -> F:
    return cast(
        F, _cached(numba.njit(nogil=True, error_model="numpy", **options)(function), function, options)
    )


def kernel(function: F) -> F:
    """Compile with IEEE arithmetic, cached on disk, releasing the GIL."""
    return _compile(function)


def fast_kernel(function: F) -> F:
    """Like `kernel`, but the compiler may reorder floating-point arithmetic."""
    return _compile(function, fastmath=_REORDER)


def lean_kernel(function: F) -> F:
    """A `kernel` that allocates nothing, so it counts no references."""
    return _compile(function, _nrt=False)


def jitable(**options: Any) -> Callable[[F], F]:
    """For a function that only kernels call. It is compiled into them with Numba's `options`."""
    return lambda function: register_jitable(error_model="numpy", **options)(_noted(function))


def inner(function: F) -> F:
    """A `fast_kernel` that only kernels call and that allocates nothing, so it counts no references."""
    return jitable(fastmath=_REORDER, _nrt=False)(function)


def inlined(function: F) -> F:
    """An `inner` function that is copied into its callers, which spares passing its arguments."""
    return jitable(fastmath=_REORDER, _nrt=False, forceinline=True)(function)


def callback(kernel: Any, signature: Any) -> Any:
    """A kernel as an argument for others. Its type is its signature, so they stay cached."""
    options = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    compiled = CFunc(kernel.py_func, (signature.args, signature.return_type), locals={}, options=options)
    _cached(compiled, kernel.py_func, options).compile()
    return compiled
