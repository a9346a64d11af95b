"""Machine code against the interpreter, one primitive or pattern at a time."""

from dataclasses import replace

import numpy as np
import pytest

from fuzz import paths
from graphc_compiler import ir
from graphc_compiler.cpu import target
from graphc_compiler.ir import BATCH, Function
from graphc_runtime.execution.program import Feed
from support.compiled import check, descent
from support.networks import attention, chain, conv, conv_net, data, dense, rectified, recurrent, weight


def paths_of(engine, rows, feed=None):
    return paths.in_plan(engine.compilation({"x": feed or Feed("float32")}, rows).plan)


@pytest.fixture(params=["avx2", "avx512", "neon"])
def vectors(request, monkeypatch):
    """Code for another processor, with the usual caches, so that the passes choose alike on every machine."""
    monkeypatch.setenv("GRAPHC_VECTORS", request.param)
    monkeypatch.setattr(target, "_cache_sizes", dict)
    monkeypatch.setattr(target, "_host", target._host.__wrapped__)


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize(
    ("widths", "batch"),
    [((1, 3, 4, 5, 7, 8, 9), 1), ((15, 16, 17, 1, 23, 25), 7), ((31, 33, 2, 47, 49), 33), ((63, 65, 97, 6), 700)],
)
def test_products_around_the_lane_and_tile_widths(widths, batch):
    check(descent(chain(*widths)), batch, rows=sorted({1, *range(max(batch - 9, 1), batch + 1), batch // 2 + 1}))


def test_a_batch_of_many_chunks_fetches_its_rows_early():
    engine = check(descent(chain(3, 20, 2)), 5000, rows=[5000, 4097])
    assert "lookahead: next chunk" in paths_of(engine, 5000)


@pytest.mark.parametrize("widths", [(300, 130, 515), (301, 20, 1100, 64)])
@pytest.mark.parametrize("batch", [1, 21, 600, None])
def test_large_weights(batch, widths):
    check(descent(chain(*widths)), batch, rows=None if batch else [2, 1000])


@pytest.mark.parametrize("vectors", ["avx2"], indirect=True)
@pytest.mark.usefixtures("vectors")
def test_few_rows_stream_a_large_weight():
    engine = check(descent(chain(403, 261, 5)), 12, rows=[12, 5, 1])
    assert "tile: streamed" in paths_of(engine, 12)


@pytest.mark.usefixtures("vectors")
def test_threads_take_the_tiles_of_a_long_product_as_they_come_free():
    engine = check(descent(chain(1030, 1100, 3)), 130, rows=[130, 3], threads=3)
    assert "tile: dynamic shares" in paths_of(engine, 130)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("batch", [70, None])
def test_zeros_are_skipped(batch, dtype):
    generator = np.random.default_rng(0)
    x = (generator.integers(1, 4, (300, 206)) * (generator.random((300, 206)) < 0.1)).astype(dtype)
    function = descent(dense(data(206) * 0.1, 75, "first"))
    engine = check(function, batch, rows=[70, 65, 3], data={"x": x})
    assert {"tile: zeros skipped", "tile: zeros skipped in blocks"} & paths_of(
        engine, batch, engine.feeds({"x": x})["x"]
    )


@pytest.mark.parametrize(("vectors", "batch"), [("avx2", 70), ("avx2", 700), ("neon", None)], indirect=["vectors"])
@pytest.mark.usefixtures("vectors")
def test_the_zeros_after_relu_are_skipped_block_by_block(batch):
    engine = check(descent(rectified(9, 301, 263, 3)), batch, rows=[batch or 600, 66, 1])
    assert "tile: zeros skipped in blocks" in paths_of(engine, batch)


@pytest.mark.parametrize(("channels", "batch"), [(3, 40), (19, 5), (19, 200)])
def test_convolution_with_batch_norm(channels, batch):
    check(descent(conv_net(channels)), batch)


@pytest.mark.parametrize(("height", "width", "padding", "products"), [(8, 6, 1, 4), (10, 10, 0, 4), (3, 34, 1, 6)])
def test_wide_convolutions_take_fewer_multiplications(height, width, padding, products):
    x = conv(dense(data(height, width, 2), 25, "first"), 27, "second", padding=padding)
    compilation = check(descent(x), 9).compilation({"x": Feed("float32")}, 9)
    flops = [probe.flops for probe in replace(compilation, profiled=True).source.probes]
    assert flops.count(2 * 25 * 27 * x.shape[1] * x.shape[2] * products) == 2 + padding


@pytest.mark.parametrize(
    ("reverse", "units", "batch"), [(False, 10, 3), (True, 10, 300), (False, 150, 40), (True, 150, 2)]
)
def test_loops(reverse, units, batch):
    check(descent(recurrent(reverse, units)), batch, tolerance=1e-4)


@pytest.mark.parametrize("batch", [2, 150])
def test_lookups_and_batched_products(batch):
    check(descent(attention()), batch)


@pytest.mark.usefixtures("vectors")
def test_layout_and_index_primitives():
    x, labels = dense(data(6, 5), 11, "first"), data(dtype="int32", name="labels")
    parts = [ir.slice_axis(x, 1, None, None, -2), ir.pad(x, [(0, 0), (1, 2), (0, 0)], fill=0.5)]
    y = ir.permute(ir.concat(parts, 1), (0, 2, 1)).reshape((BATCH, 132)) * ir.table(np.linspace(-1, 1, 132))
    y = ir.where(ir.random_uniform(y.shape, "mask") < 0.7, y, 0) + ir.to_float(ir.one_hot(labels, 132))
    check(descent(ir.log_softmax(y) * 0.1), 37)


def test_updates_all_see_the_old_values():
    first, second = weight("first", 19), weight("second", 19)
    updates = {first: second + data(19).sum(0), second: first * ir.learning_rate()}
    check(Function(totals={"norm": (first * second).sum()}, updates=updates), 9)


def test_outputs_of_other_types():
    x = data(5)
    check(Function({"positive": x > 0, "rounded": ir.to_int(x * 10), "peak": x.max(1)}), None, rows=[1, 2, 700])


def test_zeros_are_skipped_only_in_a_sum_of_products():
    x, table = ir.expand_dims(ir.maximum(data(200), 0), 2), weight("table", 200, 64)
    check(Function({"sums": (x + table).sum(1), "peaks": (x * -(table * table)).max(1)}), 40)


def test_a_pooled_layer_runs_on_the_pooled_values():
    x = ir.tanh(dense(data(40, 5), 7, "first"))
    compilation = check(descent((x + dense(ir.tanh(dense(x, 128, "second")), 7, "third")).mean(1)), 9).compilation(
        {"x": Feed("float32")}, 9
    )
    flops = [probe.flops for probe in replace(compilation, profiled=True).source.probes]
    assert flops.count(2 * 40 * 7 * 128) == 3  # the second layer and its two gradients


@pytest.mark.parametrize("batch", [1, 9])
def test_products_with_a_repeated_operand(batch):
    check(descent(dense(ir.tanh(dense(data(40, 5), 128, "first")), 7, "second").mean(1)), batch)


@pytest.mark.parametrize("scale", [ir.learning_rate(), ir.table(np.arange(19.0))], ids=["in place", "cleared"])
def test_a_large_table_is_touched_only_where_it_is_used(scale):
    table = weight("table", 5000, 19)
    (gradient,) = ir.gradients(ir.tanh(ir.gather(table, data(4, dtype="int32"))).sum(), [table])
    engine = check(Function(updates={table: table - scale * gradient}), 9, rows=[9, 9, 2])
    assert {"lower: scatter", "lower: table kept at zero"} <= paths_of(engine, 9, Feed("int32"))


def test_a_scatter_whose_iterations_are_all_alike_adds_for_each():
    entry = ir.gather(weight("table", 5), ir.constant(1, (BATCH,), "int32"))
    counts = ir.scatter_add(ir.constant(1, (7,)), ir.constant(2, (7,), "int32"), 5)
    (gradient,) = ir.gradients(entry.sum(), [entry.inputs[0]])
    check(Function({"y": data(5) + counts}, {"gradient": gradient}), 8)


def test_constants_that_meet_in_a_kernel_follow_the_rules_of_the_ir():
    x, twos = data(5), ir.contract("i,i->i", ir.constant(1, (5,)), ir.constant(2, (5,)))
    outputs = {"not": x * ir.to_float(~(twos > 0)), "infinite": ir.minimum(ir.minimum(x, 1 / (twos - 2)), 1e39)}
    check(Function({**outputs, "saturated": x + ir.to_float(ir.to_int(ir.constant(3e9))) * 1e-9}), 8)
