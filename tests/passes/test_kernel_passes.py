"""The passes from lowering to layout."""

import pytest

from graphc_compiler import ir
from graphc_compiler.cpu.target import TARGETS
from graphc_compiler.ir import Function
from graphc_compiler.kernels.fuse import fuse
from graphc_compiler.kernels.indexing import ROWS, SLOTS, Argument
from graphc_compiler.kernels.kernel import TimeLoop
from graphc_compiler.kernels.lower import lower
from graphc_compiler.kernels.printing import format_kernels
from graphc_runtime.execution.program import Element, Feed
from support.compiled import descent
from support.kernels import Passes
from support.networks import attention, chain, conv_net, data, dense, rectified, recurrent, weight


def lowered(function, dtype="float32", rows=8):
    return lower(function, {"x": Feed(dtype)}, rows, longest_scatter=1000)


def count(op, kernels):
    return sum(instruction.op == op for kernel in kernels for instruction in kernel.body)


def spaces(buffers):
    return {buffer.space for buffer in buffers}


def test_lower_makes_a_product_one_kernel_with_its_sizes():
    (product,) = (kernel for kernel in lowered(Function({"y": dense(data(5), 7, "layer")})) if kernel.summed)
    assert [[axis.extent for axis in axes] for axes in (product.axes, product.summed)] == [[ROWS.extent, 7], [5]]
    assert (product.product.multiplies, product.product.weight_bytes, product.chunked) == (35, 140, False)


def test_lower_stores_a_value_only_if_two_kernels_need_it():
    shared, once = ir.exp(data(5)), ir.tanh(data(5))
    kernels = lowered(Function({"sum": (shared + once).sum(1), "max": shared.max(1)}))
    assert count("exp", kernels) == count("tanh", kernels) == 1
    assert [bool(kernel.summed) for op in ("exp", "tanh") for kernel in kernels if count(op, [kernel])] == [False, True]


def test_lower_keeps_the_size_of_the_datas_elements():
    gather, *_ = lowered(Function({"y": data(5) * 2}), "uint8")
    (source,) = (buffer for buffer in gather.reads if buffer.space == "data")
    assert (source.element, source.nbytes, gather.writes[0].nbytes) == (Element.UINT8, 5, 20)


def test_lower_never_unrolls_a_loop_over_time():
    loops = [item for item in lowered(descent(recurrent(reverse=False))) if isinstance(item, TimeLoop)]
    assert [(loop.length, loop.reverse) for loop in loops] == [(5, False), (5, True)]


@pytest.mark.parametrize("scale", [ir.learning_rate(), ir.table(range(19))], ids=["in place", "cleared"])
def test_lower_never_fills_a_large_tables_gradient(scale):
    table = weight("table", 5000, 19)
    (gradient,) = ir.gradients(ir.tanh(ir.gather(table, data(4, dtype="int32"))).sum(), [table])
    kernels = lowered(Function(updates={table: table - scale * gradient}), "int32")
    writes = [each for kernel in kernels for each in kernel.body if each.writes and each.buffer.space == "persistent"]
    assert [(each.op, each.lookup is not None) for each in writes] == [("accumulate", True), ("store", True)]


def test_lower_gives_the_same_kernels_on_every_processor():
    texts = {format_kernels(Passes(descent(conv_net(5)), 300, vectors=name).after["lower"]) for name in TARGETS}
    assert len(texts) == 1


def test_chunk_gives_each_sum_over_rows_partial_results_and_a_kernel_to_combine_them():
    passes = Passes(descent(chain(5, 7)), 5000)
    sums = [kernel for kernel in passes.before["chunk"] if ROWS in kernel.summed]
    partial = [kernel for kernel in passes.after["chunk"] if kernel.writes[0].partial]
    combining = [kernel for kernel in passes.after["chunk"] if kernel.summed == (SLOTS,)]
    assert len(sums) == 3
    assert [kernel.writes for kernel in combining] == [kernel.writes for kernel in sums]
    assert [kernel.reads for kernel in combining] == [kernel.writes for kernel in partial]
    assert all(k.chunked and any(i.argument is Argument.STARTS_SLOT for i in k.body) for k in partial)


