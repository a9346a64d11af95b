"""LLVM's side: optimising a module for a target, and making object code or assembly of it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm

from graphc_compiler.cpu.target import Target
from graphc_runtime.execution.program import C_SYMBOLS


@cache
def _machine(triple: str, cpu: str, features: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # The loader may put code and its constants gigabytes apart, so no address can be assumed near.
    options = {"reloc": "static" if triple.startswith("x86_64") else "pic", "codemodel": "jitdefault", "jit": True}
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, **options)


@contextmanager
def _optimized(texts: Sequence[str], target: Target) -> Iterator[tuple[llvm.ModuleRef, llvm.TargetMachine]]:
    """The texts as one module. A context never frees its types and constants, so each module has its own."""
    machine = _machine(target.triple, target.cpu, target.features)
    with llvm.create_context() as context, llvm.parse_assembly(texts[0], context) as module:
        for text in texts[1:]:
            module.link_in(llvm.parse_assembly(text, context))
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_unrolling = False
        with llvm.create_pass_builder(machine, options) as builder:
            _tidy(module, builder)
        yield module, machine


def _tidy(module: llvm.ModuleRef, builder: llvm.PassBuilder) -> None:
    """Kernels arrive vectorised and unrolled as they should stay, so they need little of LLVM's pipeline.

    The rest only takes time, and in LLVM 22 its VectorCombine aborts on a select that has a scalar condition.
    """
    inlining, simplifying = llvm.create_new_module_pass_manager(), builder.getFunctionPassManager()
    inlining.add_always_inliner_pass()
    inlining.add_global_opt_pass()
    inlining.run(module, builder)
    for function in module.functions:
        if not function.is_declaration:
            simplifying.run(function, builder)
    for passes in (inlining, simplifying):
        # As of llvmlite 0.50, closing a pass manager calls the wrong base class, and frees nothing.
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()


def object_code(texts: Sequence[str], target: Target, linked: Collection[str] = ()) -> bytes:
    """`linked` names what other objects will define. The loader would leave any other symbol null."""
    with _optimized(texts, target) as (module, machine):
        for symbol in (*module.functions, *module.global_variables):
            known = symbol.name.startswith("llvm.") or symbol.name in linked or symbol.name in C_SYMBOLS
            assert known or not symbol.is_declaration, f"nothing defines {symbol.name}"
        return bytes(machine.emit_object(module))


def listing(text: str, target: Target, *, assembly: bool) -> str:
    """The optimised IR, or its assembly."""
    with _optimized([text], target) as (module, machine):
        return str(machine.emit_assembly(module) if assembly else module)
