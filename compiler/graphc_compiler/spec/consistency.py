"""Mistakes that no one value shows: keys that exclude each other, and names that must exist in the network."""

from collections.abc import Iterable

from graphc_compiler.hints import name_hint
from graphc_compiler.layers.scope import layer
from graphc_compiler.network import Network, Reference
from graphc_compiler.network.sizing import Sizes, sized_by_target
from graphc_compiler.spec.document.located import Located, locate
from graphc_compiler.spec.schema.checker import Checker
from graphc_compiler.spec.schema.generation import options_schema
from graphc_runtime.wording import quoted


def check_sections(sections: Located, network: Network, checker: Checker) -> None:
    """`sections` is a map with any of `data`, `train` and `search`, whose variables have been substituted."""
    data, train, search = (sections.get(key) or Located({}, sections.span) for key in ("data", "train", "search"))
    if data.get("train") and data.get("dataset"):
        places = data.key_span("dataset"), data.key_span("train")
        checker.report("invalid-value", "`dataset` and `train` both say where the data is", *places, help="keep one")
    for by_output in filter(None, (data.get("target"), train.get("losses"))):
        _check_outputs(by_output, network, checker)
    if not checker.problems:  # these rely on values of the right types
        check_recorded(checker.names(train.get("record")), network, checker)
        for limits in search.entries.values():
            if limits.entries and (fault := _range_fault(**limits.plain())):
                checker.report("invalid-value", fault, limits.span)


def _check_outputs(by_output: Located, network: Network, checker: Checker) -> None:
    for name in by_output.entries:
        if name not in network.outputs:
            help = "list it under `outputs:`" if name in network.nodes else name_hint(name, network.outputs, "outputs")
            checker.report("unknown-node", f"there is no output {quoted(name)}", by_output.key_span(name), help=help)


def check_recorded(parameters: Iterable[Reference], network: Network, checker: Checker) -> None:
    for span, name in parameters:
        if name not in network.shape_trace.weights and all(network.shapes.values()):
            help = name_hint(name, network.shape_trace.weights, "parameters")
            checker.report("unknown-node", f"there is no parameter {quoted(name)}", span, help=help)


def _range_fault(low: float, high: float, log: bool = False, step: float | None = None) -> str | None:
    if low > high:
        return "`low` is above `high`"
    if log and (low <= 0 or step):
        return "a range with `log` needs a `low` above 0, and can have no `step`"
    return None


def check_auto_widths(network: Network, checker: Checker) -> None:
    if not (network.waiting and network.outputs and all(node.layer for node in network.nodes.values())):
        return
    sized = {node.owner for output in network.outputs for node in sized_by_target(network, output)}
    for node in network.waiting:
        if (option := node.open_options.get("width")) and node.owner not in sized:
            help = "`auto` is the size of the target; give a hidden layer a number"
            message = f"only an output can have `{option}: auto`"
            checker.report("invalid-value", message, node.span_of(option), help=help)


def check_sizes(sizes: Sizes, network: Network, checker: Checker) -> None:
    """What the data decides must be what a spec could state: layers rely on that, and so does loading the model."""
    for name, options in sizes.items():
        kind, span = network.nodes[name].kind, network.nodes[name].span
        for option, value in options.items():
            checker.check(locate(value, span), options_schema(layer.kinds[kind])["properties"][option], option)
