"""The graph as Mermaid or DOT. A block is a box round its nodes, and a repeated one is drawn once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from graphc_compiler.display.summary import shape_text
from graphc_compiler.spec import Spec
from graphc_compiler.text import printable

_MERMAID_MARKUP = re.compile(r"[^\w (),./?-]|^[\d -]|(?<![^\W_])_|_(?![^\W_])")
"""All but a few safe characters, and those too where Markdown would take them for a list or for emphasis."""
_MERMAID_PAIRS = re.compile(r"(?<=\\)(?=n)|(?<=\$)(?=\$)")
"""Even escaped, these would break the line or start a formula, so an invisible word joiner goes between them."""


@dataclass
class Shape:
    id: str
    """Generated, since a name could be a keyword of either language."""
    lines: list[str]
    is_input: bool = False
    has_weights: bool = False
    members: list[Shape] = field(default_factory=list)
    """A box's contents."""


def drawing(spec: Spec, batch: int | None) -> tuple[list[Shape], list[tuple[str, str]]]:
    """What every diagram shows: the outermost shapes, and the arrows between nodes, by id."""
    network, graph = spec.network, spec.network.graph
    page, boxes = Shape("", []), dict[str, Shape]()
    ids: dict[tuple[str, ...], str] = {}
    drawn_as: dict[str, str] = {}
    for name, node in network.nodes.items():
        place = (*(group.name.rpartition("/")[2] for group in node.groups), name.rpartition("/")[2])
        if place not in ids:
            ids[place], box = f"n{len(ids)}", page
            for group, title in zip(node.groups, place, strict=False):
                if group.name not in boxes:
                    times = f" x {group.repeat}" if group.repeat > 1 else ""
                    boxes[group.name] = Shape(f"b{len(boxes)}", [f"{title} ({group.block}){times}"])
                    box.members.append(boxes[group.name])
                box = boxes[group.name]
            lines = [f"{place[-1]} ({node.kind})", shape_text(graph.nodes[name]["shape"], batch)]
            if has_weights := bool(network.types[name].weights):
                lines += [f"shares {node.owner}"] * (node.owner != name) + ["frozen"] * node.frozen
            box.members.append(Shape(ids[place], lines, name in network.inputs, has_weights))
        drawn_as[name] = ids[place]
    first_copies = [name for name, node in network.nodes.items() if not any(group.copy for group in node.groups)]
    edges = [(drawn_as[source], drawn_as[reader]) for reader in first_copies for source in graph.predecessors(reader)]
    return page.members, edges


def mermaid(spec: Spec, batch: int | None = None) -> str:
    shapes, edges = drawing(spec, batch)

    def escape(text: str) -> str:
        return _MERMAID_MARKUP.sub(lambda match: f"#{ord(match[0])};", _MERMAID_PAIRS.sub("\u2060", printable(text)))

    def statements(shapes: list[Shape], indent: str) -> Iterator[str]:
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

    def statements(shapes: list[Shape], indent: str) -> Iterator[str]:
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
