"""The graph as SVG. Graphviz, which comes inside pygraphviz, draws the boxes and arrows, and the text is added here.

Graphviz is given no text, since it would measure text with whatever fonts are installed, through an old Fontconfig
that prints warnings (https://github.com/pygraphviz/pygraphviz/issues/648). So no name needs Graphviz's escapes either.
"""

import re
from xml.etree import ElementTree

import pygraphviz

from graphc_compiler.display.drawing import Figure, drawing, flattened, shortened
from graphc_compiler.spec import Spec
from graphc_runtime.wording import printable, width

_LINE_HEIGHT, _COLUMN_WIDTH, _PADDING, _POINTS_PER_INCH = 15, 7.3, 10, 72
_FONT = {"font-size": "12", "font-family": "ui-monospace, Menlo, Consolas, monospace"}
_FAINT = "#5b6778"
_HEADING = {"fill": "#1c2430", "font-weight": "600"}
_BLOCK_TITLE = {"text-anchor": "start", "stroke": "#f5f6f7", "stroke-width": "5", "paint-order": "stroke"}
_INPUT, _LEARNED, _PLAIN = ("#e6f5ee", "#4aa47c"), ("#e8effd", "#5f8be0"), ("#ffffff", "#b4bdca")
"""A fill and an outline."""


def svg(spec: Spec, batch: int | None = None) -> str:
    """The picture has no style sheet and no ids, so that it can stand inside any page."""
    figures, arrows = drawing(spec, batch)
    graph = pygraphviz.AGraph(directed=True, strict=False, ranksep=0.3, nodesep=0.3, pad=0.14, outputorder="edgesfirst")
    graph.node_attr.update(shape="box", style="rounded,filled", label="", fixedsize="true")
    graph.edge_attr.update(arrowsize=0.6, color=_FAINT)
    _add_figures(graph, figures)
    graph.add_edges_from(arrows)

    picture = ElementTree.fromstring(graph.draw(format="svg_inline", prog="dot"))
    picture.attrib = {key: value.removesuffix("pt") for key, value in picture.items()} | _FONT
    picture.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "fill": _FAINT, "text-anchor": "middle"}
    by_id = {figure.id: figure for figure in flattened(figures)}
    for group in list(picture.iter("g")):
        del group.attrib["id"]
        for title in group.findall("title"):  # Graphviz's name for the group, which would show as a tooltip
            group.remove(title)
            if figure := by_id.get((title.text or "").removeprefix("cluster_")):
                # A block's title goes last in the picture, so that arrows pass behind it.
                _add_text(picture[0] if figure.members else group, figure, group[0].attrib["d"])
    ElementTree.SubElement(picture, "title").text = printable(spec.name)
    return ElementTree.tostring(picture).decode()  # in ASCII, so that it survives any encoding of stdout


def _add_figures(graph: pygraphviz.AGraph, figures: list[Figure]) -> None:
    for figure in figures:
        across = max(map(width, _lines(figure))) * _COLUMN_WIDTH + 2 * _PADDING
        if figure.members:
            blank = f'<<table border="0"><tr><td width="{across:.0f}" height="{_LINE_HEIGHT}"></td></tr></table>>'
            paint = {"style": "rounded,filled", "fillcolor": f"{_FAINT}0f", "color": "#d5dae2"}
            _add_figures(graph.add_subgraph(name=f"cluster_{figure.id}", label=blank, **paint), figure.members)
        else:
            fill, outline = _INPUT if figure.is_input else _LEARNED if figure.has_weights else _PLAIN
            across, down = (size / _POINTS_PER_INCH for size in (across, len(figure.lines) * _LINE_HEIGHT + _PADDING))
            graph.add_node(figure.id, width=across, height=down, fillcolor=fill, color=outline)


def _add_text(parent: ElementTree.Element, figure: Figure, outline: str) -> None:
    """Puts the figure's lines inside the box whose SVG path is `outline`."""
    numbers = [float(number) for number in re.findall(r"[-\d.]+", outline)]
    left, right, top = min(numbers[::2]), max(numbers[::2]), min(numbers[1::2])
    x, first = (left + _PADDING, _BLOCK_TITLE) if figure.members else ((left + right) / 2, _HEADING)
    for number, line in enumerate(_lines(figure), 1):
        y = top + number * _LINE_HEIGHT + 1
        ElementTree.SubElement(parent, "text", first if number == 1 else {}, x=f"{x:g}", y=f"{y:g}").text = line


def _lines(figure: Figure) -> list[str]:
    return [shortened(printable(line)) for line in figure.lines]
