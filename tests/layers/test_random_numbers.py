"""No two draws of a network share their numbers."""

import zlib

import numpy as np

from graphc_compiler.ir import BATCH, constant, random_uniform, scan, tanh
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.layers.scope import Scope, Trace
from support.compiled import check, descent
from support.networks import data, weight

SHAPE = (BATCH, 50)


def numbers(draws):
    values = interpret(draws, {"data": {"rows": range(200)}})
    return np.stack([values[draw].ravel() for draw in draws])


def drawn_by(*nodes):
    trace = Trace(training=True)
    return numbers([Scope(trace, node, node).uniform(SHAPE) for node in nodes])


def test_draws_are_independent_within_a_node_and_whatever_the_names():
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo")
    draws = drawn_by("a", "a", "a", "a 1", "a.1", "plumless", "plumless", "buckeroo", "buckeroo")
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(len(draws)), atol=0.05)


def test_a_first_draw_depends_on_the_nodes_name_alone():
    """So that a stored checkpoint goes on with the numbers that it would have had."""
    np.testing.assert_array_equal(drawn_by("a", "a", "b")[::2], numbers([random_uniform(SHAPE, n) for n in "ab"]))


def test_a_draw_inside_a_loop_is_fresh_at_each_time():
    def step(state, slices):
        noise = Scope(Trace(training=True), "cell", "cell").uniform(SHAPE)
        return [tanh(state[0] * weight("keep", 50) + slices[0] * noise)], [noise]

    (last,), (noise,) = scan(step, [constant(0, SHAPE)], [data(4, 50)])
    by_time = interpret([noise], {"data": {"x": np.zeros((200, 4, 50))}, "weight": {"keep": np.ones(50)}})[noise]
    np.testing.assert_allclose(np.corrcoef(by_time.swapaxes(0, 1).reshape(4, -1)), np.eye(4), atol=0.05)
    check(descent(last), 40)
