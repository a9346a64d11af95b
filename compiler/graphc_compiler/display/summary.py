"""The facts that every view shows, as plain data. A size or total that waits for the data is None."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from graphc_compiler.definition import given_options
from graphc_compiler.display import costs
from graphc_compiler.objective import optimizer
from graphc_compiler.spec import Spec, train_with_defaults
from graphc_compiler.spec.schema.missing import Missing
from graphc_runtime.execution.program import Element

_SHOWN_ELSEWHERE = ("name", "shape", "share", "frozen", "activation")


def _total(numbers: Iterable[int | None]) -> int | None:
    known = list(numbers)
    return None if None in known else sum(filter(None, known))


def _count(shape: Sequence[int | None]) -> int | None:
    return None if None in shape else math.prod(filter(None, shape))


def summarize(spec: Spec, batch: int | None = None) -> dict[str, Any]:
    network = spec.network
    flops = costs.flops(network) if network.complete else None
    nodes: list[dict[str, Any]] = []
    trainable = []
    for name, node in network.nodes.items():
        inferred = network.types[name]
        shape = inferred.shape and inferred.shape[1:]
        own = {key: _count(sizes) for key, sizes in inferred.weights.items() if node.owner == name}
        parameters = _total(own.values()) if shape is not None else None
        trainable.append(_total(own[key] for key in own if key in inferred.trainable) if shape is not None else None)
        nodes.append(
            {
                "name": name,
                "op": node.kind,
                "inputs": list(node.inputs),
                "shape": shape,
                "dtype": inferred.dtype,
                "options": {
                    key: value for key, value in given_options(node.layer).items() if key not in _SHOWN_ELSEWHERE
                },
                "share": None if node.owner == name or not inferred.weights else node.owner,
                "frozen": node.frozen and bool(inferred.weights),
                "weights": inferred.weights,
                "parameters": parameters,
                "flops": None if flops is None else flops[name],
            }
        )
    train = train_with_defaults(spec.train)
    rows = batch or (train["batch_size"] if train["batch_size"] != "full" else None)
    method, parameters = spec.build(optimizer, train["optimizer"]), _total(node["parameters"] for node in nodes)
    is_known = network.complete and not isinstance(method, Missing)
    return {
        **({"members": train["members"]} if train.get("members", 1) > 1 else {}),
        "name": spec.name,
        "nodes": nodes,
        "outputs": network.outputs,
        "parameters": parameters,
        "trainable_parameters": _total(trainable),
        "parameter_bytes": parameters and parameters * Element.FLOAT32.size,
        "flops": None if flops is None else flops.total(),
        "batch_size": rows,
        "optimizer": method.kind,
        "training_bytes": costs.training_bytes(network, method, rows) if rows and is_known else None,
    }


def to_json(spec: Spec, batch: int | None = None) -> str:
    return json.dumps(summarize(spec, batch), indent=2)


def shape_text(shape: Sequence[int | None] | None, batch: int | None) -> str:
    """A shape that leaves out the batch axis, shown with it."""
    sizes = ["..."] if shape is None else [str(size or "?") for size in shape]
    return f"({', '.join([str(batch or 'batch'), *sizes])})"
