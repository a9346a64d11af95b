"""Puts other tensors in the place of placeholders."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from graphc_compiler.ir.leaves import Placeholder
from graphc_compiler.ir.tensor import Tensor, topological_order


def substitute(results: Iterable[Tensor], stand_in: Callable[[Placeholder], Tensor | None]) -> dict[Tensor, Tensor]:
    """What each tensor behind `results` becomes. A placeholder for which `stand_in` gives None stays."""
    new: dict[Tensor, Tensor] = {}
    for x in topological_order(results):
        if isinstance(x.op, Placeholder):
            new[x] = x if (other := stand_in(x.op)) is None else other
        else:
            inputs = tuple(map(new.__getitem__, x.inputs))
            new[x] = x if inputs == x.inputs else replace(x, inputs=inputs)
    return new
