"""Where a spec's `train` section does not suit its outputs, as far as that shows without data."""

from collections.abc import Iterator

from graphc.core.settings import Goal, Settings
from graphc_compiler.diagnostics import Diagnostic, Label, Span, error
from graphc_compiler.spec import Spec


def misfits(spec: Spec) -> list[Diagnostic]:
    return [found for name, goal in Settings(spec, spec.train).goals.items() for found in _misfits(spec, name, goal)]


def _misfits(spec: Spec, output: str, goal: Goal) -> Iterator[Diagnostic]:
    network = spec.network
    node, ending = network.outputs[output], network.heads[output]
    shape, here = network.shapes[node], Label(network.nodes[node].span, "the output")
    width = (1, *shape[1:])[-1] if shape else None

    if goal.loss and (message := goal.loss.misfit(output, ending, width)):
        yield error("misfit", message, _place(spec, output, "loss"), here)

    # With several outputs, each takes only the metrics that suit it.
    task = spec.data.get("task") or (goal.loss.task if goal.loss else None)
    for metric in goal.metrics or ():
        if (task, metric.task) == ("regression", "classification") and len(network.outputs) == 1:
            help = "use a metric such as `rmse` or, if its values are classes, set `task: classification` under `data`"
            message = f"`{metric.kind}` needs classes, but the target of `{output}` is a quantity"
            yield error("misfit", message, _place(spec, output, "metrics"), help=help)


def _place(spec: Spec, output: str, key: str) -> Span:
    """Of the output's own `loss` or `metrics`, or else of those for all outputs."""
    own = spec.train.get("losses", {}).get(output) or ()
    is_shared = key in spec.train and (not own or (isinstance(own, dict) and key not in own))
    return spec.document.at(("train", key) if is_shared else ("train", "losses", output, key)).span
