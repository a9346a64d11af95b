"""A quick, seeded slice of the fuzzer, and proof that it can find, shrink and report a wrong result."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fuzz import layers
from fuzz.case import Case
from fuzz.checking import check
from fuzz.drawing import draw_case
from fuzz.shrinking import shrink
from graphc_compiler.cpu.emit import prelude
from graphc_compiler.cpu.language import maths
from graphc_compiler.layers.scope import layer
from support.cases import perceptron


def test_every_layer_can_be_drawn():
    tables = (layers.ON_ANY, layers.ON_SPACE, layers.ON_SEQUENCE, layers.ON_TWO, layers.ACTIVATIONS)
    assert {"input", "embedding"}.union(*tables) >= {cls.kind for cls in layer.built_in.values()}


@pytest.mark.parametrize("seed", range(6, 18))
def test_random_networks_match_the_interpreter(seed):
    outcome = check(draw_case(seed), run=True)
    assert outcome.verdict != "failed", outcome.reason


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_plans_are_proved(first):
    outcomes = {seed: check(draw_case(seed, to_plan=True), run=False) for seed in range(first, first + 50)}
    assert not {seed: outcome.reason for seed, outcome in outcomes.items() if outcome.verdict != "passed"}


def test_a_slightly_wrong_kernel_is_found_and_shrunk(monkeypatch):
    monkeypatch.setattr(prelude, "tanh", lambda x: maths.tanh(x) * 1.002)
    case = perceptron((20, 16, 16, 3), 16, between=["tanh", "relu"], tasks=["predict"], rows_to_predict=4)
    small = shrink(case, lambda smaller: check(smaller, run=True).reason.startswith("Mismatch"))
    assert [kind for node in small.nodes for kind in node] == ["input", "tanh", "dense"]


def test_the_command_saves_a_failure_and_reports_the_paths(tmp_path):
    good = perceptron((3, 4, 2), 5)
    for name, case in {"good": good, "bad": replace(good, seed=7, vectors="mmx")}.items():
        (tmp_path / f"{name}.yaml").write_text(case.to_yaml())
    arguments = [*tmp_path.glob("*.yaml"), "--plan", "--shrink", "0", "--failures", tmp_path / "failures"]
    done = subprocess.run(
        [sys.executable, "-m", "fuzz", *arguments], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "1 passed, 0 inconclusive, 1 failed" in done.stdout
    assert "tile: dynamic shares" in done.stdout.partition("Not reached:")[2]
    assert Case.read(tmp_path / "failures" / "7.yaml").vectors == "mmx"
