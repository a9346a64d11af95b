"""Finds losses and metrics that do not suit their output, as far as that can be known without data."""

from collections.abc import Iterator

from graphc.config import OutputConfig, TrainConfig
from graphc_compiler.diagnostics import Diagnostic, Span, SpanLabel, error
from graphc_compiler.spec import Spec


def check_losses_and_metrics(spec: Spec) -> list[Diagnostic]:
    outputs = TrainConfig.of(spec, spec.train).outputs
    return [found for name, config in outputs.items() for found in _check_output(spec, name, config)]


def _check_output(spec: Spec, output: str, config: OutputConfig) -> Iterator[Diagnostic]:
    network = spec.network
    node, ending = network.outputs[output], network.final_activations[output]
    shape, here = network.shapes[node], SpanLabel(network.nodes[node].span, "the output")
    width = (1, *shape[1:])[-1] if shape else None

    if config.loss and (message := config.loss.mismatch(output, ending, width)):
        yield error("misfit", message, _place(spec, output, "loss"), here)

    # With several outputs, each takes only the metrics that suit it.
    task = spec.data.get("task") or (config.loss.task if config.loss else None)
    for metric in config.metrics or ():
        if (task, metric.task) == ("regression", "classification") and len(network.outputs) == 1:
            help = "use a metric such as `rmse` or, if its values are classes, set `task: classification` under `data`"
            message = f"`{metric.kind}` needs classes, but the target of `{output}` is a quantity"
            yield error("misfit", message, _place(spec, output, "metrics"), help=help)


def _place(spec: Spec, output: str, key: str) -> Span:
    """Where the spec sets `key` for this output: under `train.losses`, or else once for all outputs."""
    own = spec.train.get("losses", {}).get(output) or ()
    is_shared = key in spec.train and (not own or (isinstance(own, dict) and key not in own))
    return spec.span("train", key) if is_shared else spec.span("train", "losses", output, key)
