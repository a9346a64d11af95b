"""LLVM's side: optimising a module for a target, and making object code or assembly of it."""

from collections.abc import Container
from functools import cache

import llvmlite.binding as llvm

from graphc_compiler.target import Target
from graphc_runtime.program import C_SYMBOLS


def target_machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # The loader may put constants and other objects anywhere, so no address can be assumed near.
    options = {"reloc": "pic", "codemodel": "small" if target.is_x86 else "jitdefault", "jit": True}
    return llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, opt=2, **options)


_shared_machine = cache(target_machine)


def optimize(text: str, target: Target) -> llvm.ModuleRef:
    """Kernels arrive vectorised and unrolled as they should stay, so LLVM only tidies them."""
    module, machine = llvm.parse_assembly(text), _shared_machine(target)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def object_code(module: llvm.ModuleRef, target: Target, linked: Container[str] = ()) -> bytes:
    """`linked` names what other objects will define. The loader would leave any other symbol null."""
    for symbol in (*module.functions, *module.global_variables):
        known = symbol.name.startswith("llvm.") or symbol.name in linked or symbol.name in C_SYMBOLS
        assert known or not symbol.is_declaration, f"nothing defines {symbol.name}"
    return bytes(_shared_machine(target).emit_object(module))


def assembly(module: llvm.ModuleRef, target: Target) -> str:
    return str(_shared_machine(target).emit_assembly(module))


def without_unused(module: llvm.ModuleRef, target: Target) -> llvm.ModuleRef:
    """Drops Numba's paths for exceptions, which nothing raises, and the symbols that only they need."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(_shared_machine(target), llvm.create_pipeline_tuning_options()))
    return module