def test_chunk_leaves_scatters_and_products_of_large_weights_whole():
    scatters = [k for k in Passes(descent(attention()), 450).kernels("chunk") if count("accumulate", [k])]
    passes = Passes(descent(chain(600, 600, 3)), 200)
    assert [kernel.chunked for kernel in scatters] == [False]
    assert {(k.product.weights, k.chunked) for k in passes.products("chunk") if k.product} == {
        (360_000, False),
        (1800, True),
    }


def test_chunk_has_as_many_slots_as_a_long_step_can_afford():
    assert [Passes(descent(chain(8, 32, 8)), rows).partition.slots for rows in (64, 10_000, 200_000)] == [1, 8, 64]


@pytest.mark.parametrize(("sparse", "copies"), [(True, 1), (False, 0)])
def test_transpose_copies_an_input_whose_zeros_can_be_skipped(sparse, copies):
    passes = Passes(descent(chain(200, 64)), 64, sparse=sparse)
    transposed = [buffer for kernel in passes.after["transpose"] for buffer in kernel.writes if buffer.transposed]
    assert len(transposed) == copies
    assert sum(buffer.transposed for k in passes.after["transpose"] if ROWS in k.summed for buffer in k.reads) == copies


@pytest.mark.parametrize(("width", "rows", "ahead"), [(200, 64, [0, 5]), (8, 64, [0]), (200, None, [0])])
def test_prefetch_looks_ahead_only_for_long_shuffled_rows(width, rows, ahead):
    gather = Passes(descent(chain(width, 3)), rows).after["prefetch"][0]
    assert sorted(each.at.offset for each in gather.body if each.buffer and each.buffer.space == "order") == ahead
    assert count("prefetch", [gather]) == len(ahead) - 1


def test_fuse_gives_a_product_its_bias_and_activation():
    first, _ = Passes(Function({"y": rectified(20, 64, 1)}), 32).products("fuse")
    assert {first.body[number].op for number in first.parts.epilogue} >= {"add", "maximum", "store"}
    assert len(first.writes) == 1


def test_fuse_updates_a_weight_in_the_kernel_that_sums_its_gradient():
    gradients = [k for k in Passes(descent(chain(20, 64)), 32).products("fuse") if ROWS in k.summed]
    assert ["weights"] in ([buffer.space for buffer in kernel.writes] for kernel in gradients)


def test_fuse_keeps_apart_two_reductions_of_which_one_needs_the_other():
    kernels = fuse(lowered(Function({"y": ir.softmax(data(9))})), 160, 16)
    assert [(count("max", [kernel]), count("sum", [kernel])) for kernel in kernels if kernel.summed] == [(1, 0), (0, 1)]


def test_fuse_keeps_to_its_limit():
    kernels = lowered(descent(chain(5, 7, 3)))
    assert len(fuse(kernels, 160, 16)) < len(fuse(kernels, 12, 16)) < len(fuse(kernels, 0, 16)) == len(kernels)


def test_gather_by_owner_has_each_thread_gather_the_features_that_it_will_read():
    passes = Passes(descent(chain(2048, 128)), 32)
    before, after = (
        next(k for k in side["gather-by-owner"] if "data" in spaces(k.reads)) for side in (passes.before, passes.after)
    )
    assert not any(axis.owned for axis in before.axes)
    assert [axis.extent for axis in after.axes if axis.owned] == [4]
    assert not after.chunked


def layouts(passes, size):
    return {buffer.layout for kernel in passes.kernels("layout") for buffer in kernel.writes if buffer.size == size} - {
        None
    }


def test_layout_puts_rows_side_by_side_where_a_layer_is_too_narrow_to_fill_a_vector():
    assert {layout.row_stride for layout in layouts(Passes(descent(chain(4, 3, 2)), 1024), 3)} == {1}


def test_layout_pads_rows_that_would_crowd_the_cache():
    passes = Passes(Function({"y": chain(3, 1024, 1024, 3)}), 5)
    assert {(layout.row_stride, layout.feature_stride) for layout in layouts(passes, 1024)} == {(1024 + 16, 1)}


def test_layout_makes_one_loop_of_neighbouring_axes_and_sizes_the_loop_over_rows():
    passes = Passes(Function({"y": ir.tanh(data(3, 5, 7))}), 6)
    assert {tuple(axis.extent for axis in kernel.axes) for kernel in passes.kernels("layout")} == {
        (passes.partition.chunk, 105)
    }
