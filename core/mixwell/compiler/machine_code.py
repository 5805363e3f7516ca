"""LLVM IR text to machine code for this CPU."""

import weakref
from functools import cache

import llvmlite.binding as llvm


@cache
def _host() -> tuple[llvm.Target, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_triple(llvm.get_process_triple()), llvm.get_host_cpu_name(), features


def register_lanes() -> int:
    """How many doubles a vector register holds. Narrower ones are used in pairs."""
    return 8 if "+avx512f" in _host()[2] else 4


class MachineCode:
    """A compiled module. Its memory is freed with this object, so keep that while the code is in use."""

    def __init__(self, ir: str) -> None:
        target, cpu, features = _host()
        # A context of its own, since the global one never frees a type or a constant.
        module = llvm.parse_assembly(ir, llvm.create_context())
        module.verify()
        machine = target.create_target_machine(cpu=cpu, features=features, opt=2, jit=True)
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        # Held from outside any cycle, the engine is freed before its context, never after.
        weakref.finalize(self, self._engine.close)

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))
