"""The one place that sets Numba's options."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from dgm.errors import say_once
from dgm.kernels.compilers import InnerCompiler, KernelCompiler, SubroutineCompiler, share_last_overload
from dgm.kernels.provenance import noted

F = TypeVar("F", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}
# No function is called through a C pointer, and a wrapper for that would be compiled as a second copy.
_ALWAYS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = _ALWAYS | {"pipeline_class": InnerCompiler}


def _cached(compiled: Any, function: Callable[..., Any], options: dict[str, Any]) -> Any:
    try:
        from dgm.kernels.cache import Cache

        compiled._cache = Cache(noted(function), options)
    except RuntimeError:
        say_once("Compiling afresh in every run. Set NUMBA_CACHE_DIR to a writable folder to avoid that.")
    except (ImportError, AttributeError, TypeError):
        say_once(f"Compiling afresh in every run, as dgm cannot cache with Numba {numba.__version__}.")
    return compiled


def _compile(function: F, **options: Any) -> F:
    compiled = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_ALWAYS, **options)(function)
    return cast(F, _cached(compiled, function, options))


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
    return lambda function: register_jitable(**_INNER | options)(noted(function))


def inner(function: F) -> F:
    """A `fast_kernel` that only kernels call and that allocates nothing, so it counts no references."""
    return jitable(fastmath=_REORDER, _nrt=False)(function)


def _shared(function: F, **options: Any) -> F:
    jitable(fastmath=_REORDER, _nrt=False, **options)(function)
    share_last_overload()
    return function


def inlined(function: F) -> F:
    """An `inner` function that is copied into its callers, which spares passing its arguments."""
    return _shared(function, forceinline=True)


def subroutine(function: F) -> F:
    """An `inner` function that is never copied. LLVM would, and then optimise each copy of its loops."""
    return _shared(function, forceinline=False, pipeline_class=SubroutineCompiler)


def by_first_type(functions: dict[type, Callable[..., Any]]) -> Any:
    """One name for several `inner` functions. The class of the first argument, a struct, picks one."""

    def function(first: Any, *rest: Any) -> Any:
        return functions[type(first)](first, *rest)

    def choose(first: Any, *rest: Any) -> Any:
        chosen = functions[first.instance_class]
        return lambda first, *rest: chosen(first, *rest)

    options: Any = _INNER | {"forceinline": True, "_nrt": False, "fastmath": _REORDER}
    overload(function, jit_options=options, strict=False)(choose)
    share_last_overload()
    return function


def callback(kernel: Any, signature: Any) -> Any:
    """A kernel as an argument for others. Its type is its signature, so they stay cached."""
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    try:
        from numba.core.ccallback import CFunc  # unlike `cfunc`, it waits for a cache before compiling
    except ImportError:
        return numba.cfunc(signature, **options)(kernel.py_func)
    compiled = CFunc(kernel.py_func, (signature.args, signature.return_type), locals={}, options=options)
    _cached(compiled, kernel.py_func, options).compile()
    return compiled
