"""The shape of what is generated: fusion, readability, and other processors."""

import re

import numpy as np
import pytest

from support.commands import graphc

SPEC = """
name: net
nodes:
  - input: {shape: [784]}
  - dense: {units: 128, activation: gelu, name: "first '''); import os #"}
  - dense: {units: 10, activation: softmax}
train: {optimizer: adam, batch_size: 64}
"""


@pytest.fixture
def spec(tmp_path):
    path = tmp_path / "net.yaml"
    path.write_text(SPEC)
    return path


def test_compile_writes_a_module_with_forward_and_backward(spec, tmp_path):
    assert graphc("compile", spec, "-o", tmp_path / "out").status == 0
    text = (tmp_path / "out" / "net_compiled.py").read_text()
    names = {"__name__": "net_compiled"}
    exec(compile(text, "net_compiled.py", "exec", dont_inherit=True), names)
    assert {"forward", "backward", "step"} <= names.keys()
    assert all("import os" not in line.partition("#")[0] for line in text.splitlines())
    assert re.search(r"# forward: .*first", text)


@pytest.mark.parametrize(
    ("target", "multiply_add"),
    [("avx2", r"vfmadd\d+ps.*ymm"), ("avx512", r"vfmadd\d+ps.*zmm"), ("neon", r"fmla\s+v\d+\.4s")],
)
def test_cross_compiles_to_vector_code_that_calls_no_maths_library(spec, target, multiply_add):
    assembly = graphc("compile", spec, "--emit", "asm", "--target", target).stdout
    assert len(re.findall(multiply_add, assembly)) > 50
    assert not re.search(r"\b(expf|logf|erff|tanhf)\b", assembly)


@pytest.mark.parametrize(
    ("stage", "mark"),
    [("ir", "Contract("), ("kernels", "sum("), ("plan", "stage 0"), ("python", "@kernel"), ("llvm", " x float>")],
)
def test_prints_each_stage_the_same_every_time(spec, stage, mark):
    first, second = (graphc("compile", spec, "--emit", stage).stdout for _ in range(2))
    assert mark in first
    assert first == second


def test_a_layer_and_its_update_are_one_kernel_each(spec):
    overrides = ["--set", "nodes=[{input: {shape: [20]}}, {dense: {units: 64, activation: relu}}, {dense: 1}]"]
    kernels = graphc("profile", spec, *overrides, "--set", "train.batch_size=32", "--seconds", 0.01, "--json").json[
        "kernels"
    ]
    products = {(kernel["phase"], kernel["nodes"]) for kernel in kernels if kernel["gflops"]}
    assert {("forward", "dense_0, relu_0"), ("backward+update", "dense_0")} <= products


def test_profile_accounts_for_the_whole_step(spec):
    report = graphc("profile", spec, "--seconds", "0.05", "--json").json
    assert np.isclose(sum(kernel["seconds"] for kernel in report["kernels"]), report["step"]["seconds"])
    flops = report["step"]["gflops"] * 1e9 * report["step"]["seconds"]
    assert flops == pytest.approx(64 * (4 * 784 * 128 + 6 * 128 * 10), rel=0.02)
    assert any("first" in kernel["nodes"] for kernel in report["kernels"])
    assert "% of peak" in graphc("profile", spec, "--seconds", "0.05").stdout


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_a_product_keeps_its_accumulators_in_registers(spec, target):
    assembly = graphc("compile", spec, "--emit", "asm", "--target", target).stdout
    loops = [body for _, body in re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1\n", assembly, re.MULTILINE)]
    products = [body for body in loops if body.count("vfmadd") > max(7, 0.4 * body.count("\n"))]
    assert len(products) >= 2
    assert not [body for body in products if re.search(r"mm\d+, -?\d*\(%rsp\)", body)]
