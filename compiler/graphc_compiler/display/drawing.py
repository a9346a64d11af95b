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
    """The box of one node or, with `members`, the box round a block."""

    id: str
    """Generated, since a node's name could be a keyword of Mermaid or DOT."""
    lines: list[str]
    is_input: bool = False
    has_weights: bool = False
    members: list[Figure] = field(default_factory=list)


def drawing(spec: Spec, batch: int | None) -> tuple[list[Figure], Arrows]:
    """What every diagram shows: the outermost figures, and the arrows between nodes, by id."""
    network, page, boxes = spec.network, Figure("", []), dict[str, Figure]()
    ids: dict[tuple[str, ...], str] = {}
    drawn_as: dict[str, str] = {}
    for name, node in network.nodes.items():
        place = (*(block.name.rpartition("/")[2] for block in node.blocks), name.rpartition("/")[2])
        if place not in ids:
            ids[place], box = f"n{len(ids)}", page
            for block, title in zip(node.blocks, place, strict=False):
                if block.name not in boxes:
                    times = f" x {block.repeat}" if block.repeat > 1 else ""
                    boxes[block.name] = Figure(f"b{len(boxes)}", [f"{title} ({block.block}){times}"])
                    box.members.append(boxes[block.name])
                box = boxes[block.name]
            shape = network.shapes[name]
            lines = [f"{place[-1]} ({node.kind})", shape_text(shape and shape[1:], batch)]
            if has_weights := bool(network.types[name].weights):
                lines += [f"shares {node.owner}"] * (node.owner != name) + ["frozen"] * node.frozen
            box.members.append(Figure(ids[place], lines, name in network.inputs, has_weights))
        drawn_as[name] = ids[place]
    first_copies = [node for node in network.nodes.values() if not any(block.copy for block in node.blocks)]
    arrows = [(drawn_as[name], drawn_as[node.name]) for node in first_copies for name in dict.fromkeys(node.inputs)]
    return page.members, arrows


def flattened(figures: list[Figure]) -> Iterator[Figure]:
    for figure in figures:
        yield figure
        yield from flattened(figure.members)


def shortened(line: str) -> str:
    return line if len(line) <= _MOST_CHARACTERS else line[: _MOST_CHARACTERS - 1] + "…"


def folded(figures: list[Figure], arrows: Arrows, most: int) -> tuple[list[Figure], Arrows]:
    """A smaller drawing, with short labels, in which each figure stands for up to `most` neighbours."""
    drawn_as: dict[str, str] = {}

    def joined(run: tuple[Figure, ...]) -> Figure:
        nodes, (first, *others) = _nodes(list(run)), run
        drawn_as.update(dict.fromkeys((node.id for node in nodes), nodes[0].id))
        lines = first.lines
        if others or first.members:
            lines = [first.lines[0], *(f"to {last.lines[0]}" for last in others[-1:]), f"{len(nodes):,} layers"]
            lines.append(nodes[-1].lines[1])
        return Figure(nodes[0].id, list(map(shortened, lines)), all(node.is_input for node in nodes))

    def fold(figures: list[Figure]) -> Iterator[Figure]:
        for stays_open, run in groupby(figures, lambda figure: len(_nodes([figure])) > most):
            if stays_open:
                for box in run:
                    yield replace(box, lines=list(map(shortened, box.lines)), members=list(fold(box.members)))
            else:
                neighbours = list(run)
                widest = max(len(_nodes([figure])) for figure in neighbours)
                yield from map(joined, batched(neighbours, most // widest, strict=False))

    smaller = list(fold(figures))
    ends = dict.fromkeys((drawn_as[source], drawn_as[reader]) for source, reader in arrows)
    return smaller, [(source, reader) for source, reader in ends if source != reader]


def _nodes(figures: list[Figure]) -> list[Figure]:
    return [figure for figure in flattened(figures) if not figure.members]
