"""Subroutines that become machine code only as part of the kernels that call them.

By itself Numba optimises and assembles every function together with all that it calls, and again for every integer
type and constant that it is passed. For the tree grower, a hundred small functions seven deep, that takes minutes.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _UnassembledLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Holds a function's IR for its callers to link."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)  # it touches no Python object

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _SubroutineCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _UnassembledLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class Subroutine(CPUDispatcher):  # type: ignore[misc]
    """Takes all its integers as int64, so that it is compiled once. LLVM still folds constants when it inlines."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=_SubroutineCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        plain = [types.unliteral(kind) for kind in args]
        widened = [types.int64 if isinstance(kind, types.Integer) and kind != types.uint64 else kind for kind in plain]
        return super().get_call_template(widened, kws)
