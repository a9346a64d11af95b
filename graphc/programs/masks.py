"""Finds which steps of a network's outputs are padding, so that preprocessing can ignore their targets."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from graphc_compiler.ir import Function
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.network import InputFacts, Network
from graphc_compiler.spec import Spec
from graphc_runtime.data import InputEncoding
from graphc_runtime.typing import Arrays

_VALUES_AT_ONCE = 2**20


def input_facts(encodings: Mapping[str, InputEncoding]) -> dict[str, InputFacts]:
    return {name: InputFacts(one.shape, one.dtype, one.index_count, one.padding) for name, one in encodings.items()}


def real_steps(network: Network, encodings: Mapping[str, InputEncoding], inputs: Arrays) -> Arrays:
    """By output, a flag for each step of each row. A mask that depends on weights is left out: training changes it."""
    masks = {name: mask for name, mask in network.output_masks.items() if not Function({name: mask}).inputs("weight")}
    rows = len(next(iter(inputs.values())))
    found = {name: np.empty((rows, mask.shape[1]), bool) for name, mask in masks.items()}
    needed = {name: (inputs[name], encodings[name].factor) for name in Function(masks).inputs("data")}
    size = max(1, _VALUES_AT_ONCE // max((mask.shape[1] for mask in masks.values()), default=1))
    for start in range(0, rows, size):
        part = slice(start, start + size)
        data = {name: x[part] if factor == 1 else x[part] * factor for name, (x, factor) in needed.items()}
        values = interpret(masks.values(), {"data": data}, np.float32)
        for name, mask in masks.items():
            found[name][part] = values[mask]
    return found


@dataclass(frozen=True)
class RealStepsOf:
    """`real_steps` for a spec whose shapes may not be known yet."""

    spec: Spec

    def __call__(self, encodings: Mapping[str, InputEncoding], inputs: Arrays) -> Arrays:
        spec = self.spec
        if not spec.network.complete:  # the targets are not known yet, and any width gives the same masks
            spec = spec.resolve(input_facts(encodings), dict.fromkeys(spec.network.outputs, 2))
        return real_steps(spec.network, encodings, inputs)

    def __repr__(self) -> str:
        """Equal only for equal networks, since a sweep caches prepared data by the repr of its signature."""
        return repr([(node.layer, node.inputs) for node in self.spec.network.nodes.values()])
