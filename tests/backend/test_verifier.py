"""The verifier accepts what the passes make, and refuses plans that have been spoiled in each way that matters."""

import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import graphc as gc
from fuzz.checking import check
from graphc_compiler.passes import fuse, nesting, pipeline
from graphc_compiler.passes.kernels import Repeat
from graphc_compiler.passes.pipeline import make_plan
from graphc_compiler.target import TARGETS
from graphc_compiler.verifier import PlanError, regions, verify
from graphc_compiler.verifier.regions import Box
from graphc_runtime.errors import InternalError
from graphc_runtime.execution.program import Feed
from support.cases import ZEN_5, perceptron
from support.commands import graphc
from support.compiled import descent
from support.networks import attention, chain, conv_net, recurrent


def queue_whatever_the_preludes_do(monkeypatch):
    monkeypatch.setattr(
        nesting, "can_queue", lambda nest: [loop for loop in nest.outer if loop.shared] == [*nest.outer[:1]]
    )
    return perceptron((784, 4096, 10), 32, tasks=["predict"], **ZEN_5), "another thread may have written"


def round_chunk_strides_down(monkeypatch):
    def plan_memory(stages, layouts, partition, exact=pipeline.plan_memory):
        memory, rows = exact(stages, layouts, partition), partition.chunk
        return replace(memory, strides={b: n // rows * rows if b.batched else n for b, n in memory.strides.items()})

    monkeypatch.setattr(pipeline, "plan_memory", plan_memory)
    return perceptron((30, 64, 1), 512, between=["batch_norm", "relu"], tasks=["train"], **ZEN_5), "the next chunk's"


def fuse_across_the_pass_over_rows(monkeypatch):
    monkeypatch.setattr(fuse, "levels", lambda earlier: dict.fromkeys(earlier, 0))
    return perceptron((8, 32, 3), 5000, loss="kl_divergence", batch_size="full", tasks=["train"], **ZEN_5), "no limit"


@pytest.mark.parametrize(
    "undo_a_fix", [queue_whatever_the_preludes_do, round_chunk_strides_down, fuse_across_the_pass_over_rows]
)
def test_it_refuses_the_miscompiles_of_the_first_release(undo_a_fix):
    with pytest.MonkeyPatch.context() as monkeypatch:
        case, fault = undo_a_fix(monkeypatch)
        reason = check(case, run=False).reason
    assert reason.startswith("PlanError")
    assert fault in reason
    assert check(case, run=False).verdict == "passed"


def plan_of(network, rows):
    function = descent(network)
    plan = make_plan(
        function, {name: Feed(x.dtype) for name, x in function.inputs("data").items()}, rows, TARGETS["avx2"]
    )
    verify(plan)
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


def with_task(plan, old, *new):
    def tasks(stage):
        return [each for task in stage.tasks for each in (new if task is old else [task])]

    return replace(plan, stages=[replace(stage, tasks=tasks(stage)) for stage in plan.stages])


def nests_of(plan):
    return [task for stage in plan.stages for task in stage.tasks if not isinstance(task, Repeat)]


def test_every_barrier_is_needed(plan):
    barriers = [stage for stage in plan.stages if stage.barrier]
    assert barriers
    for needed in barriers:
        with pytest.raises(PlanError, match=r"barrier|overlaps another live"):
            verify(
                replace(plan, stages=[replace(each, barrier=False) if each is needed else each for each in plan.stages])
            )


def test_every_kernel_that_fills_scratch_memory_is_needed(plan):
    writers = [nest for nest in nests_of(plan) if any(buffer.space == "scratch" for buffer in nest.writes)]
    assert writers
    for nest in writers:
        if all(other is nest or set(other.writes).isdisjoint(nest.writes) for other in writers):
            with pytest.raises(PlanError, match="never written"):
                verify(with_task(plan, nest))


def test_a_buffer_that_is_too_small(plan):
    for buffer, size in plan.memory.arena.sizes.items():
        arena = replace(plan.memory.arena, sizes={**plan.memory.arena.sizes, buffer: size // 2 if size > 128 else 0})
        with pytest.raises(PlanError, match="out of bounds"):
            verify(replace(plan, memory=replace(plan.memory, arena=arena)))


def test_buffers_in_one_place(plan):
    arena = replace(plan.memory.arena, offsets=dict.fromkeys(plan.memory.arena.offsets, 0))
    with pytest.raises(PlanError, match="overlaps another live buffer"):
        verify(replace(plan, memory=replace(plan.memory, arena=arena)))


def test_a_sum_that_finishes_its_last_tile_of_rows():
    plan = plan_of(chain(300, 130, 515), 20)
    nest = next(nest for nest in nests_of(plan) if any(loop.axis.limit and not loop.vector for loop in nest.inner))
    with pytest.raises(PlanError, match="spare rows"):
        verify(with_task(plan, nest, replace(nest, inner=tuple(replace(loop, copies=4) for loop in nest.inner))))


def test_a_loop_over_rows_that_has_lost_its_limit():
    plan = plan_of(chain(40, 40), 300)
    axes = {loop.axis for nest in nests_of(plan) for loop in (*nest.outer, *nest.inner) if loop.axis.limit}
    assert len(axes) > 3
    for axis in axes:
        with mock.patch.dict(vars(axis), limit=None), pytest.raises(PlanError, match="runs on past the rows"):
            verify(plan)


def test_threads_that_divide_overlapping_windows():
    plan = plan_of(conv_net(64), 3)
    nest = next(nest for nest in nests_of(plan) if any(instruction.op == "accumulate" for instruction in nest.body))
    with pytest.raises(PlanError, match="meets another thread's"):
        verify(with_task(plan, nest, replace(nest, outer=tuple(replace(loop, shared=True) for loop in nest.outer))))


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
    monkeypatch.setattr(pipeline, "schedule", lambda *_: [][0])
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
