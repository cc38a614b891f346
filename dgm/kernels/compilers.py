"""Numba's compiler, less the work that a first run need not wait for.

These override private methods of Numba. If those move, the overrides are idle and compiling is only slower.
"""

import gc
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
