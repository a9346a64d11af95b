"""Lets layers take their states from the training rows, as `numeric_embedding` takes its quantiles."""

from collections.abc import Sequence

import numpy as np

from graphc.programs import Programs
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.layers.base import Layer
from graphc_runtime.data import DataSplit
from graphc_runtime.execution.store import Store

_MOST_ROWS, _MOST_VALUES = 20_000, 2**23


def adapt_layers(programs: Programs, members: Sequence[Store], train: DataSplit) -> None:
    """Only where all of a layer's states are still zero, so that later fits keep the meaning of its weights."""
    network = programs.network
    nodes = programs.cached("adaptive nodes", lambda: [node for node in network.nodes.values() if _adapts(node.layer)])
    for node in nodes:
        assert node.layer
        states = [
            name
            for name, weight in network.shape_trace.weights.items()
            if weight.node == node.owner and not weight.trainable
        ]
        if any(members[0][name].any() for name in states):
            continue
        source, rows = programs.values()[node.inputs[0]], train.row_numbers()
        most = max(min(_MOST_ROWS, _MOST_VALUES // source.row_size), 100)
        sample = train.take(rows[:: -(-len(rows) // most)]).inputs
        values = interpret([source], {"data": sample, "weight": members[0]}, np.float32)[source]
        for name, state in node.layer.adapt(np.nan_to_num(values)).items():
            for weights in members if f"{node.owner}.{name}" in states else ():
                weights[f"{node.owner}.{name}"][...] = state


def _adapts(layer: Layer | None) -> bool:
    return layer is not None and type(layer).adapt is not Layer.adapt
