"""Follows README.md and each page of docs/ from top to bottom, in a folder with copies of specs/ and examples/.

`sh` and `python` blocks are run, as are the `$ ` lines of `console` blocks. `yaml` blocks are checked as specs, and one
whose first line is `# NAME.yaml` is saved under that name. A block that starts with a comment such as
`# Needs a download.` has only its syntax checked. Blocks of any other language are output.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

import graphc as gc
from graphc.commands import application
from graphc_compiler.layers.activations import activations
from support.commands import graphc

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SMALL_NETWORK = "nodes: [input, dense: auto]\n"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def follow_shell(text, *, run):
    done = subprocess.run(["bash", "-eu" if run else "-n", "-c", text], capture_output=True, text=True)
    assert done.returncode == 0, f"{text}\n{done.stderr}"


def follow_yaml(text):
    named = re.match(r"# (\S+\.yaml)\n", text)
    path = Path(named[1] if named else "unnamed.yaml")
    is_whole = re.search(r"^nodes:", text, re.MULTILINE)
    path.write_text(text if is_whole else SMALL_NETWORK + text, encoding="utf-8")
    outcome = graphc("check", path)
    assert outcome.status == 0, outcome.stderr
    assert not (is_whole and outcome.stderr)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("specs", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    for family in (gc.layer, activations, gc.loss):  # pages define their own
        monkeypatch.setattr(family, "kinds", dict(family.kinds))


@each_page
@pytest.mark.filterwarnings("ignore::graphc.GraphcWarning")
def test_its_code_runs(page, folder):
    names = {"__name__": "__main__"}
    for block in (token for token in tokens(page) if token.type == "fence"):
        text, run = block.content, not block.content.startswith("# Needs ")
        if block.info in ("sh", "bash"):
            follow_shell(text, run=run)
        elif block.info == "console":
            follow_shell("\n".join(re.findall(r"^\$ (.*)", text, re.MULTILINE)), run=run)
        elif block.info == "yaml" and run:
            follow_yaml(text)
        elif block.info == "python":
            code = compile("\n" * (block.map[0] + 1) + text, page, "exec")  # so that a traceback shows the page's line
            if run:
                exec(code, names)


def anchors(page):
    parsed = tokens(page)
    headings = [parsed[place + 1].content for place, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_links_lead_somewhere(page):
    links = [part.attrs.get("href") for token in tokens(page) for part in token.children or ()]
    for link in {link for link in links if link and "://" not in link}:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_command_and_option_is_described():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    index = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    for name, command in typer.main.get_command(application()).commands.items():
        assert f"`{name}" in index
        for spellings in (parameter.opts for parameter in command.params if parameter.opts[0].startswith("-")):
            assert any(re.search(rf"[ `\[]{spelling}\b", manual) for spelling in spellings), (name, spellings)


def test_every_spec_has_one_result():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for spec in ROOT.glob("specs/*.yaml"):
        assert manual.count(f"\n| [`{spec.stem}`](../specs/{spec.name}) |") == 1, spec.name
