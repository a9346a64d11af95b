import os
import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest

from graphc_compiler.display import mermaid
from graphc_compiler.display.picture import svg
from graphc_compiler.spec import load_spec, parse_spec
from support.names import HOSTILE, shown

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.yaml"))
MERMAID = Path(__file__).parent / "node_modules/mermaid/dist/mermaid.min.js"
needs_mermaid = pytest.mark.skipif(not MERMAID.exists(), reason="run `npm ci` in tests/visual, with Node.js 26")
DRAW = "async text => { document.body.innerHTML = (await mermaid.render('graph', text)).svg }"


def hostile_spec(*more):
    layers = [{"dense": {"name": name, "units": 1}} for name in (*HOSTILE, *more)]
    return parse_spec(
        {"name": "</title></svg><script>alert(1)</script>", "nodes": [{"input": {"name": "x", "shape": [1]}}, *layers]},
        "test",
    )


def parts(picture, kind):
    return ElementTree.fromstring(picture).findall(f".//{{*}}g[@class='{kind}']")


def corners(node):
    xs, ys = zip(*(map(float, point.split(",")) for point in re.findall(r"[-\d.,]+", node[0].get("d"))), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_svg_has_a_separate_box_for_each_node_and_an_arrow_for_each_edge(path):
    spec = load_spec(path)
    picture, text = svg(spec), mermaid(spec)
    boxes = [corners(node) for node in parts(picture, "node")]
    assert len(boxes) == text.count("<br>(batch")
    assert not any(a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for a, b in combinations(boxes, 2))

    def box_at(point):
        x, y = map(float, point.split(","))
        return next(n for n, box in enumerate(boxes) if box[0] - 2 < x < box[2] + 2 and box[1] - 2 < y < box[3] + 2)

    ends = [(line.get("d")[1:].split("C")[0], head.get("points").split()[1]) for line, head in parts(picture, "edge")]
    drawn = [f"n{box_at(start)} --> n{box_at(tip)}" for start, tip in ends]
    assert sorted(drawn) == sorted(line.strip() for line in text.splitlines() if "-->" in line)


def test_svg_needs_no_program_on_the_path():
    command = [sys.executable, "-m", "graphc", "display", SPECS[0], "--format", "svg", "--batch", "7"]
    done = subprocess.run(command, env={**os.environ, "PATH": ""}, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert all(node[2].text.startswith("(7, ") for node in parts(done.stdout, "node"))


def test_names_stay_text_and_inside_their_boxes(page):
    spec = hostile_spec(r"\N \G \l", "a\0b", "a  b", "全角の名前" * 4)
    page.set_content(svg(spec))
    names = [f"{shown(name)} ({node.kind})" for name, node in spec.network.nodes.items()]
    assert page.locator(".node text:first-of-type").all_text_contents() == names
    assert page.locator("title").text_content() == spec.name
    assert page.locator(".node").evaluate_all(
        "nodes => nodes.every(node => node.getBBox().width <= node.firstElementChild.getBBox().width + 0.1)"
    )


@needs_mermaid
def test_mermaid_itself_reads_and_draws_every_diagram(page):
    page.add_script_tag(path=MERMAID)
    for spec in [*map(load_spec, SPECS), hostile_spec()]:
        text = mermaid(spec)
        page.evaluate(DRAW, text)
        assert page.locator(".node").count() == text.count("<br>(batch")
        assert page.locator(".flowchart-link").count() == text.count(" --> ")
        assert page.locator(".cluster").count() == text.count("subgraph ")
    names = [f"{shown(name)} ({node.kind}) (batch, 1)" for name, node in spec.network.nodes.items()]
    # Mermaid wraps a label by turning a space into a new line.
    labels = [" ".join(node.locator("text > tspan").all_text_contents()) for node in page.locator(".node").all()]
    assert [label.replace("\u2060", "") for label in labels] == names
    assert page.evaluate("mermaid.parse('graph TD\\n a --> end', {suppressErrors: true})") is False


LARGE = {
    "deep": ["relu"] * 600,
    "wide": [*({"relu": {"from": "x"}} for _ in range(300)), {"add": {"from": [f"relu_{n}" for n in range(300)]}}],
    "blocks": ["pair"] * 300,
    "long names": [{"relu": {"name": f"{n}{'<' * 100}"}} for n in range(200)],
}


@needs_mermaid
@pytest.mark.parametrize("name", LARGE)
def test_a_network_too_large_for_mermaid_is_folded_and_loses_no_layer(name, page):
    nodes = [{"input": {"name": "x", "shape": [1]}}, *LARGE[name]]
    spec = parse_spec({"blocks": {"pair": {"nodes": ["relu", "tanh"]}}, "nodes": nodes}, "test")
    text = mermaid(spec)
    page.add_script_tag(path=MERMAID)
    page.evaluate("mermaid.initialize({maxEdges: 500})")
    page.evaluate(DRAW, text)
    labels = page.locator(".node").evaluate_all("nodes => nodes.map(node => node.querySelector('text').innerHTML)")
    assert sum(int((re.findall(r">(\d+) layers<", label) or [1])[0]) for label in labels) == len(spec.network.nodes)
    assert page.locator(".flowchart-link").count() == text.count(" --> ") >= len(labels) - 1 >= 50
