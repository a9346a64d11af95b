"""The passes over the tensor IR."""

import pytest

from graphc_compiler import ir
from graphc_compiler.ir import BATCH, Function
from graphc_compiler.ir.leaves import Constant
from graphc_compiler.ir.recurrence import loop_membership
from graphc_compiler.ir.reductions import Contract, SplitContract
from graphc_compiler.ir.rewrites.simplify import simplify
from support.compiled import descent
from support.kernels import Passes, multiplications
from support.networks import chain, conv, data, dense, recurrent, weight


def operations(function, name):
    return [x for x in function.tensors() if getattr(x.op, "name", None) == name]


def test_simplify_merges_equal_tensors():
    outputs = simplify(Function({"first": ir.tanh(data(3)), "second": ir.tanh(data(3))})).outputs
    assert outputs["first"] is outputs["second"]


def test_simplify_folds_constants_and_drops_identities():
    one = ir.constant(3) - ir.constant(2)
    outputs = simplify(Function({"x": data(3), "same": data(3) * one + 0, "six": ir.constant(2, (BATCH,)) * 3})).outputs
    assert outputs["same"] is outputs["x"]
    assert outputs["six"].op == Constant((BATCH,), "float32", 6)


def test_simplify_works_before_a_broadcast_and_divides_once():
    scale = ir.broadcast_to(weight("scale", 3), (BATCH, 3))
    function = simplify(Function({"y": data(3) / ir.exp(scale)}))
    assert [x.shape for name in ("exp", "divide") for x in operations(function, name)] == [(3,), (3,)]


def test_simplify_drops_an_update_that_changes_nothing():
    assert not simplify(Function(updates={(old := weight("old", 3)): old * 1})).updates


@pytest.mark.parametrize(("channels", "rows", "share"), [(32, 8, 16 / 36), (8, 8, 1), (32, 1, 1)])
def test_winograd_takes_fewer_multiplications_where_there_is_enough_to_gain(channels, rows, share):
    passes = Passes(Function({"y": conv(data(10, 10, channels), channels, "filter")}), rows)
    assert multiplications(passes.after["winograd"]) == share * multiplications(passes.before["winograd"])


def test_sink_pools_before_a_dense_layer():
    passes = Passes(Function({"y": dense(data(40, 5), 7, "layer").mean(1)}), 9)
    assert [multiplications(side["sink"]) for side in (passes.before, passes.after)] == [40 * 5 * 7, 5 * 7]


@pytest.mark.parametrize(("rows", "in_loop"), [(32, 2), (2, 1)])
def test_sink_moves_a_widening_product_into_its_loop_if_there_are_enough_rows(rows, in_loop):
    function = Passes(Function({"y": recurrent(reverse=False)}), rows).after["sink"]
    assert sum(isinstance(x.op, Contract) for x in loop_membership(function.tensors())) == in_loop


@pytest.mark.parametrize(("rows", "scalars"), [(1, set()), (2, {"rows"})])
def test_specialize_knows_the_size_of_a_batch_of_one(rows, scalars):
    assert Passes(descent(chain(3, 2)), rows).after["specialize"].inputs("scalar").keys() == scalars


def parts_of(function):
    return [x.shape[1] for x in function.tensors() if isinstance(x.op, SplitContract)]


@pytest.mark.parametrize(
    ("inputs", "rows", "parts"), [(784, 64, [2]), (2048, 8, [16]), (16384, 4, [64]), (784, 4000, [])]
)
def test_split_sums_gives_longer_sums_more_owners(inputs, rows, parts):
    assert parts_of(Passes(descent(chain(inputs, 128)), rows).after["split-sums"]) == parts


def test_split_sums_leaves_weights_that_are_only_read():
    assert not parts_of(Passes(Function({"y": chain(784, 128)}), 64).after["split-sums"])
