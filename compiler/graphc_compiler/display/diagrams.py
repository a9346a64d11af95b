"""The graph as Mermaid or DOT."""

import re
from collections.abc import Iterator

from graphc_compiler.display.drawing import Arrows, Figure, drawing, folded
from graphc_compiler.spec import Spec
from graphc_runtime.wording import printable

_MERMAID_EDGES, _MERMAID_CHARACTERS = 500, 50_000
"""Past either, Mermaid refuses to draw, and a diagram cannot raise them. Version 13 alone takes more edges."""
_MERMAID_MARKUP = re.compile(r"[^\w (),./?-]|^[\d -]|(?<![^\W_])_|_(?![^\W_])")
"""All but a few safe characters, and those too where Markdown would take them for a list or for emphasis."""
_MERMAID_PAIRS = re.compile(r"(?<=\\)(?=n)|(?<=\$)(?=\$)")
"""Even escaped, these would break the line or start a formula, so an invisible word joiner goes between them."""


def mermaid(spec: Spec, batch: int | None = None) -> str:
    """Where the whole is too large for Mermaid, each shape stands for several layers."""
    shown = whole = drawing(spec, batch)
    most = 1
    while len(shown[1]) > _MERMAID_EDGES or len((text := _mermaid(*shown)).encode()) >= _MERMAID_CHARACTERS:
        shown, most = folded(*whole, most), most + most // 2 + 1
    return text


def _mermaid(shapes: list[Figure], edges: Arrows) -> str:
    def escape(text: str) -> str:
        return _MERMAID_MARKUP.sub(lambda match: f"#{ord(match[0])};", _MERMAID_PAIRS.sub("\u2060", printable(text)))

    def statements(shapes: list[Figure], indent: str) -> Iterator[str]:
        for shape in shapes:
            label = '"' + "<br>".join(map(escape, shape.lines)) + '"'
            if shape.members:
                yield f"{indent}subgraph {shape.id}[{label}]"
                yield from statements(shape.members, indent + "  ")
                yield f"{indent}end"
            else:
                yield f"{indent}{shape.id}[/{label}/]" if shape.is_input else f"{indent}{shape.id}[{label}]"

    return "\n".join(["graph TD", *statements(shapes, "  "), *(f"  {source} --> {reader}" for source, reader in edges)])


def dot(spec: Spec, batch: int | None = None) -> str:
    shapes, edges = drawing(spec, batch)

    def escape(text: str) -> str:
        return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

    def statements(shapes: list[Figure], indent: str) -> Iterator[str]:
        for shape in shapes:
            label = 'label="' + "\\n".join(map(escape, shape.lines)) + '"'
            if shape.members:
                yield from (f"{indent}subgraph cluster_{shape.id} {{", f"{indent}  {label};")
                yield from statements(shape.members, indent + "  ")
                yield f"{indent}}}"
            else:
                yield f"{indent}{shape.id} [{label}{', shape=parallelogram' if shape.is_input else ''}];"

    arrows = (f"  {source} -> {reader};" for source, reader in edges)
    return "\n".join(
        [f'digraph "{escape(spec.name)}" {{', "  node [shape=box];", *statements(shapes, "  "), *arrows, "}"]
    )
