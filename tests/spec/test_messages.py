"""What `graphc check` prints for each spec of messages.txt. Run with UPDATE_SNAPSHOTS=1 to write it there anew."""

import json
import os
import re
from pathlib import Path

import pytest

from support.commands import graphc

SNAPSHOTS = Path(__file__).with_name("messages.txt")
DIVIDER = "--- prints\n"
CASES = dict(re.findall(r"^=== (.*?)\n(.*?)(?=^=== |\Z)", SNAPSHOTS.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("title", CASES)
def test_message(title, tmp_path, monkeypatch):
    spec, _, expected = CASES[title].partition(DIVIDER)
    monkeypatch.chdir(tmp_path)
    Path("spec.yaml").write_text(spec)
    outcome = graphc("check", "spec.yaml")
    printed = f"{outcome.stderr}{outcome.stdout}\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        CASES[title], expected = spec + DIVIDER + printed, printed
        SNAPSHOTS.write_text("".join(f"=== {title}\n{case}" for title, case in CASES.items()))
    assert printed == expected
    assert outcome.status == ("error[" in printed)


def test_a_damaged_model_does_not_hide_the_files_after_it(tmp_path):
    (tmp_path / "bad.safetensors").write_text("garbage")
    (tmp_path / "bad.yaml").write_text("nodes: [input, dens: 3]")
    outcome = graphc("check", tmp_path / "bad.safetensors", tmp_path / "bad.yaml", "--json")
    assert [found["code"] for found in json.loads(outcome.stdout)["diagnostics"]] == ["unreadable", "unknown-kind"]
