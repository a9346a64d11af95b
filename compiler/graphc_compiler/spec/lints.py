"""Finds what is unlikely to be meant in a valid spec, or cannot be trained. `graphc check` and `fit` report it."""

import operator
from collections.abc import Iterator
from functools import reduce

from graphc_compiler.diagnostics import Diagnostic, SpanLabel, error, in_order, warning
from graphc_compiler.hints import name_hint
from graphc_compiler.ir import gradients
from graphc_compiler.layers.activations import ReLU, Sigmoid, Softmax
from graphc_compiler.layers.dense import Dense
from graphc_compiler.layers.normalization import BatchNorm
from graphc_compiler.layers.scope import layer
from graphc_compiler.network import Node
from graphc_compiler.network.network import PASS_THROUGH_LAYERS, PROBABILITY_LAYERS, Network
from graphc_compiler.network.shapes import guessed_trace
from graphc_compiler.objective import default_metrics, loss, metric
from graphc_compiler.objective.schedules import Decay, schedule
from graphc_compiler.spec.schema.sections import train_with_defaults
from graphc_compiler.spec.spec import Spec
from graphc_runtime.wording import joined, quoted


def lint(spec: Spec) -> list[Diagnostic]:
    checks = (_unused_nodes, _needless_layers, _cancelled_biases, _unreached_parameters, _foreign_habits)
    found = [each for check in checks for each in check(spec.network)]
    found += [each for check in (_idle_freezing, _unfit_logits, _unknown_scores, _early_decay) for each in check(spec)]
    return in_order([*spec.reading.unused, *found])


def _local(node: Node) -> str:
    """The node's name within its block, so that every copy of the block gives the same warning."""
    return quoted(node.name.rpartition("/")[2])


def _needed(network: Network) -> set[str]:
    needed = set(network.outputs.values())
    for name in reversed(network.nodes):
        if name in needed:
            needed.update(network.nodes[name].inputs)
    return needed


def _only_reader(network: Network, name: str) -> Node | None:
    """The one node that uses `name`'s values, passing over any that only move or drop them."""
    while len(network.readers[name]) == 1 and name not in network.outputs.values():
        (reader,) = network.readers[name]
        if not isinstance(reader.layer, PASS_THROUGH_LAYERS):
            return reader
        name = reader.name
    return None


def _unused_nodes(network: Network) -> Iterator[Diagnostic]:
    needed = _needed(network)
    for name, node in network.nodes.items():
        if name not in needed and not network.readers[name]:
            help = "read it with `from:`, list it under `outputs:`, or remove it"
            yield warning("unused", f"no output depends on {_local(node)}", node.span, help=help)


def _needless_layers(network: Network) -> Iterator[Diagnostic]:
    for name, node in network.nodes.items():
        if not node.layer or not (node.layer.linear or isinstance(node.layer, Softmax | Sigmoid)):
            continue
        if not ((reader := _only_reader(network, name)) and reader.layer):
            continue
        first, second = node.layer, reader.layer
        places = SpanLabel(reader.span), SpanLabel(node.span, "follows this")
        # Layers of different kinds, or with groups, are a known way to factor one large map into small ones.
        is_grouped = any(getattr(one, "groups", 1) != 1 for one in (first, second))
        is_alike = type(first) is type(second) or isinstance(second, Dense)
        if first.linear and second.linear and is_alike and not is_grouped:
            message = f"{_local(node)} and {_local(reader)} are linear with nothing between, so they act as one layer"
            yield warning("linear-pair", message, *places, help=f"give {_local(node)} an `activation`, such as `relu`")
        if isinstance(first, Softmax | Sigmoid) and isinstance(second, PROBABILITY_LAYERS):
            message = f"`{second.kind}` is applied to values that `{first.kind}` has made probabilities already"
            yield warning("squashed-twice", message, *places, help="keep one of the two")


def _cancelled_biases(network: Network) -> Iterator[Diagnostic]:
    for name, node in network.nodes.items():
        if not (node.layer and node.layer.linear and getattr(node.layer, "use_bias", False)):
            continue
        readers = [] if name in network.outputs.values() else network.readers[name]
        if readers and all(reader.layer and reader.layer.subtracts_mean for reader in readers):
            message = f"the bias of {_local(node)} has no effect, since `{readers[0].kind}` subtracts the mean"
            yield warning("useless-bias", message, node.span, readers[0].span, help="set `use_bias: false`")


