"""A change that is meant to leave generated code alone must pass this. UPDATE_SNAPSHOTS=1 accepts any other."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from support.commands import graphc

SPECS = Path(__file__).parents[2] / "specs"
DIGESTS = Path(__file__).with_name("generated_source.json")
TARGETS = ("avx2", "avx512", "neon")
DATA = {
    "forecaster": ("Month,Passengers", [f"{1950 + n // 12}-{n % 12 + 1:02},{100 + n}" for n in range(60)]),
    "spam": (None, [f"{'spam' if n % 3 else 'ham'}\tword{n % 7} and word{n % 5}" for n in range(60)]),
}
"""Made-up rows for the specs that name none."""


def generated_source(spec, target, folder):
    options = ["--set", "nodes.new_classes.units=10"] if spec.stem == "fine_tune" else []
    if spec.stem in DATA:
        header, rows = DATA[spec.stem]
        (folder / "rows.txt").write_text("\n".join([header, *rows] if header else rows))
        options = ["--set", f"data.train={folder / 'rows.txt'}"]
    outcome = graphc("compile", spec, "--emit", "python", "--target", target, *options)
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


@pytest.mark.filterwarnings("ignore:.*rows with no target")
def test_the_shipped_specs_compile_to_the_same_source_as_before(tmp_path):
    digests = {
        f"{spec.stem} on {target}": hashlib.sha256(generated_source(spec, target, tmp_path).encode()).hexdigest()[:16]
        for spec in sorted(SPECS.glob("*.yaml"))
        for target in TARGETS
    }
    if os.environ.get("UPDATE_SNAPSHOTS"):
        DIGESTS.write_text(json.dumps(digests, indent=0) + "\n")
    assert digests == json.loads(DIGESTS.read_text())
