"""The passes from tiling to the finished plan."""

import math

import pytest

from graphc_compiler.cpu.target import TARGETS
from graphc_compiler.cpu.verify import verify_plan
from graphc_compiler.ir import Function
from graphc_compiler.kernels.kernel import TimeLoop, dependencies
from support.compiled import descent
from support.kernels import Passes
from support.networks import attention, chain, conv, conv_net, data, rectified, recurrent


def longest(passes):
    return max(passes.kernels("tile"), key=lambda nest: nest.flops)


def loops_in(nest):
    return [loop for _, loops in nest.walk() for loop in loops]


@pytest.mark.parametrize("vectors", TARGETS)
def test_tile_fills_most_registers_with_a_products_sums(vectors):
    nest, registers = (
        longest(Passes(Function({"y": chain(256, 256)}), None, vectors=vectors)),
        TARGETS[vectors].registers,
    )
    assert sum(loop.vector for loop in nest.outer) == 1
    assert registers / 2 <= math.prod(loop.unroll for loop in nest.outer) < registers


def test_tile_packs_a_large_weight_in_private_memory_for_many_rows():
    (packing,) = longest(Passes(Function({"y": chain(1024, 1024)}), 256)).prologues
    assert [buffer.space for buffer in (packing.reads[0], *packing.writes)] == ["weights", "private"]


def test_tile_streams_a_large_weight_past_few_rows():
    nest = longest(Passes(Function({"y": chain(403, 261)}), 12))
    assert [part.inner[0].axis.extent for part in nest.prologues] == [403 % 16, 16]


def test_tile_packs_a_loops_weight_once_before_the_loop():
    items = Passes(descent(recurrent(reverse=False, units=64)), 300).after["tile"]
    nests, loops = ([item for item in items if isinstance(item, TimeLoop) == kind] for kind in (False, True))
    packings = [nest for nest in nests if {buffer.key for buffer in nest.reads} == {"recurrent"}]
    assert len(loops) == 2
    for packing, loop in zip(packings, loops, strict=True):
        assert packing.writes[0] in loop.reads
        assert not packing.chunked


@pytest.mark.parametrize("sparse", [True, False])
def test_tile_skips_zeros_only_in_sparse_data(sparse):
    nest = longest(Passes(Function({"y": chain(512, 128)}), 256, sparse=sparse))
    assert any(loop.nonzeros_of for loop in loops_in(nest)) == sparse


@pytest.mark.parametrize("vectors", TARGETS)
def test_tile_never_spans_the_parts_of_two_owners(vectors):
    passes = Passes(descent(chain(784, 128, 10)), 64, vectors=vectors, sparse=True)
    owned = [loop for nest in passes.kernels("tile") for loop in loops_in(nest) if loop.axis.owned]
    assert owned
    assert all(loop.unroll == 1 and not loop.vector for loop in owned)


def test_tile_skips_the_zeros_of_relu_in_blocks():
    nests = Passes(descent(rectified(9, 301, 263, 3)), 70).kernels("tile")
    assert any(loop.nonzeros_of and loop.block_of for nest in nests for loop in loops_in(nest))


@pytest.mark.parametrize(("terms", "carries"), [(4000, False), (10**6, True)])
def test_tile_carries_a_long_sum_into_float64(terms, carries):
    assert any(loop.carry_every for loop in longest(Passes(Function({"y": data(terms).sum(1)}), 1)).inner) == carries


@pytest.mark.parametrize(("widths", "rows", "dynamic"), [((1030, 1100), 130, True), ((300, 300), 20, False)])
def test_tile_gives_only_long_products_dynamic_shares(widths, rows, dynamic):
    nest = longest(Passes(descent(chain(*widths)), rows))
    assert (nest.parallel, nest.dynamic) == (True, dynamic)


def test_tile_divides_an_outer_loop_if_one_tile_spans_the_preferred_axis():
    nest = longest(Passes(Function({"y": conv(data(32, 32, 3), 32, "first", padding=1)}), 1))
    assert [loop.iterations(8) for loop in nest.outer if loop.parallel] == [32, 1]


def test_tile_divides_a_second_loop_for_many_threads_but_keeps_its_tiles():
    few, many = (Passes(descent(chain(1030, 1100, 3)), 130, threads=threads).kernels("tile") for threads in (2, 64))

    def tiles(nests):
        return [[(loop.axis.extent, loop.unroll, loop.vector) for loop in loops_in(nest)] for nest in nests]

    def shares(nests):
        return min(
            math.prod(loop.iterations(8) for loop in nest.outer if loop.parallel)
            for nest in nests
            if nest.flops > 10**8
        )

    assert tiles(few) == tiles(many)
    assert shares(few) < 64 <= shares(many)


@pytest.mark.parametrize(("rows", "hosts"), [(5000, 1), (None, 0)])
def test_lookahead_prefetches_all_of_the_next_chunk_if_rows_are_shuffled(rows, hosts):
    passes = Passes(descent(chain(3, 20, 2)), rows)
    found = [nest for nest in passes.kernels("lookahead") if any(loop.resumes_after for loop in loops_in(nest))]
    assert len(found) == hosts
    for nest in found:
        visits = math.prod(loop.iterations(8) for loop in nest.outer)
        assert visits * nest.prologues[0].outer[0].resumes_after >= passes.partition.chunk


def test_schedule_passes_over_the_chunks_once_unless_rows_depend_on_one_another():
    stages = (Passes(descent(network), 600).after["schedule"] for network in (chain(9, 30, 30, 2), conv_net(4)))
    plain, normalized = (sum(stage.chunked for stage in each) for each in stages)
    assert plain == 1 < normalized


def test_schedule_keeps_every_dependency():
    passes = Passes(descent(conv_net(19)), 200)
    order = [item for stage in passes.after["schedule"] for item in stage.items]
    assert len(order) == len(passes.before["schedule"])
    for item, earlier in dependencies(passes.before["schedule"]).items():
        assert all(order.index(other) < order.index(item) for other in earlier)


def test_schedule_has_no_barrier_for_one_thread():
    passes = Passes(descent(chain(3, 4, 2)), 8)
    assert not passes.partition.parallel
    assert not any(stage.barrier for stage in passes.after["schedule"])


def test_allocate_needs_no_more_memory_for_a_deeper_network_that_only_predicts():
    shallow, deep = (Passes(Function({"y": chain(*[40] * depth)}), None).plan for depth in (5, 20))
    assert shallow.local.size / shallow.partition.chunk == deep.local.size / deep.partition.chunk
    assert not any(buffer.batched for buffer in deep.arena.offsets)


@pytest.mark.parametrize("vectors", TARGETS)
@pytest.mark.parametrize(
    ("network", "rows"),
    [
        (lambda: chain(8, 32, 8), 200_000),
        (lambda: chain(16384, 128), 4),
        (lambda: conv_net(19), 2000),
        (attention, 450),
    ],
)
def test_plans_for_64_threads_are_proved(network, rows, vectors):
    plan = Passes(descent(network()), rows, vectors=vectors, threads=64).plan
    verify_plan(plan)
    assert plan.partition.parallel
    assert plan.partition.target.threads == 64