def _unreached_parameters(network: Network) -> Iterator[Diagnostic]:
    built_in = set(layer.built_in.values())  # each of these passes gradients on, so there is no need to trace them
    if all(type(node.layer) in built_in for node in network.nodes.values()):
        return
    if not (trace := guessed_trace(network.nodes, network.embeddings)):
        return
    needed = _needed(network)
    weights = [weight for weight in trace.weights.values() if weight.trainable and weight.node in needed]
    totals = [value.sum() for name in network.outputs.values() if (value := trace.values[name]).dtype == "float32"]
    if not totals:
        return
    unreached: dict[str, list[str]] = {}
    found = gradients(reduce(operator.add, totals), [weight.tensor for weight in weights])
    for weight, gradient in zip(weights, found, strict=True):
        if gradient is None:
            unreached.setdefault(weight.node, []).append(quoted(weight.name))
    for name, names in unreached.items():
        message = f"no gradient reaches {joined(names)} of {_local(network.nodes[name])}"
        yield warning("no-gradient", message, network.nodes[name].span, help="set `frozen: true` if that is meant")


def _idle_freezing(spec: Spec) -> Iterator[Diagnostic]:
    for name, entry in spec.reading.entries.items():
        if entry.frozen and spec.network.shapes[name] and not spec.network.types[name].weights:
            message, span = f"{quoted(entry.name)} has no weights to freeze", entry.config.options.key_span("frozen")
            yield warning("unused", message, span, help="freeze the layers that have")


def _foreign_habits(network: Network) -> Iterator[Diagnostic]:
    """Finds what would be right in Keras or PyTorch, but means something else here."""
    for name, node in network.nodes.items():
        if isinstance(node.layer, BatchNorm) and 0.5 < node.layer.momentum < 1:
            message = f"the running statistics of {_local(node)} will follow little but the last batch"
            ours = 1 - node.layer.momentum
            help = f"it is the weight of each new batch, as in PyTorch; for Keras's, write {ours:.3g}"
            yield warning("momentum", message, node.span_of("momentum"), help=help)
        if name in network.inputs and name.isdigit() and network.inputs[name].shape is None:
            message = f"{quoted(name)} is the name of this input"
            help = f"for a shape, write `input: {{shape: [{name}]}}`"
            yield warning("numeric-name", message, node.span_of("name"), help=help)
        reader = _only_reader(network, name) if isinstance(node.layer, ReLU) else None
        if reader and isinstance(reader.layer, PROBABILITY_LAYERS):
            yield _clipped_logits(node, f"`{reader.kind}`")


def _clipped_logits(relu: Node, reader: str) -> Diagnostic:
    message = f"`relu` before {reader} cuts off every negative score, and its gradient"
    return warning("clipped-logits", message, relu.span, help="give the last layer no `relu`")


def _unfit_logits(spec: Spec) -> Iterator[Diagnostic]:
    network = spec.network
    for output, name in network.outputs.items():
        config = spec.train.get("losses", {}).get(output, {}).get("loss") or spec.train.get("loss")
        if not config or (chosen := spec.build(loss, config)).expects not in ("softmax", "sigmoid"):
            continue
        if earlier := network.earlier_activations.get(output):
            yield error("misfit", str(chosen.mismatch(output, None, None, earlier)), network.nodes[earlier].span)
        if isinstance(network.nodes[name].layer, ReLU):
            yield _clipped_logits(network.nodes[name], f"`{chosen.kind}`")


def _unknown_scores(spec: Spec) -> Iterator[Diagnostic]:
    """A `monitor` that names no score, whatever the task turns out to be."""
    train, outputs, scores = spec.train, spec.network.outputs, ["loss"]
    for output in outputs:
        stated = train.get("losses", {}).get(output, {}).get("metrics", train.get("metrics"))
        defaults = default_metrics("classification") + default_metrics("regression")
        defaults += default_metrics("regression", loss.build("quantile"))
        metrics = defaults if stated is None else [spec.build(metric, each) for each in stated]
        labels = ["loss", *(each.label for each in metrics)]
        scores += [f"{output}_{label}" if len(outputs) > 1 else label for label in labels]
    known = list(dict.fromkeys([*(f"val_{score}" for score in scores), *scores]))
    plateau = train["schedule"].get("reduce_on_plateau") if isinstance(train.get("schedule"), dict) else None
    watchers = {("early_stopping",): train.get("early_stopping"), ("schedule", "reduce_on_plateau"): plateau}
    for path, options in watchers.items():
        if isinstance(options, dict) and (monitor := options.get("monitor", "loss")) not in known:
            is_metric = monitor.removeprefix("val_") in metric.kinds and len(outputs) == 1
            help = "list it under `metrics`" if is_metric else name_hint(monitor, known, "scores")
            span = spec.span("train", *path, "monitor")
            yield error("unknown-score", f"there is no score {quoted(monitor)}", span, help=help)


def _early_decay(spec: Spec) -> Iterator[Diagnostic]:
    train = train_with_defaults(spec.train)
    decay = spec.build(schedule, train.get("schedule", "constant"))
    if isinstance(decay, Decay) and decay.steps and decay.steps <= train["epochs"] and train["batch_size"] != "full":
        message = f"`steps` counts batches and not epochs, so the decay is over at batch {decay.steps:,}"
        span = spec.span("train", "schedule", decay.kind, "steps")
        yield warning("early-decay", message, span, help="leave it out, and the decay lasts the whole run")
