"""From a document to a Spec, and back."""

__lazy_modules__ = ["graphc_compiler.spec.reader"]  # a saved model needs no YAML

import dataclasses
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphc_compiler.definition import Registry, Spelling
from graphc_compiler.diagnostics import Diagnostic, Label, Source, Span, SpecError, error, warning
from graphc_compiler.network.network import Network
from graphc_compiler.network.sizing import InputFacts, decide
from graphc_compiler.spec import entries
from graphc_compiler.spec.bodies import BodyReader
from graphc_compiler.spec.consistency import check_consistency
from graphc_compiler.spec.edges import report_unknown_node
from graphc_compiler.spec.located import Located, locate
from graphc_compiler.spec.nodes import write_out
from graphc_compiler.spec.overrides import assign, override
from graphc_compiler.spec.reader import read_source, read_yaml, write_yaml
from graphc_compiler.spec.sections import SPEC, VERSION
from graphc_compiler.spec.stand_ins import build_or_stand_in
from graphc_compiler.spec.validation import Checker
from graphc_runtime.wording import quoted


@dataclass(frozen=True, eq=False, repr=False)
class Spec:
    """A valid spec. `data` and `train` hold only the keys that were given, with variables substituted."""

    name: str
    network: Network
    data: dict[str, Any]
    train: dict[str, Any]
    search: dict[str, Any]
    folder: Path
    """What its paths are relative to."""
    document: Located
    unused: list[Diagnostic]
    """Warnings of variables and blocks that nothing uses."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _read, (self.document, self.name, self.folder, [])

    def to_json(self) -> dict[str, Any]:
        """The document as written, with its overrides and whatever has been resolved."""
        written = {**self.document.plain(), "version": VERSION}
        written["name"] = written.get("name") or locate(self.name, self.document.span, literal=True).value
        return {key: written[key] for key in SPEC["properties"] if written.get(key)}

    def to_yaml(self) -> str:
        return write_yaml(self.to_json())

    def error(self, path: entries.Path, message: str, help: str | None = None) -> SpecError:
        """An error that points at `path`, such as `("train", "batch_size")`, or as near as the spec goes."""
        return SpecError(error("invalid-value", message, self.document.at(path).span, help=help))

    def build[T](self, registry: Registry[T], spelling: Spelling) -> T:
        """A loss, optimizer or the like of its `train` section. In a saved model, one that is missing fails at use."""
        built: T = build_or_stand_in(registry, spelling, self.document.span.source)
        return built

    def replace(self, **sections: Mapping[str, Any]) -> Spec:
        """The spec with these as its `data` or `train`, and the same network."""
        spec, whole, checker = self, Span(self.document.span.source), Checker([])
        for name, section in sections.items():
            if section != getattr(self, name):
                settings = locate({name: section}, whole)
                checked = checker.check(settings.value[name], SPEC["properties"][name], name)
                check_consistency(settings, self.network, checker)
                document = assign(spec.document, (name,), locate(section, whole, literal=True), whole)
                spec = dataclasses.replace(spec, document=document, **{name: checked})
        checker.finish()
        return spec

    def overridden(self, overrides: Sequence[str]) -> Spec:
        """`overrides` are as `--set` takes them."""
        return _read(self.document, self.name, self.folder, [], overrides) if overrides else self

    def resolve(self, inputs: Mapping[str, InputFacts], widths: Mapping[str, int]) -> Spec:
        """The spec with what it left open filled in. `widths` are what `units: auto` means for each output."""
        network, document = self.network, self.document
        decided, copies = decide(network, inputs, widths), defaultdict(list)
        for node in network.nodes.values():
            copies[node.entry.path, node.kind].append(node.name)
        for (name, option), value in decided.items():
            node = network.nodes[name]
            if any(decided.get((copy, option)) != value for copy in copies[node.entry.path, node.kind]):
                message = f"the data decides {quoted(option)} here, but not alike for each use of the block"
                raise SpecError(error("needs-data", message, node.span, help="give it a number, through a variable"))
            for entry in filter(None, (node.entry.owner, None if option in node.entry.inherited else node.entry)):
                document = assign(document, (*entry.path, option), locate(value, node.span), node.span)
        resolved = self if document is self.document else _read(document, self.name, self.folder, [])
        resolved.network.require_complete()
        return resolved


def load_spec(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Spec:
    """Read a YAML file. `overrides` are `KEY=VALUE`, as `--set` takes them."""
    path = Path(path)
    problems: list[Diagnostic] = []
    return _read(read_yaml(read_source(path), problems), path.stem, path.parent, problems, overrides)


def parse_spec(document: Mapping[str, Any] | Located, origin: str | Source, overrides: Sequence[str] = ()) -> Spec:
    """Read what `Spec.to_json` gave. Messages call it `origin`."""
    source = Source(origin) if isinstance(origin, str) else origin
    return _read(locate(document, Span(source)), "model", Path(), [], overrides)


def _read(
    document: Located, name: str, folder: Path, problems: list[Diagnostic], overrides: Sequence[str] = ()
) -> Spec:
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
    reader = BodyReader(document, checker)
    kept = {key: document.value[key] for key in ("vars", "blocks", "nodes") if key in document.value}
    settings = reader.substitute(document.without(*kept), reader.variables)
    whole = document.with_entries({**settings.value, **kept})
    checked = checker.check(whole, SPEC, "", document.span) or {}

    nodes = document.get("nodes")
    if not nodes or not nodes.value or not isinstance(nodes.value, list):
        if not problems:
            checker.report(
                "invalid-value", "`nodes` must be a list", (nodes or document).span, help="start each with `-`"
            )
        raise SpecError(*problems)
    body = reader.body(nodes, ("nodes",), reader.variables)
    flat, meanings = write_out(body, checker)
    outputs = {}
    for span, output in checker.names(settings.get("outputs")) or [Label(body.last.spelled.span, body.last.name)]:
        if output in meanings:
            outputs[output] = meanings[output]
        else:
            report_unknown_node(Label(span, output), meanings, checker)
    network = Network(flat, outputs, problems)
    check_consistency(settings, network, checker)
    checker.finish()
    data, train, search = (checked.get(section, {}) for section in ("data", "train", "search"))
    return Spec(checked.get("name", name), network, data, train, search, folder, document, _unused(document, reader))


def _unused(document: Located, reader: BodyReader) -> list[Diagnostic]:
    used_blocks = {name for name, _ in reader.bodies}
    variables = [name for name, value in reader.variables.items() if value not in reader.substitute.used]
    blocks = [name for name in reader.blocks if name not in used_blocks]
    return [
        warning("unused", f"the {noun} {quoted(name)} is never used", document.value[section].key_span(name))
        for noun, section, names in (("variable", "vars", variables), ("block", "blocks", blocks))
        for name in names
    ]
