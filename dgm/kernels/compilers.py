"""Numba's compiler, less the work that a first run need not wait for.

These override private methods of Numba. If those move, the overrides are idle and compiling is only slower.
"""

import gc
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import builtin_registry


class KernelCompiler(Compiler):
    """Pauses the garbage collector, which would spend a sixth of the time walking Numba's own objects."""

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _Unoptimised(JITCodeLibrary):
    """Code that is only linked into others."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Callers link to the code as it is. Only its variables, which Numba fills in, are assembled.
        self._finalized = True
        self._get_module_for_linking()
        variables = [str(v) for v in self._final_module.global_variables if v.linkage.name == "common"]
        self._final_module = binding.parse_assembly("\n".join(variables))
        super()._finalize_final_module()


class InnerCompiler(Compiler):
    """For a function that only kernels call, which is optimised as a part of them and not by itself too."""

    library_class: Any = _Unoptimised

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _NeverInlined(_Unoptimised):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration and not function.linkage:
                function.attributes.add("noinline")
        super().add_ir_module(module)


class SubroutineCompiler(InnerCompiler):
    library_class = _NeverInlined


class _ForAnyCaller(dict[Any, Any]):
    """Its keys lose their last part, which is the caller's options."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key[:3])

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key[:3], value)


def share_last_overload() -> None:
    """Numba compiles a function anew for each kind of caller. One that inherits no option can be shared."""
    builtin_registry.functions[-1]._impl_cache = _ForAnyCaller()
