"""What `graphc check` prints for each spec of messages.txt. Run with UPDATE_SNAPSHOTS=1 to write it there anew."""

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
