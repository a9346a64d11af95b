"""The graph as Mermaid or DOT."""

import re
from collections.abc import Iterator

from graphc_compiler.display.drawing import Arrows, Figure, drawing, folded
from graphc_compiler.spec import Spec
from graphc_runtime.wording import printable

_MERMAID_EDGES, _MERMAID_CHARACTERS = 500, 50_000
"""Mermaid refuses to draw past either limit, and a diagram cannot raise them. Only version 13 takes more edges."""
_MERMAID_MARKUP = re.compile(r"[^\w (),./?-]|^[\d -]|(?<![^\W_])_|_(?![^\W_])")
"""What to escape: all but a few safe characters, and those too where Markdown would see a list or emphasis."""
_MERMAID_PAIRS = re.compile(r"(?<=\\)(?=n)|(?<=\$)(?=\$)")
"""Even escaped, these would break the line or start a formula, so an invisible word joiner goes between them."""


def mermaid(spec: Spec, batch: int | None = None) -> str:
    """Where the whole is too large for Mermaid, each figure stands for several layers."""
    shown = whole = drawing(spec, batch)
    most = 1
    while len(shown[1]) > _MERMAID_EDGES or len((text := _mermaid(*shown)).encode()) >= _MERMAID_CHARACTERS:
        shown, most = folded(*whole, most), most + most // 2 + 1
    return text


def _mermaid(figures: list[Figure], arrows: Arrows) -> str:
    def escape(text: str) -> str:
        return _MERMAID_MARKUP.sub(lambda match: f"#{ord(match[0])};", _MERMAID_PAIRS.sub("\u2060", printable(text)))

    def statements(figures: list[Figure], indent: str) -> Iterator[str]:
        for figure in figures:
            label = '"' + "<br>".join(map(escape, figure.lines)) + '"'
            if figure.members:
                yield f"{indent}subgraph {figure.id}[{label}]"
                yield from statements(figure.members, indent + "  ")
                yield f"{indent}end"
            else:
                yield f"{indent}{figure.id}[/{label}/]" if figure.is_input else f"{indent}{figure.id}[{label}]"

    lines = (f"  {source} --> {reader}" for source, reader in arrows)
    return "\n".join(["graph TD", *statements(figures, "  "), *lines])


def dot(spec: Spec, batch: int | None = None) -> str:
    figures, arrows = drawing(spec, batch)

    def escape(text: str) -> str:
        return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

    def statements(figures: list[Figure], indent: str) -> Iterator[str]:
        for figure in figures:
            label = 'label="' + "\\n".join(map(escape, figure.lines)) + '"'
            if figure.members:
                yield from (f"{indent}subgraph cluster_{figure.id} {{", f"{indent}  {label};")
                yield from statements(figure.members, indent + "  ")
                yield f"{indent}}}"
            else:
                yield f"{indent}{figure.id} [{label}{', shape=parallelogram' if figure.is_input else ''}];"

    lines = (f"  {source} -> {reader};" for source, reader in arrows)
    opening = [f'digraph "{escape(spec.name)}" {{', "  node [shape=box];"]
    return "\n".join([*opening, *statements(figures, "  "), *lines, "}"])
