"""What a diagram shows, in any format. A block is a box round its nodes, and a repeated one is drawn once."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import batched, groupby

from graphc_compiler.display.summary import shape_text
from graphc_compiler.spec import Spec

type Arrows = list[tuple[str, str]]

_MOST_CHARACTERS = 60


@dataclass
class Figure:
    id: str
    """Generated, since a name could be a keyword of either language."""
    lines: list[str]
    is_input: bool = False
    has_weights: bool = False
    members: list[Figure] = field(default_factory=list)
    """A box's contents."""


def drawing(spec: Spec, batch: int | None) -> tuple[list[Figure], Arrows]:
    """What every diagram shows: the outermost shapes, and the arrows between nodes, by id."""
    network, graph = spec.network, spec.network.graph
    page, boxes = Figure("", []), dict[str, Figure]()
    ids: dict[tuple[str, ...], str] = {}
    drawn_as: dict[str, str] = {}
    for name, node in network.nodes.items():
        place = (*(group.name.rpartition("/")[2] for group in node.groups), name.rpartition("/")[2])
        if place not in ids:
            ids[place], box = f"n{len(ids)}", page
            for group, title in zip(node.groups, place, strict=False):
                if group.name not in boxes:
                    times = f" x {group.repeat}" if group.repeat > 1 else ""
                    boxes[group.name] = Figure(f"b{len(boxes)}", [f"{title} ({group.block}){times}"])
                    box.members.append(boxes[group.name])
                box = boxes[group.name]
            lines = [f"{place[-1]} ({node.kind})", shape_text(graph.nodes[name]["shape"], batch)]
            if has_weights := bool(network.types[name].weights):
                lines += [f"shares {node.owner}"] * (node.owner != name) + ["frozen"] * node.frozen
            box.members.append(Figure(ids[place], lines, name in network.inputs, has_weights))
        drawn_as[name] = ids[place]
    first_copies = [name for name, node in network.nodes.items() if not any(group.copy for group in node.groups)]
    edges = [(drawn_as[source], drawn_as[reader]) for reader in first_copies for source in graph.predecessors(reader)]
    return page.members, edges


def flattened(shapes: list[Figure]) -> Iterator[Figure]:
    for shape in shapes:
        yield shape
        yield from flattened(shape.members)


def shortened(line: str) -> str:
    return line if len(line) <= _MOST_CHARACTERS else line[: _MOST_CHARACTERS - 1] + "…"


def folded(shapes: list[Figure], arrows: Arrows, most: int) -> tuple[list[Figure], Arrows]:
    """A smaller drawing, with short labels, in which each shape stands for up to `most` neighbours."""
    drawn_as: dict[str, str] = {}

    def joined(run: tuple[Figure, ...]) -> Figure:
        nodes, (first, *others) = _nodes(list(run)), run
        drawn_as.update(dict.fromkeys((node.id for node in nodes), nodes[0].id))
        lines = first.lines
        if others or first.members:
            lines = [first.lines[0], *(f"to {last.lines[0]}" for last in others[-1:]), f"{len(nodes):,} layers"]
            lines.append(nodes[-1].lines[1])
        return Figure(nodes[0].id, list(map(shortened, lines)), all(node.is_input for node in nodes))

    def fold(shapes: list[Figure]) -> Iterator[Figure]:
        for stays_open, run in groupby(shapes, lambda shape: len(_nodes([shape])) > most):
            if stays_open:
                for box in run:
                    yield replace(box, lines=list(map(shortened, box.lines)), members=list(fold(box.members)))
            else:
                neighbours = list(run)
                widest = max(len(_nodes([shape])) for shape in neighbours)
                yield from map(joined, batched(neighbours, most // widest, strict=False))

    smaller = list(fold(shapes))
    ends = dict.fromkeys((drawn_as[source], drawn_as[reader]) for source, reader in arrows)
    return smaller, [(source, reader) for source, reader in ends if source != reader]


def _nodes(shapes: list[Figure]) -> list[Figure]:
    return [shape for shape in flattened(shapes) if not shape.members]
