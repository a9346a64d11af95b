"""What the back end compiles: everything that one batch computes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from graphc_compiler.ir.indexed import ScatterAdd
from graphc_compiler.ir.leaves import Placeholder, Role
from graphc_compiler.ir.tensor import Tensor, format_shape, topological_order


@dataclass(frozen=True)
class Function:
    outputs: Mapping[str, Tensor] = field(default_factory=dict)
    """Batched tensors, kept for every row."""
    totals: Mapping[str, Tensor] = field(default_factory=dict)
    """Tensors with no batch axis, added up over batches in float64. A run stops at the first that is not finite."""
    updates: Mapping[Tensor, Tensor] = field(default_factory=dict)
    """The value that a weight or moment takes after the batch. Everything in the batch sees the old one."""

    def tensors(self) -> list[Tensor]:
        return topological_order([*self.outputs.values(), *self.totals.values(), *self.updates.values(), *self.updates])

    def inputs(self, role: Role) -> dict[str, Placeholder]:
        return {x.op.name: x.op for x in self.tensors() if isinstance(x.op, Placeholder) and x.op.role == role}

    def mixes_rows(self) -> bool:
        """Whether a step needs all of its rows in memory at once, so that their number must have a limit."""
        from_rows: set[Tensor] = set()
        for x in self.tensors():
            gathered = any(source in from_rows and not source.batched for source in x.inputs)
            if isinstance(x.op, ScatterAdd) or (x.batched and gathered):
                return True
            if x.batched or not from_rows.isdisjoint(x.inputs):
                from_rows.add(x)
        return False

    def __str__(self) -> str:
        names = {tensor: f"%{number}" for number, tensor in enumerate(self.tensors())}
        lines = [
            f"{name}: {x.dtype}{format_shape(x.shape)} = {x.op!r}({', '.join(names[source] for source in x.inputs)})"
            f"  # {x.origin.phase} {x.origin.node!a}"
            for x, name in names.items()
        ]
        lines += [f"output {name!a} = {names[value]}" for name, value in self.outputs.items()]
        lines += [f"total {name!a} += {names[value]}" for name, value in self.totals.items()]
        lines += [f"update {names[old]} = {names[new]}" for old, new in self.updates.items()]
        return "\n".join(lines)
