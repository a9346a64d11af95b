"""Matches a network to its data. The network's signature guides the encoding, which then fills in its open shapes."""

from graphc.config import TrainConfig
from graphc.programs.estimates import ends_in_activation
from graphc.programs.masks import RealStepsOf, input_facts
from graphc_compiler.network import Network
from graphc_compiler.spec import Spec
from graphc_runtime.data import Dataset, DataSplit, InputSignature, OutputSignature, Preprocessing, Signature
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import listed


def signature_of(spec: Spec, config: TrainConfig) -> Signature:
    network, limits = spec.network, spec.network.index_limits
    inputs = tuple(
        InputSignature(
            name,
            _known(network.shapes[name]),
            "int32" if name in limits else node.dtype,
            tuple(node.columns) if node.columns else None,
            limits.get(name),
        )
        for name, node in network.inputs.items()
    )
    outputs = []
    for name, node in network.outputs.items():
        loss, shape = config.outputs[name].loss, network.shapes.get(node)
        task = (loss.task if loss else None) or ("classification" if network.final_activations[name] else None)
        # A standardized target would be out of reach of an output that ends in relu or sigmoid.
        keeps_units = bool(loss and loss.keeps_units) or ends_in_activation(network, name)
        is_exclusive = loss is None and network.final_activations[name] in ("softmax", "log_softmax")
        estimates = loss.estimates if loss else ()
        each = _of_one_estimate(name, _known(shape), len(estimates))
        outputs.append(OutputSignature(name, each, task, keeps_units, is_exclusive, estimates=estimates))
    return Signature(inputs, tuple(outputs), RealStepsOf(spec) if network.has_padded_output else None)


def _known(shape: tuple[int | None, ...] | None) -> tuple[int, ...] | None:
    """The shape without its batch axis, or None if the data has yet to decide any size."""
    return None if shape is None or None in shape else tuple(size or 0 for size in shape[1:])


def _of_one_estimate(output: str, shape: tuple[int, ...] | None, count: int) -> tuple[int, ...] | None:
    if shape is None or count < 2:
        return shape
    if not shape or shape[-1] % count:
        raise GraphcError(
            f"the loss of `{output}` needs {count} units for each value of the target, "
            f"but it has {shape[-1] if shape else 1}\nhelp: use `units: auto`"
        )
    return (*shape[:-1], shape[-1] // count)


def size_network(spec: Spec, config: TrainConfig, preprocessing: Preprocessing) -> Spec:
    """The spec, with the input shapes, vocabulary sizes and `units: auto` that the encoded data decides."""
    widths = {}
    for name, target in preprocessing.targets.items():
        binary = "sigmoid" in (
            spec.network.final_activations[name],
            getattr(config.outputs[name].loss, "expects", None),
        )
        widths[name] = 1 if binary and target.dtype == "int32" and target.width == 2 else target.of_output.width
    resolved = spec.resolve(input_facts(preprocessing.inputs), widths)
    require_agreement(resolved.network, preprocessing)
    return resolved


def require_agreement(network: Network, preprocessing: Preprocessing) -> None:
    """Fails unless the encodings fit the network. Kernels trust them, and they may come from an edited file."""
    inputs, targets = preprocessing.inputs, preprocessing.targets
    if set(inputs) != set(network.inputs) or set(targets) != set(network.outputs):
        raise GraphcError(
            f"the data is encoded for {listed([*inputs, *targets])}, "
            f"but the inputs and outputs are {listed([*network.inputs, *network.outputs])}"
        )
    for name, x in network.placeholders().items():
        encoding, limit = inputs[name], network.index_limits.get(name)
        in_range = limit is None or 0 < (encoding.index_count or 0) <= limit
        if (encoding.shape, encoding.dtype) != (x.shape[1:], x.dtype) or not in_range:
            raise GraphcError(f"the data is encoded in a way that does not fit input `{name}`")
    for name, node in network.outputs.items():
        target, units = targets[name], abs(network.shape_trace.values[node].shape[-1])
        if target.dtype == "int32" and target.width != max(units, 2):
            raise GraphcError(f"the target has {target.width:,} classes, but output `{name}` has {units:,} units")


def parts_of(dataset: Dataset) -> dict[str, DataSplit]:
    parts = {"train": dataset.train, "validation": dataset.validation, "test": dataset.test}
    return {name: split for name, split in parts.items() if split is not None}
