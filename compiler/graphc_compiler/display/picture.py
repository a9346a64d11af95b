"""The graph as SVG. Graphviz, which comes inside pygraphviz, places boxes and arrows, and never sees a name.

Text is monospaced and measured here, so the picture does not depend on the fonts of the machine that drew it.
"""

import json
from collections.abc import Mapping
from html import escape
from typing import Any

import pygraphviz

from graphc_compiler.display.drawing import Arrows, Figure, drawing, flattened, shortened
from graphc_compiler.spec import Spec
from graphc_runtime.wording import printable, width

_FONT_SIZE, _LINE_HEIGHT, _COLUMN_WIDTH, _PADDING = 12, 15, 7.3, 10
_POINTS_PER_INCH = 72
_INK, _FAINT = "#1c2430", "#5b6778"
_INPUT, _LEARNED, _PLAIN = ("#e6f5ee", "#4aa47c"), ("#e8effd", "#5f8be0"), ("#ffffff", "#b4bdca")
"""A fill and an outline."""


def svg(spec: Spec, batch: int | None = None) -> str:
    """It has no style sheet and no ids, so that it can stand inside any page."""
    shapes, edges = drawing(spec, batch)
    layout = _layout(shapes, edges)
    places = {place["name"]: place for place in layout["objects"]}
    left, top, across, down = _rectangle(layout["bb"])
    left, top, across, down = left - _PADDING, top - _PADDING, across + 2 * _PADDING, down + 2 * _PADDING
    flat = list(flattened(shapes))
    blocks = [(shape, _rectangle(places[f"cluster_{shape.id}"]["bb"])) for shape in flat if shape.members]
    text = "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{across:g}" height="{down:g}" '
            f'viewBox="{left:g} {top:g} {across:g} {down:g}" font-size="{_FONT_SIZE}" '
            'font-family="ui-monospace, Menlo, Consolas, monospace">',
            f"<title>{escape(printable(spec.name))}</title>",
            _box(left, top, across, down, 'fill="#fff"'),
            *(_box(*place, f'fill="{_FAINT}" fill-opacity=".06" stroke="#d5dae2"') for _, place in blocks),
            *(_arrow(edge["pos"]) for edge in layout.get("edges", ())),
            *(_title(shape, *place[:2]) for shape, place in blocks),
            *(_node(shape, places[shape.id]) for shape in flat if not shape.members),
            "</svg>",
        ]
    )
    return text.encode("ascii", "xmlcharrefreplace").decode()  # so that it survives any encoding of stdout


def _layout(shapes: list[Figure], edges: Arrows) -> Any:
    graph = pygraphviz.AGraph(directed=True, strict=False, ranksep=0.3, nodesep=0.3)
    graph.node_attr.update(shape="box", label="", fixedsize="true")
    graph.edge_attr.update(arrowsize=0.6)

    def add(parent: Any, shapes: list[Figure]) -> None:
        for shape in shapes:
            across, down = _size(shape)
            if shape.members:
                blank = f'<<table border="0"><tr><td width="{across:.0f}" height="{_LINE_HEIGHT}"></td></tr></table>>'
                add(parent.add_subgraph(name=f"cluster_{shape.id}", label=blank), shape.members)
            else:
                parent.add_node(shape.id, width=across / _POINTS_PER_INCH, height=down / _POINTS_PER_INCH)

    add(graph, shapes)
    graph.add_edges_from(edges)
    return json.loads(graph.draw(format="json0", prog="dot"))


def _lines(shape: Figure) -> list[str]:
    return [shortened(printable(line)) for line in shape.lines]


def _size(shape: Figure) -> tuple[float, float]:
    lines = _lines(shape)
    return max(map(width, lines)) * _COLUMN_WIDTH + 2 * _PADDING, len(lines) * _LINE_HEIGHT + _PADDING


def _point(text: str) -> complex:
    """Graphviz's y axis points up, and SVG's down."""
    x, y = map(float, text.split(","))
    return complex(x, -y)


def _rectangle(corners: str) -> tuple[float, float, float, float]:
    left, bottom, right, top = map(float, corners.split(","))
    return left, -top, right - left, top - bottom


def _box(left: float, top: float, across: float, down: float, paint: str) -> str:
    return f'<rect x="{left:g}" y="{top:g}" width="{across:g}" height="{down:g}" rx="6" {paint}/>'


def _text(line: str, x: float, y: float, paint: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" {paint}>{escape(line)}</text>'


def _title(block: Figure, left: float, top: float) -> str:
    halo = 'stroke="#f5f6f7" stroke-width="5" paint-order="stroke"'  # arrows pass behind it
    return _text(_lines(block)[0], left + _PADDING, top + _LINE_HEIGHT + 2, f'fill="{_FAINT}" {halo}')


def _node(shape: Figure, place: Mapping[str, str]) -> str:
    centre, (across, down) = _point(place["pos"]), _size(shape)
    fill, outline = _INPUT if shape.is_input else _LEARNED if shape.has_weights else _PLAIN
    top = centre.imag - down / 2
    parts = [_box(centre.real - across / 2, top, across, down, f'fill="{fill}" stroke="{outline}"')]
    for number, line in enumerate(_lines(shape)):
        paint = f'fill="{_FAINT}"' if number else f'fill="{_INK}" font-weight="600"'
        parts.append(_text(line, centre.real, top + (number + 1) * _LINE_HEIGHT + 1, paint))
    return f'<g class="node" text-anchor="middle">{"".join(parts)}</g>'


def _arrow(spline: str) -> str:
    """From Graphviz's `e,TIP START CONTROL CONTROL END ...`."""
    tip, start, *rest = map(_point, spline.removeprefix("e,").split())
    base = rest[-1]
    wing = (tip - base) * 0.45j

    def points(*values: complex) -> str:
        return " ".join(f"{value.real:g},{value.imag:g}" for value in values)

    return (
        f'<g class="edge"><path d="M{points(start)} C{points(*rest)}" fill="none" stroke="{_FAINT}"/>'
        f'<polygon points="{points(tip, base + wing, base - wing)}" fill="{_FAINT}"/></g>'
    )
