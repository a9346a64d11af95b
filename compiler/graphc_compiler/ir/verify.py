"""Checks that a function is well formed, as it must be after every rewrite."""

from graphc_compiler.ir.function import Function
from graphc_compiler.ir.leaves import Placeholder
from graphc_compiler.ir.recurrence import loop_membership
from graphc_compiler.ir.tensor import ShapeError
from graphc_compiler.passes import VerificationError


def verify_function(function: Function) -> None:
    tensors = function.tensors()
    try:
        in_loops = loop_membership(tensors)
        for x in tensors:
            if x.op.infer(*x.inputs) != (x.shape, x.dtype):
                raise VerificationError(f"{x} is not the type that {x.op!r} gives")
    except ShapeError as error:
        raise VerificationError(str(error)) from error
    if not all(x.batched for x in function.outputs.values()) or any(x.batched for x in function.totals.values()):
        raise VerificationError("outputs must have the batch axis, and totals must not")
    if any(x in in_loops for x in (*function.outputs.values(), *function.totals.values(), *function.updates.values())):
        raise VerificationError("a result is inside a loop")
    for old, new in function.updates.items():
        if not isinstance(old.op, Placeholder) or (old.shape, old.dtype) != (new.shape, new.dtype):
            raise VerificationError(f"{old} cannot be updated with {new}")
