"""Finds which entries of a list each entry reads, and sorts them into running order."""

import re
from collections.abc import Collection, Iterator

from graphc_compiler import limits
from graphc_compiler.diagnostics import SpanLabel, past_limit
from graphc_compiler.hints import name_hint
from graphc_compiler.network import Reference
from graphc_compiler.spec.nodes.entries import BLOCK_INPUT, Entry
from graphc_compiler.spec.nodes.naming import given_name
from graphc_compiler.spec.schema.checker import Checker
from graphc_runtime.wording import quoted


def connect(entries: list[Entry], checker: Checker, *, in_block: bool) -> list[Entry]:
    """Give each entry its sources. The result has the file's order, but with each entry after those that it reads."""
    above = "in" if in_block else None
    for entry in entries:
        _find_sources(entry, above, checker, in_block)
        above = entry.name
    by_name = _by_name(entries, checker, in_block)
    known = [*by_name, *(["in"] if in_block else [])]

    def sources(entry: Entry) -> Iterator[tuple[Reference, Entry]]:
        for reference in entry.sources:
            if reference.name in by_name:
                yield reference, by_name[reference.name]
            elif not (in_block and BLOCK_INPUT.fullmatch(reference.name)):
                report_unknown_node(reference, known, checker)

    done: dict[Entry, None] = {}
    for start in entries:
        pending = {} if start in done else {start: sources(start)}  # a stack, since recursion would overflow
        while pending:
            reader = next(reversed(pending))
            reference, source = next(pending[reader], (None, None))
            if not reference or not source:
                done[pending.popitem()[0]] = None
            elif source in pending:
                _report_cycle(reference, source, reader, checker)
            elif source not in done:
                pending[source] = sources(source)
    return list(done)


def report_unknown_node(reference: Reference, known: Collection[str], checker: Checker) -> None:
    span, name = reference
    help = "a block gives only its last node: read the block" if "/" in name else name_hint(name, known, "nodes")
    checker.report("unknown-node", f"there is no node {quoted(name)}", span, help=help)


def _report_cycle(reference: Reference, source: Entry, reader: Entry, checker: Checker) -> None:
    if source is reader:
        checker.report("cycle", f"{quoted(reader.name)} reads itself", reference.span)
    else:
        message = f"{quoted(source.name)} and {quoted(reader.name)} each depend on the other"
        help = "a node with no `from` reads the one above it"
        checker.report("cycle", message, reference.span, source.config.span, help=help)


def _find_sources(entry: Entry, above: str | None, checker: Checker, in_block: bool) -> None:
    kind, span, options = entry.config
    stated = options.get("from")
    if kind == "input":
        if in_block:
            checker.report("invalid-input", "a block cannot hold an `input`", span, help="read `from: in`")
        elif stated:
            checker.report("invalid-input", "an `input` reads no other node", options.key_span("from"))
    elif stated:
        if all(source.is_scalar and source not in checker.reported for source in stated.items):
            entry.sources = [Reference(source.span, source.as_text()) for source in stated.items]
        else:
            entry.content = None
    elif above:
        entry.sources = [Reference(span, above)]
    elif entry.content:
        help = "start with a node such as `- input: {shape: [784]}`, or `- input` to take the shape from the data"
        checker.report("invalid-input", f"{quoted(kind)} has no node above it to read", span, help=help)
        entry.content = None


def _by_name(entries: list[Entry], checker: Checker, in_block: bool) -> dict[str, Entry]:
    by_name: dict[str, Entry] = {}
    for entry in entries:
        span = (given_name(entry.config) or entry.config).span
        if len(entry.name) > limits.NAME_LENGTH:
            raise past_limit("characters in a name", limits.NAME_LENGTH, span)
        if re.search("[/\ud800-\udfff]", entry.name) and entry.content:
            help = "a slash joins a block's name to its nodes'" if "/" in entry.name else None
            checker.report("invalid-value", f"{quoted(entry.name)} cannot be a name", span, help=help)
        if in_block and BLOCK_INPUT.fullmatch(entry.name):
            checker.report("duplicate-name", f"{quoted(entry.name)} is an input of the block", span)
        if (first := by_name.setdefault(entry.name, entry)) is not entry:
            earlier = SpanLabel((given_name(first.config) or first.config).span, "first used here")
            message = f"two nodes are named {quoted(entry.name)}"
            checker.report("duplicate-name", message, SpanLabel(span, "used again"), earlier)
        if entry.activation:
            by_name[entry.activation.name] = entry
    return by_name
