"""Mistakes in a spec as data, and the report that a person reads."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, printable, width

_MOST_SHOWN = 50
_EXCERPT_WIDTH = 160


@dataclass(frozen=True, eq=False)
class SourceFile:
    """Text that a spec came from: a file, a `--set` argument or a line of Python."""

    name: str
    text: str = ""
    first_line: int = 0

    @cached_property
    def lines(self) -> list[str]:
        return re.split("\r\n|[\n\r\x85\u2028\u2029]", self.text)  # the breaks that the YAML parser counts

    def line(self, number: int) -> str:
        return self.lines[number - self.first_line] if 0 <= number - self.first_line < len(self.lines) else ""


class Span(NamedTuple):
    """A stretch of one line, counted from zero. With no line it is the whole source; with no stop, the line's rest."""

    source: SourceFile
    line: int | None = None
    start: int = 0
    stop: int | None = None

    def __str__(self) -> str:
        return self.source.name if self.line is None else f"{self.source.name}:{self.line + 1}:{self.start + 1}"


class SpanLabel(NamedTuple):
    """A span to underline, and the words to print beside it."""

    span: Span
    text: str = ""


@dataclass(frozen=True)
class Diagnostic:
    code: str
    message: str
    labels: tuple[SpanLabel, ...]
    """The first label is the place of the mistake."""
    help: str | None = None
    severity: Literal["error", "warning"] = "error"

    @property
    def span(self) -> Span:
        return self.labels[0].span

    def to_json(self) -> dict[str, object]:
        source, line, start, _ = self.span
        place = {"line": None, "column": None} if line is None else {"line": line + 1, "column": start + 1}
        words = {"severity": self.severity, "code": self.code, "message": self.message, "help": self.help}
        return {"file": source.name, **place, **words, "notes": [label.text for label in self.labels if label.text]}

    def __str__(self) -> str:
        margin = " " * max(len(str((label.span.line or 0) + 1)) for label in self.labels)
        lines = [f"{self.severity}[{self.code}]: {self.message}", f"{margin}--> {self.span}"]
        ordered = sorted(
            self.labels, key=lambda label: (label.span.source.name != self.span.source.name, label.span.line or 0)
        )
        for (name, number), labels in groupby(ordered, lambda label: (label.span.source.name, label.span.line)):
            together = sorted(labels, key=lambda label: label.span.start)
            if name != self.span.source.name:
                lines.append(f"{margin}::: {together[0].span}")
            text = "" if number is None else together[0].span.source.line(number)
            if number is None or not text.strip():
                lines += [f"{margin} = {label.text}" for label in together if label.text]
                continue
            offset = max(0, min(together[0].span.start - _EXCERPT_WIDTH // 2, len(text) - _EXCERPT_WIDTH))
            text = text[offset : offset + _EXCERPT_WIDTH].rstrip()
            lines.append(f"{number + 1:>{len(margin)}} | {'...' if offset else ''}{text}")
            for label in together:
                start, stop = label.span.start - offset, None if label.span.stop is None else label.span.stop - offset
                mark = "^" if label is self.labels[0] else "-"
                indent = " " * (width(text[:start]) + (3 if offset else 0))
                lines.append(f"{margin} | {indent}{mark * max(1, width(text[start:stop]))} {label.text}".rstrip())
        if self.help:
            lines.append(f"help: {self.help}")
        return "\n".join(map(printable, lines))


def error(code: str, message: str, *places: Span | SpanLabel, help: str | None = None) -> Diagnostic:
    return Diagnostic(code, message, tuple(SpanLabel(at) if isinstance(at, Span) else at for at in places), help)


def warning(code: str, message: str, *places: Span | SpanLabel, help: str | None = None) -> Diagnostic:
    return Diagnostic(code, message, error(code, message, *places).labels, help, "warning")


def in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Sorted by their place in the file. A mistake in a block is reported once, however often the block is used."""
    distinct: dict[object, Diagnostic] = {}
    for found in diagnostics:
        distinct.setdefault((found.code, found.span, found.message), found)
    return sorted(distinct.values(), key=lambda found: (found.span.source.name, found.span.line or 0, found.span.start))


def render(diagnostics: list[Diagnostic]) -> str:
    parts = [str(found) for found in diagnostics[:_MOST_SHOWN]]
    if len(diagnostics) > _MOST_SHOWN:
        parts.append(f"... and at least {counted(len(diagnostics) - _MOST_SHOWN, 'more problem')}")
    return "\n\n".join(parts)


class SpecError(GraphcError):
    """One or more mistakes in a spec. Its message is the whole report."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = in_order(diagnostics)

    def __str__(self) -> str:
        return render(self.diagnostics)


def past_limit(what: str, limit: int, span: Span) -> SpecError:
    return SpecError(error("limit", f"past the limit of {limit:,} {what}", span))
