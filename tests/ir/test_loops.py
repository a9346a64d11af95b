import numpy as np
import pytest

from graphc_compiler import ir
from graphc_compiler.ir import BATCH, ShapeError, contract, scan, tanh
from graphc_compiler.ir.recurrence import Scan, loop_membership
from graphc_compiler.ir.tensor import topological_order
from support.gradients import assert_gradients, random_input, values_of

SEQUENCE, STATE, SQUARE = (BATCH, 4, 3), (BATCH, 3), (3, 3)
ZEROS = ir.constant(0, STATE)


def recurrent(xs, initial, kernel, bias, reverse=False):
    def step(state, slices):
        h = tanh(contract("bi,io->bo", state[0], kernel) + slices[0] + bias)
        return [h], [h]

    (last,), (outputs,) = scan(step, [initial], [xs], reverse)
    return last, outputs


@pytest.mark.parametrize("reverse", [False, True])
def test_a_loop_matches_one_written_in_numpy(reverse):
    rng = np.random.default_rng(0)
    arrays = dict(random_input(str(number), shape, rng) for number, shape in enumerate([SEQUENCE, STATE, SQUARE, (3,)]))
    last, outputs = values_of(recurrent(*arrays, reverse), arrays)
    xs, h, kernel, bias = arrays.values()
    for time in range(4)[:: -1 if reverse else 1]:
        h = np.tanh(h @ kernel + xs[:, time] + bias)
        np.testing.assert_allclose(outputs[:, time], h)
    np.testing.assert_allclose(last, h)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "use", [lambda last, outputs: last, lambda last, outputs: outputs, lambda last, outputs: outputs.max(1) * last]
)
def test_gradients_of_a_recurrence(use, reverse):
    assert_gradients(lambda *inputs: use(*recurrent(*inputs, reverse)), SEQUENCE, STATE, SQUARE, (3,))


def two_loops_that_share_weights(xs, kernel, bias):
    last, outputs = recurrent(xs, ZEROS, kernel, bias)
    return recurrent(outputs, last, kernel, bias, reverse=True)[1]


def carries_that_swap(xs, a, b):
    (first, second), (seen,) = scan(lambda state, x: ([state[1], state[0] * x[0]], [state[0]]), [a, b], [xs])
    return first * second + seen.sum(1)


def values_from_outside_as_state_and_output(xs, outer):
    (last,), (products, same) = scan(lambda state, x: ([outer], [state[0] * x[0], outer]), [ZEROS], [xs])
    return products * same + ir.expand_dims(last, 1)


def a_weight_used_twice_after_an_offset(xs, offset, kernel):
    def step(state, x):
        once = contract("bi,io->bo", state[0] + offset, kernel)
        return [tanh(contract("bi,oi->bo", once * x[0], kernel))], []

    return scan(step, [ZEROS], [xs])[0][0]


def attention_to_a_memory(xs, memory):
    def step(state, x):
        weights = ir.softmax(contract("bi,bmi->bm", state[0] + x[0], memory))
        return [contract("bm,bmi->bi", weights, memory)], []

    return scan(step, [ZEROS], [xs])[0][0]


def a_lookup_by_a_counter(xs, table):
    def step(state, x):
        count, h = state
        return [count + 1, ir.where(x[0] > 0, h * ir.gather(table, count), h + x[0])], []

    return scan(step, [ir.constant(0, (BATCH,), "int32"), ZEROS + 1], [xs])[0][1]


def no_state(xs, kernel):
    return scan(lambda state, x: ([], [tanh(contract("bi,io->bo", x[0], kernel))]), [], [xs])[1][0]


def a_second_derivative(xs, kernel, bias):
    return ir.gradients(recurrent(xs, ZEROS, kernel, bias)[0], [xs])[0]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (two_loops_that_share_weights, [SQUARE, (3,)]),
        (carries_that_swap, [STATE, STATE]),
        (values_from_outside_as_state_and_output, [STATE]),
        (a_weight_used_twice_after_an_offset, [STATE, SQUARE]),
        (attention_to_a_memory, [(BATCH, 5, 3)]),
        (a_lookup_by_a_counter, [(4, 3)]),
        (no_state, [SQUARE]),
        (a_second_derivative, [SQUARE, (3,)]),
    ],
)
@pytest.mark.parametrize("length", [1, 4])
def test_gradients_of_unusual_loops(function, shapes, length):
    assert_gradients(function, (BATCH, length, 3), *shapes)


def test_the_gradient_is_one_loop_and_weights_are_summed_after_it():
    xs, kernel, bias = (ir.placeholder("data", "x", shape) for shape in (SEQUENCE, SQUARE, (3,)))
    order = topological_order(ir.gradients(recurrent(xs, ZEROS, kernel, bias)[0], [xs, kernel, bias]))
    assert [tensor.op.loop.reverse for tensor in order if isinstance(tensor.op, Scan)] == [False, True]
    assert all(tensor.batched for tensor in loop_membership(order))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda state, x: ([state[0].sum(1)], []), "must keep its type"),
        (lambda state, x: ([state[0] - x[0].mean(0)], []), "needs the batch axis"),
        (lambda state, x: (scan(lambda inner, _: (inner, []), state, x)[0], []), "cannot be nested"),
    ],
)
def test_a_loop_that_cannot_be_compiled_is_refused(step, message):
    with pytest.raises(ShapeError, match=message):
        scan(step, [ZEROS], [ir.placeholder("data", "x", SEQUENCE)])
