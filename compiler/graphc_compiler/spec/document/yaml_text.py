"""YAML to Located values and back. PyYAML parses, and scalars follow YAML 1.2: `1e-3` is a number, `no` is text."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from graphc_compiler import limits
from graphc_compiler.diagnostics import Diagnostic, SourceFile, Span, SpanLabel, SpecError, error, past_limit
from graphc_compiler.hints import syntax_hint
from graphc_compiler.spec.document.located import Located
from graphc_runtime.wording import quoted

_CORE_SCHEMA: dict[str, Callable[[str], Any]] = {
    r"~|null|Null|NULL|": lambda text: None,
    r"true|True|TRUE": lambda text: True,
    r"false|False|FALSE": lambda text: False,
    r"[-+]?[0-9]{1,99}": int,  # bounded, since `int` refuses thousands of digits
    r"0o[0-7]{1,99}|0x[0-9a-fA-F]{1,99}": lambda text: int(text, 0),
    r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?": float,
    r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)": lambda text: float(text.replace(".", "")),
}
_SCALAR = re.compile("|".join(f"({pattern})" for pattern in _CORE_SCHEMA))
_CONVERSIONS = list(_CORE_SCHEMA.values())
_STANDARD_TAG = re.compile(r"!|tag:yaml.org,2002:(str|int|float|bool|null|seq|map)")
_TUPLE = re.compile(r"\((None|-?\d+),[-\d, ]*\)")
_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


def scalar(text: str, span: Span) -> Located:
    """What `text` means when it is written without quotes."""
    match = _SCALAR.fullmatch(text)
    return Located(_CONVERSIONS[match.lastindex - 1](text) if match and match.lastindex else text, span, text)


def read_source(path: Path) -> SourceFile:
    whole = Span(SourceFile(str(path)))
    try:
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
        if len(content) > limits.FILE_BYTES:
            raise past_limit("bytes in a spec", limits.FILE_BYTES, whole)
        return SourceFile(str(path), content.decode(json.detect_encoding(content)))  # YAML allows what JSON does
    except OSError as failure:
        raise SpecError(error("unreadable", f"cannot read the spec: {failure.strerror}", whole)) from None
    except UnicodeDecodeError as failure:
        source = SourceFile(str(path), content.decode(errors="replace"))
        span = _span_after(failure.object[: failure.start].decode(errors="replace"), source)
        raise SpecError(error("encoding", "the spec is not UTF-8 text", span, help="save it as UTF-8")) from None


def read_yaml(source: SourceFile, problems: list[Diagnostic], start: int = 0) -> Located:
    """The document in `source`. Errors that parsing can go on after are appended to `problems`.

    `start` skips the first characters of a source of one line, such as the `KEY=` of an override.
    """
    try:
        return _Composer(source, problems, start).document()
    except yaml.MarkedYAMLError as failure:
        marks = [mark for mark in (failure.problem_mark, failure.context_mark) if mark]
        spans = [Span(source, mark.line, mark.column + start, mark.column + start + 1) for mark in marks]
        if "nesting depth" in str(failure.problem):  # libyaml looks ahead, and so can reach its own limit first
            raise past_limit("levels of nesting", limits.DEPTH, spans[0]) from None
        message = f"this is not valid YAML: {failure.problem}"
        context = [SpanLabel(span, failure.context or "") for span in spans[1:] if span != spans[0]]
        lines = [mark.line for mark in marks]
        help = syntax_hint([source.line(line)[start:] for line in (*lines, lines[0] - 1)], failure.problem or "")
        raise SpecError(*problems, error("syntax", message, spans[0], *context, help=help)) from None
    except yaml.reader.ReaderError, UnicodeError:
        stray = yaml.reader.Reader.NON_PRINTABLE.search(source.text)
        span = _span_after(source.text[: stray.start() if stray else 0], source)
        raise SpecError(error("syntax", "a spec cannot hold this character", span, help="delete it")) from None


def _span_after(prefix: str, source: SourceFile) -> Span:
    """Where the character is that follows this start of the source."""
    lines = SourceFile("", prefix).lines
    return Span(source, len(lines) - 1, len(lines[-1]), len(lines[-1]) + 1)


class _Composer:
    """Builds values from the parser's events, so that it can stop at a limit before the rest is read."""

    def __init__(self, source: SourceFile, problems: list[Diagnostic], start: int) -> None:
        self.source, self.problems, self.start = source, problems, start
        self.events: Iterator[Any] = yaml.parse(source.text[start:], _Loader)
        self.anchors: dict[str, Located] = {}
        self.value_count = 0

    def document(self) -> Located:
        found = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.value(next(self.events), 0)
                if found and value.value is not None:
                    raise SpecError(error("syntax", "a spec is one document", self.span(event), help="remove `---`"))
                found = found or value
        return found or Located(None, Span(self.source))

    def span(self, event: Any) -> Span:
        first, last = event.start_mark, event.end_mark
        stop = last.column + self.start if last.line == first.line else None
        return Span(self.source, first.line, first.column + self.start, stop)

    def value(self, event: Any, depth: int) -> Located:
        span = self.span(event)
        self.value_count += 1
        if self.value_count > limits.VALUES:
            raise past_limit("values", limits.VALUES, span)
        if depth > limits.DEPTH:
            raise past_limit("levels of nesting", limits.DEPTH, span)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                help = f"an alias needs `&{event.anchor}` on an earlier value; put text that starts with `*` in quotes"
                raise SpecError(error("syntax", f"{quoted(f'*{event.anchor}')} refers to nothing", span, help=help))
            return self.anchors[str(event.anchor)]
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            help = "a spec holds only plain data; put text that starts with `!` in quotes"
            self.problems.append(error("syntax", f"the tag {quoted(event.tag)} is not allowed", span, help=help))
        found = self.scalar(event, span) if isinstance(event, yaml.ScalarEvent) else self.collection(event, span, depth)
        if event.anchor:
            self.anchors[event.anchor] = found
        return found

    def scalar(self, event: Any, span: Span) -> Located:
        if event.style in (">", "|") and not event.value.strip():  # YAML takes `>5` for a block scalar's header
            help = f"put text that starts with `{event.style}` in quotes"
            self.problems.append(error("syntax", "YAML reads this as empty text", span, help=help))
        if event.value.startswith("(") and not event.style and event.value.count("(") > event.value.count(")"):
            self.refuse_tuple(span)
        is_text = event.tag.endswith(("!", ":str")) if event.tag else bool(event.style)
        return Located(event.value, span) if is_text else scalar(event.value, span)

    def refuse_tuple(self, span: Span) -> None:
        """Within brackets, YAML cuts `(28, 28)` at the comma. This gives one error, in place of one for each piece."""
        if match := _TUPLE.match(self.source.line(span.line or 0), span.start):
            help = f"write a list, as in `[{', '.join(re.findall('[-0-9]+', match[0]))}]`"
            whole = span._replace(stop=match.end())
            raise SpecError(*self.problems, error("syntax", "YAML has no tuples", whole, help=help))

    def collection(self, opening: Any, span: Span, depth: int) -> Located:
        children: list[Located] = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            children.append(self.value(event, depth + 1))
        closing = self.span(event)
        span = span._replace(stop=closing.stop if opening.flow_style and closing.line == span.line else None)
        if isinstance(opening, yaml.SequenceStartEvent):
            return Located(children, span)
        return self.mapping(zip(children[::2], children[1::2], strict=True), span)

    def mapping(self, pairs: Iterator[tuple[Located, Located]], span: Span) -> Located:
        items: dict[str, Located] = {}
        keys: dict[str, Span] = {}
        merged: list[Located] = []
        for key, value in pairs:
            name = key.value if key.text is None else key.text  # as spelled, so that `010` is not 10
            if not key.is_scalar:
                self.problems.append(error("syntax", "a key must be a name, not a list or a map", key.span))
            elif name in keys:
                both = SpanLabel(key.span, "given again"), SpanLabel(keys[name], "first given here")
                self.problems.append(error("duplicate-key", f"{quoted(name)} is given twice", *both, help="keep one"))
            elif key.text == "<<":
                keys[name], merged = key.span, value.value if isinstance(value.value, list) else [value]
            else:
                keys[name], items[name] = key.span, value
                if value.text == "":  # there is nothing to point at but the key
                    value.span = key.span
        for other in merged:
            if not isinstance(other.value, dict):
                self.problems.append(error("syntax", "`<<` merges only maps", keys["<<"]))
                continue
            self.value_count += len(other.value)
            for name in [name for name in other.value if name not in items]:
                items[name], keys[name] = other.value[name], other.key_span(name)
            if self.value_count > limits.VALUES:
                raise past_limit("values, with aliases written out", limits.VALUES, span)
        return Located(items, span, keys=keys)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str) and (_SCALAR.fullmatch(data) or not data.isprintable()):
            return self.represent_scalar("tag:yaml.org,2002:str", data, '"')
        return super().represent_data(data)

    def serialize(self, node: yaml.Node) -> None:
        _choose_styles(node, depth=0)
        super().serialize(node)


def _choose_styles(node: yaml.Node, depth: int, key: str = "") -> None:
    """A line for each node of the network, and for each key of a section."""
    if isinstance(node, yaml.SequenceNode):
        node.flow_style = key != "nodes"
        for entry in node.value if key == "nodes" else []:
            for _, options in entry.value if isinstance(entry, yaml.MappingNode) else []:
                options.flow_style = True
    elif isinstance(node, yaml.MappingNode):
        node.flow_style = depth > 1 and all(name.value != "nodes" for name, _ in node.value)
        for name, child in node.value:
            _choose_styles(child, depth + 1, name.value)


def write_yaml(document: Any) -> str:
    """Text that reads back as `document`, by the rules of YAML 1.1 or 1.2."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
