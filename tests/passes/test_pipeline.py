"""Every pass keeps the program's meaning, leaves its input alone, and can be printed and verified."""

from dataclasses import replace

import numpy as np
import pytest

from graphc_compiler import ir
from graphc_compiler.cpu import pipeline
from graphc_compiler.ir import Function
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.kernels.indexing import Affine, Axis
from graphc_compiler.passes import Pass, VerificationError, run_passes
from support.commands import graphc
from support.compiled import assert_close, descent, random_data, random_store
from support.kernels import Passes, run_kernels
from support.networks import attention, chain, conv, conv_net, data, dense, rectified, recurrent, weight


def embedding():
    table = weight("table", 5000, 19)
    (gradient,) = ir.gradients(ir.tanh(ir.gather(table, data(4, dtype="int32"))).sum(), [table])
    return Function(updates={table: table - ir.learning_rate() * gradient})


CASES = {
    "one row": (lambda: descent(chain(5, 7, 3)), 1, {}),
    "many chunks": (lambda: descent(chain(3, 20, 2)), 5000, {}),
    "large weights": (lambda: descent(chain(301, 130, 515)), 20, {}),
    "many owners": (lambda: descent(chain(1031, 90, 3)), 4, {}),
    "zeros": (lambda: descent(rectified(9, 301, 263, 3)), 70, {}),
    "batch norm": (lambda: descent(conv_net(9)), 70, {"longest_chunk": 16}),
    "winograd": (lambda: descent(conv(dense(data(8, 6, 2), 25, "first"), 27, "second", padding=1)), 9, {}),
    "loop": (lambda: descent(recurrent(reverse=True)), 300, {}),
    "lookup": (lambda: descent(attention()), 40, {"longest_chunk": 16, "longest_sum": 8}),
    "sparse update": (embedding, 9, {}),
}


@pytest.fixture(scope="module", params=CASES)
def passes(request):
    function, rows, thresholds = CASES[request.param]
    return Passes(function(), rows, **thresholds)


def results_of(function, inputs):
    values, spaces = interpret(function.tensors(), inputs), {"weight": "weights", "moment": "moments"}
    return (
        {("output", name): values[x] for name, x in function.outputs.items()}
        | {("totals", name): values[x] for name, x in function.totals.items()}
        | {(spaces[old.op.role], old.op.name): values[new] for old, new in function.updates.items()}
    )


def test_each_pass_up_to_tiling_keeps_the_meaning(passes):
    function, generator = passes.after["trace"], np.random.default_rng(0)
    rows = max(passes.partition.capacity - 1, 1)
    inputs = {
        "data": random_data(function, rows, generator),
        "weight": random_store(function, "weight", generator),
        "scalar": {"rate": 0.5},
    }
    expected, checked = results_of(function, inputs), 0
    for name, form, program in passes.pass_results[1:]:
        if form in (pipeline.TENSORS, pipeline.KERNELS):
            is_function, checked = form is pipeline.TENSORS, checked + 1
            found = results_of(program, inputs) if is_function else run_kernels(program, passes.partition, inputs, rows)
            for key, values in expected.items():
                assert_close(found[key].ravel()[: values.size], values.ravel(), f"{key} after {name}", 1e-9)
    assert checked == 12


def test_no_pass_changes_what_it_is_given(passes):
    target, feeds = passes.partition.target, passes.feeds
    steps = pipeline.rewriting_passes(passes.partition.capacity, target) + pipeline.planning_passes(
        feeds, passes.partition
    )
    for step, given, result in zip(steps, passes.pass_results, passes.pass_results[1:], strict=False):
        text = given.form.format(given.program)
        assert step.form.format(step.run(given.program)) == result.form.format(result.program), step.name
        assert given.form.format(given.program) == text, step.name


def moved(kernel, distance):
    *rest, store = kernel.body
    return replace(kernel, body=(*rest, store._replace(at=store.at.shifted(distance))))


def with_stray_axis(kernel):
    *rest, store = kernel.body
    return replace(kernel, body=(*rest, store._replace(at=Affine.of(Axis(2)))))


def retyped(function):
    return replace(function, outputs={"y": replace(function.outputs["y"], shape=(ir.BATCH, 99))})


FAULTS = {
    "is not the type": ("simplify", retyped),
    "totals must not": ("simplify", lambda function: Function(totals=function.outputs)),
    "out of bounds": ("lower", lambda items: [moved(items[0], 1), *items[1:]]),
    "no loop around it": ("lower", lambda items: [with_stray_axis(items[0]), *items[1:]]),
    "before it is made": ("lower", lambda items: [replace(items[0], body=items[0].body[::-1])]),
    "every chunk writes": ("lower", lambda items: [replace(item, chunked=True) for item in items]),
    "read before it is written": ("fuse", lambda items: items[::-1]),
    "exactly one loop": ("tile", lambda nests: [replace(nest, outer=nest.outer[1:]) for nest in nests]),
    "wrong kind of stage": ("schedule", lambda stages: [replace(each, chunked=not each.chunked) for each in stages]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_pass_is_named(fault):
    name, spoil = FAULTS[fault]
    result = next(each for each in Passes(descent(chain(5, 7, 3)), 600).pass_results if each.after == name)
    with pytest.raises(VerificationError, match=f"after `spoil`, .*{fault}"):
        run_passes([Pass("spoil", spoil, result.form)], result.program)


def printed(*options):
    outcome = graphc("compile", "specs/iris.yaml", "--target", "avx2", *options)
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


def test_the_command_prints_the_program_on_either_side_of_a_pass():
    assert printed("--emit", "kernels") == printed("--after", "fuse") == printed("--before", "gather-by-owner")
    assert printed("--emit", "ir") == printed("--emit", "kernels", "--before", "simplify")
    assert printed("--emit", "plan") == printed("--after", "allocate")
    before, after = printed("--before", "fuse"), printed("--after", "fuse")
    assert (
        printed("--before", "fuse", "--after", "fuse") == f"# ---- after prefetch\n{before}\n# ---- after fuse\n{after}"
    )
    assert printed("--after", "all").count("# ---- after ") == len(Passes(descent(chain(2, 2)), 2).pass_results)


def test_the_command_lists_the_passes_when_one_is_misspelt():
    outcome = graphc("compile", "specs/iris.yaml", "--after", "fusion")
    assert outcome.status == 1
    assert "no pass `fusion`" in outcome.stderr
    assert "prefetch, fuse, " in outcome.stderr


def test_a_users_names_are_escaped():
    text = printed("--after", "all", "--set", 'nodes=[input, {dense: {units: auto, name: "a\\u202eb \'"}}]')
    assert text.isascii()
    assert "a\\u202eb" in text
