"""Reads a whole document: checks its sections, makes its network, and gathers every mistake before it raises."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphc_compiler.diagnostics import Diagnostic, SpecError, error, warning
from graphc_compiler.network import Network, Reference
from graphc_compiler.spec.consistency import check_auto_widths, check_sections
from graphc_compiler.spec.document.located import Located
from graphc_compiler.spec.nodes.edges import report_unknown_node
from graphc_compiler.spec.nodes.entries import Entry
from graphc_compiler.spec.nodes.expansion import Expansion
from graphc_compiler.spec.nodes.lists import NodeListReader
from graphc_compiler.spec.overrides import override
from graphc_compiler.spec.schema.checker import Checker
from graphc_compiler.spec.schema.sections import SPEC, VERSION
from graphc_runtime.wording import quoted


@dataclass(frozen=True)
class Reading:
    """A valid document, with its overrides, and what was read from it."""

    document: Located
    values: Mapping[str, Any]
    """Its sections as plain, checked values, with variables substituted."""
    network: Network
    entries: Mapping[str, Entry]
    """The entry that each node came from."""
    unused: list[Diagnostic]
    """Warnings of variables and blocks that nothing uses."""


def read(document: Located, overrides: Sequence[str], problems: list[Diagnostic]) -> Reading:
    """`problems` are the mistakes that parsing the document has found already."""
    if not isinstance(document.value, dict):
        help = "it starts with `nodes:`, above a list such as `- input: {shape: [4]}` and `- dense: 3`"
        if isinstance(document.value, str):  # as which YAML reads a CSV file
            help += "; for a table, `graphc init DATA --target COLUMN` writes one"
        message = "the spec is empty" if document.value is None else "a spec is a map with the key `nodes`"
        raise SpecError(*problems, error("invalid-value", message, document.span, help=help))
    if (version := document.get("version")) and isinstance(version.value, int) and version.value > VERSION:
        message = f"the spec has version {version.value}, and this graphc reads version {VERSION}"
        raise SpecError(error("version", message, version.span, help="upgrade graphc"))
    for assignment in overrides:
        document = override(document, assignment, problems)

    checker = Checker(problems)
    reader = NodeListReader(document, checker)
    for_reader = {key: document.value[key] for key in ("vars", "blocks", "nodes") if key in document.value}
    sections = reader.substitute(document.without(*for_reader), reader.variables)
    values = checker.check(document.with_entries(sections.entries | for_reader), SPEC, "", document.span)

    nodes = document.get("nodes")
    if not nodes or not nodes.value or not isinstance(nodes.value, list):
        span, help = (nodes or document).span, "start each with `-`"
        raise SpecError(*problems or [error("invalid-value", "`nodes` must be a list", span, help=help)])
    top = reader.read(nodes, ("nodes",), reader.variables)
    flat, outputs = Expansion(top, checker), {}
    for output in checker.names(sections.get("outputs")) or [Reference(top.last.config.span, top.last.name)]:
        if output.name in flat.results:
            outputs[output.name] = flat.results[output.name]
        else:
            report_unknown_node(output, flat.results, checker)
    network = Network(flat.nodes, outputs)
    problems += network.problems
    check_sections(sections, network, checker)
    check_auto_widths(network, checker)
    checker.finish()
    return Reading(document, values, network, flat.entries, _unused(document, reader))


def _unused(document: Located, reader: NodeListReader) -> list[Diagnostic]:
    used_blocks = {name for name, _ in reader.lists}
    variables = [name for name, value in reader.variables.items() if value not in reader.substitute.used]
    blocks = [name for name in reader.blocks if name not in used_blocks]
    return [
        warning("unused", f"the {noun} {quoted(name)} is never used", document.value[section].key_span(name))
        for noun, section, names in (("variable", "vars", variables), ("block", "blocks", blocks))
        for name in names
    ]
