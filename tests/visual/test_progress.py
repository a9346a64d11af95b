import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from graphc_runtime.wording import width

SETUP = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import graphc.fitting.progress
from support.models import line, plane
graphc.fitting.progress.SECONDS_BEFORE_BAR = graphc.fitting.progress.SECONDS_PER_FRAME = 0
model = line()
"""
FIT = "history = model.fit(*plane(), epochs=12, optimizer={'sgd': 0.02})"
CONTROL = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


def on_a_terminal(columns, **variables):
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    inherited = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "COLUMNS")}
    environment = {**inherited, "TERM": "xterm-256color", "PYTHONIOENCODING": "utf-8", **variables}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": theirs}
    shown = b""
    with subprocess.Popen([sys.executable, "-c", SETUP + FIT], env=environment, **streams) as process:
        os.close(theirs)
        with contextlib.suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0, shown
    return shown.decode()


def test_a_terminal_shows_a_falling_curve_as_it_trains_and_afterwards():
    shown = on_a_terminal(100)
    assert "\x1b[38;" in shown
    *frames, last = re.findall(r"loss ([▁-█]+) ", shown)
    assert len(frames) > 5
    assert (last[0], last[-1], list(last)) == ("█", "▁", sorted(last, reverse=True))


def test_a_narrow_terminal_without_colour():
    shown = on_a_terminal(40, NO_COLOR="1")
    assert not re.search(r"\x1b\[[\d;]*3\d[\d;]*m", shown)
    assert re.search(r"loss [▁-█]{19} [\d.]+ +\d+%", CONTROL.sub("", shown))
    assert max(map(width, CONTROL.sub("", shown).splitlines())) <= 40


def test_a_terminal_without_unicode():
    shown = on_a_terminal(80, PYTHONIOENCODING="ascii")
    assert re.search(r"loss \^[-=^.]+_+ ", shown)
    assert "\\u" not in shown


def test_a_pipe_gets_plain_lines_and_nothing_is_imported_for_drawing():
    check = "assert not {'rich', 'matplotlib', 'jinja2', 'pygraphviz', 'IPython'} & set(sys.modules)"
    done = subprocess.run([sys.executable, "-c", f"{SETUP}{FIT}\n{check}"], capture_output=True, text=True, check=True)
    assert done.stdout == ""
    assert done.stderr.splitlines()[-1].startswith("epoch 12/12  loss ")
    assert done.stderr.replace("\n", "").isprintable()
    assert done.stderr.isascii()


def test_a_notebook_shows_the_model_its_progress_and_its_curves(monkeypatch):
    nbclient, notebooks = pytest.importorskip("nbclient"), pytest.importorskip("nbformat.v4")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    hostile = "graphc.Model(graphc.Input('<script>') >> graphc.Dense('auto'))"
    sources = [SETUP + "model", FIT, "history.plot()", "history.plot();", hostile]
    notebook = notebooks.new_notebook(cells=list(map(notebooks.new_code_cell, sources)))
    nbclient.execute(notebook, kernel_name="python3", timeout=300)
    (model,), progress, (result,), (statement,), (unfinished,) = (cell.outputs for cell in notebook.cells)

    assert model.data["text/html"].count('class="node"') == 2
    assert ">dense_0</td>" in model.data["text/html"]
    assert "&lt;script&gt;" in unfinished.data["text/html"]
    assert "<script>" not in unfinished.data["text/html"]

    (bar,) = (output.data["text/html"] for output in progress if output.output_type == "display_data")
    assert re.search(r'<progress value="1.000">.*<polyline points="0,2.0 ', bar)
    assert {output.name for output in progress if output.output_type == "stream"} == {"stdout"}
    assert "epoch 12/12" in "".join(output.get("text", "") for output in progress)
    assert "image/png" in result.data
    assert "image/png" in statement.data
