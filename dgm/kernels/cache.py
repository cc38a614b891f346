"""The cache of compiled code. It builds on private parts of Numba, and `jit` does without it if they move."""

import hashlib
import json
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

from dgm.errors import say_once
from dgm.kernels.provenance import inputs

_CHANGED = (AttributeError, TypeError)  # what a change inside Numba's classes would raise


def _digest(text: object) -> str:
    return hashlib.sha256(repr(text).encode()).hexdigest()[:16]


class Cache(FunctionCache):
    """Numba's cache, made safe to share and to upgrade.

    Numba keeps one unlocked index per function, so two processes that save different signatures or
    CPUs can leave an entry that points to the wrong code. It also misses a change to a callee in
    another file. Here every signature, CPU and state of the sources has files of its own.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        checked = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        self._options = json.dumps([options, checked], sort_keys=True, default=sorted)

    def _select(self, signature: Any, codegen: Any) -> None:
        sources = sorted(inputs(self._py_func.__module__, set()))
        key = _digest((signature, codegen.magic_tuple(), numba.__version__, self._options, sources))
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}-{key}", key)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError, *_CHANGED):  # a cut file is compiled again
            self._select(signature, context.codegen())
            if (compiled := super().load_overload(signature, context)) is not None:
                return compiled
        say_once("Compiling for this machine, which takes some seconds. Later runs reuse the result.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, *_CHANGED):  # a full disk costs the next run its compilation, and no more
            self._select(signature, compiled.codegen)
            self.flush()  # the index may be the file that was cut
            super().save_overload(signature, compiled)
            self._prune()

    def _prune(self) -> None:
        """Delete this module's compiled code from before its sources or Numba were last changed."""
        modules = {"numba"}
        list(inputs(self._py_func.__module__, modules))  # which adds every module that it visits
        changed = max(Path(str(sys.modules[name].__file__)).stat().st_mtime for name in modules)
        stem = self._impl.filename_base.partition(".")[0]
        for path in Path(self.cache_path).glob(f"{stem}.*.nb[ic]"):
            if path.stat().st_mtime < changed <= time.time():  # a source dated in the future tells nothing
                path.unlink()
