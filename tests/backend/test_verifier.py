"""The verifier accepts what the passes make, and refuses plans that have been spoiled in each way that matters."""

import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import graphc as gc
from fuzz.checking import check
from graphc_compiler.cpu import pipeline
from graphc_compiler.cpu.tile import tiling
from graphc_compiler.cpu.verify import regions, verify_plan
from graphc_compiler.cpu.verify.regions import Box
from graphc_compiler.kernels import fuse
from graphc_compiler.kernels.kernel import TimeLoop
from graphc_compiler.passes import VerificationError
from graphc_runtime.errors import InternalError
from support.cases import ZEN_5, perceptron
from support.commands import graphc
from support.compiled import descent
from support.kernels import Passes
from support.networks import attention, chain, conv_net, recurrent


def go_dynamic_whatever_the_prologues_do(monkeypatch):
    monkeypatch.setattr(
        tiling, "can_be_dynamic", lambda nest: [loop for loop in nest.outer if loop.parallel] == [*nest.outer[:1]]
    )
    return perceptron((784, 4096, 10), 32, tasks=["predict"], **ZEN_5), "another thread may have written"


def round_chunk_strides_down(monkeypatch):
    def allocate(stages, partition, exact=pipeline.allocate):
        plan, rows = exact(stages, partition), partition.chunk
        return replace(plan, strides={b: n // rows * rows if b.batched else n for b, n in plan.strides.items()})

    monkeypatch.setattr(pipeline, "allocate", allocate)
    return perceptron((30, 64, 1), 512, between=["batch_norm", "relu"], tasks=["train"], **ZEN_5), "the next chunk's"


def fuse_across_the_pass_over_rows(monkeypatch):
    monkeypatch.setattr(fuse, "levels", lambda earlier: dict.fromkeys(earlier, 0))
    return perceptron((8, 32, 3), 5000, loss="kl_divergence", batch_size="full", tasks=["train"], **ZEN_5), "no limit"


@pytest.mark.parametrize(
    "undo_a_fix", [go_dynamic_whatever_the_prologues_do, round_chunk_strides_down, fuse_across_the_pass_over_rows]
)
def test_it_refuses_the_miscompiles_of_the_first_release(undo_a_fix):
    with pytest.MonkeyPatch.context() as monkeypatch:
        case, fault = undo_a_fix(monkeypatch)
        reason = check(case, run=False).reason
    assert reason.startswith("VerificationError")
    assert fault in reason
    assert check(case, run=False).verdict == "passed"


def plan_of(network, rows):
    plan = Passes(descent(network), rows).plan
    verify_plan(plan)
    return plan


@pytest.fixture(
    scope="module",
    params=[
        (lambda: conv_net(19), 200),
        (lambda: chain(300, 130, 515), 20),
        (lambda: recurrent(True), 1300),
        (attention, 450),
    ],
    ids=["batch norm", "large weights", "loop", "lookup"],
)
def plan(request):
    network, rows = request.param
    return plan_of(network(), rows)


def with_item(plan, old, *new):
    def items(stage):
        return [each for item in stage.items for each in (new if item is old else [item])]

    return replace(plan, stages=[replace(stage, items=items(stage)) for stage in plan.stages])


def nests_of(plan):
    return [item for stage in plan.stages for item in stage.items if not isinstance(item, TimeLoop)]


def test_every_barrier_is_needed(plan):
    barriers = [stage for stage in plan.stages if stage.barrier]
    assert barriers
    for needed in barriers:
        with pytest.raises(VerificationError, match=r"barrier|overlaps another live"):
            verify_plan(
                replace(plan, stages=[replace(each, barrier=False) if each is needed else each for each in plan.stages])
            )


def test_every_kernel_that_fills_scratch_memory_is_needed(plan):
    writers = [nest for nest in nests_of(plan) if any(buffer.space == "scratch" for buffer in nest.writes)]
    assert writers
    for nest in writers:
        if all(other is nest or set(other.writes).isdisjoint(nest.writes) for other in writers):
            with pytest.raises(VerificationError, match="never written"):
                verify_plan(with_item(plan, nest))


def test_a_buffer_that_is_too_small(plan):
    for buffer, size in plan.arena.sizes.items():
        arena = replace(plan.arena, sizes={**plan.arena.sizes, buffer: size // 2 if size > 128 else 0})
        with pytest.raises(VerificationError, match="out of bounds"):
            verify_plan(replace(plan, arena=arena))


def test_buffers_in_one_place(plan):
    arena = replace(plan.arena, offsets=dict.fromkeys(plan.arena.offsets, 0))
    with pytest.raises(VerificationError, match="overlaps another live buffer"):
        verify_plan(replace(plan, arena=arena))


def test_a_sum_that_finishes_its_last_tile_of_rows():
    plan = plan_of(chain(300, 130, 515), 20)
    nest = next(nest for nest in nests_of(plan) if any(loop.axis.limit and not loop.vector for loop in nest.inner))
    with pytest.raises(VerificationError, match="padding rows"):
        verify_plan(with_item(plan, nest, replace(nest, inner=tuple(replace(loop, unroll=4) for loop in nest.inner))))


def test_a_loop_over_rows_that_has_lost_its_limit():
    plan = plan_of(chain(40, 40), 300)
    axes = {loop.axis for nest in nests_of(plan) for loop in (*nest.outer, *nest.inner) if loop.axis.limit}
    assert len(axes) > 3
    for axis in axes:
        with mock.patch.dict(vars(axis), limit=None), pytest.raises(VerificationError, match="runs on past the rows"):
            verify_plan(plan)


def test_threads_that_divide_overlapping_windows():
    plan = plan_of(conv_net(64), 3)
    nest = next(nest for nest in nests_of(plan) if any(instruction.op == "accumulate" for instruction in nest.body))
    with pytest.raises(VerificationError, match="meets another thread's"):
        verify_plan(
            with_item(plan, nest, replace(nest, outer=tuple(replace(loop, parallel=True) for loop in nest.outer)))
        )


def test_regions_agree_with_sets_of_addresses():
    generator = np.random.default_rng(0)

    def draw():
        boxes, addresses = set(), set()
        for _ in range(generator.integers(1, 4)):
            offset, steps = (
                int(generator.integers(20)),
                generator.integers((-6, 1), (13, 6), (generator.integers(4), 2)),
            )
            boxes.add(Box.of(offset, steps.tolist()))
            walks = [stride * np.arange(count) for stride, count in steps]
            addresses |= {offset + sum(point) for point in itertools.product(*walks)}
        return frozenset(boxes), addresses

    covered = 0
    for _ in range(2000):
        (outer, outer_set), (inner, inner_set) = draw(), draw()
        assert regions.size(outer) == len(outer_set)
        assert (min(box.start for box in outer), max(box.stop for box in outer)) == (min(outer_set), max(outer_set) + 1)
        assert regions.covers(outer, inner) == (inner_set <= outer_set)
        covered += inner_set <= outer_set
    assert covered > 20


def test_a_failure_inside_is_a_short_error_that_says_how_to_report_it(monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPHC_CACHE", str(tmp_path))
    monkeypatch.setattr(pipeline, "schedule", lambda *_, **__: [][0])
    with pytest.raises(InternalError, match=r"(?s)graphc failed inside \(IndexError.*bug in graphc.*report it"):
        gc.Model(gc.Input(shape=[3]) >> gc.Dense(2)).predict(np.ones((1, 3)))


@pytest.mark.parametrize("shown", ["", "1"])
def test_a_command_shows_a_traceback_only_if_asked(monkeypatch, shown):
    monkeypatch.setenv("GRAPHC_TRACEBACK", shown)
    monkeypatch.setattr("graphc_compiler.display.table", lambda *_, **__: {}["key"])
    result = graphc("display", "specs/iris.yaml")
    assert result.status == 1
    assert "graphc failed inside (KeyError" in result.stderr
    assert ("Traceback" in result.stderr) == bool(shown)
