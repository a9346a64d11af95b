"""Mistakes that no one value shows: keys that exclude each other, and names that must exist in the network."""

from graphc_compiler.hints import name_hint
from graphc_compiler.network.network import Network
from graphc_compiler.network.shapes import open_options
from graphc_compiler.network.sizing import sized_by_target
from graphc_compiler.spec.located import Located
from graphc_compiler.spec.validation import Checker
from graphc_runtime.wording import quoted


def check_consistency(settings: Located, network: Network, checker: Checker) -> None:
    """`settings` are the spec's sections but for its nodes, with variables substituted."""
    data, train, search = (settings.get(key) or Located({}, settings.span) for key in ("data", "train", "search"))
    if data.get("train") and data.get("dataset"):
        places = data.key_span("dataset"), data.key_span("train")
        checker.report("invalid-value", "`dataset` and `train` both say where the data is", *places, help="keep one")
    for by_output in filter(None, (data.get("target"), train.get("losses"))):
        _check_outputs(by_output, network, checker)
    if not checker.problems:  # these rely on values of the right types
        _check_recorded(train.get("record"), network, checker)
        for limits in search.entries.values():
            if limits.entries and (fault := _range_fault(**limits.plain())):
                checker.report("invalid-value", fault, limits.span)
    if network.waiting and network.outputs and all(node.layer for node in network.nodes.values()):
        _check_auto_widths(network, checker)


def _check_outputs(by_output: Located, network: Network, checker: Checker) -> None:
    for name in by_output.entries:
        if name not in network.outputs:
            help = "list it under `outputs:`" if name in network.nodes else name_hint(name, network.outputs, "outputs")
            checker.report("unknown-node", f"there is no output {quoted(name)}", by_output.key_span(name), help=help)


def _check_recorded(record: Located | None, network: Network, checker: Checker) -> None:
    for span, name in checker.names(record):
        if name not in network.sketch.weights and all(network.shapes.values()):
            help = name_hint(name, network.sketch.weights, "parameters")
            checker.report("unknown-node", f"there is no parameter {quoted(name)}", span, help=help)


def _range_fault(low: float, high: float, log: bool = False, step: float | None = None) -> str | None:
    if low > high:
        return "`low` is above `high`"
    if log and (low <= 0 or step):
        return "a range with `log` needs a `low` above 0, and can have no `step`"
    return None


def _check_auto_widths(network: Network, checker: Checker) -> None:
    sized = {node.owner for output in network.outputs for node in sized_by_target(network, output)}
    for node in network.waiting:
        if (option := open_options(node.layer).get("width")) and node.owner not in sized:
            span = node.entry.spelled.options.at([option]).span
            help = "`auto` is the size of the target; give a hidden layer a number"
            checker.report("invalid-value", f"only an output can have `{option}: auto`", span, help=help)
