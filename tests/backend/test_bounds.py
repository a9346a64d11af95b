"""No kernel leaves its buffers, and the runtime refuses arrays that would make one."""

import numpy as np
import pytest

from graphc.engine import Engine
from graphc_compiler import ir
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from support import jobs

GUARDED = """
from graphc_runtime.execution import workspace
from graphc_runtime.execution import store
from support import compiled, networks
from support.guards import fenced, fenced_copy
store.aligned_zeros = workspace.aligned_zeros = lambda size: fenced(-(-size // 64) * 64, {at_end})[:size]
narrow = networks.chain(15, 17, 1, 23)
for network, size in [(narrow, 7), (narrow, None), (networks.chain(300, 130, 515), 20), (networks.conv_net(3), 40),
                      (networks.recurrent(False), 3), (networks.attention(), 150),
                      (networks.rectified(9, 301, 263, 3), 70), (networks.chain(3, 20, 2), 5000)]:
    function = compiled.descent(network) if size else Function({{"y": network}})
    data = compiled.random_data(function, size or 301, np.random.default_rng(0))
    data = {{name: fenced_copy(array, {at_end}) for name, array in data.items()}}
    compiled.check(function, size, rows=[size or 301, 2], data=data, threads=2)
print("whole")
"""


@pytest.mark.parametrize("at_end", [True, False])
def test_guard_pages_round_data_weights_and_scratch_are_never_touched(at_end):
    assert jobs.finish(jobs.start(GUARDED.format(at_end=at_end))) == "whole"


def test_indices_are_clamped():
    indices = ir.placeholder("data", "x", (ir.BATCH,), "int32")
    engine = Engine(ir.Function({"y": ir.gather(ir.table([10, 20, 30]), indices)}), Store({}))
    assert engine.run({"x": np.int32([-(2**31), 1, 2**31 - 1])}).outputs["y"].tolist() == [10, 20, 30]


def test_wrong_shapes_and_rows_are_refused():
    engine, data = jobs.wide_engine()
    with pytest.raises(GraphcError, match=r"rows of shape \(90,\)"):
        engine.run({"x": data["x"][:, :89]})
    for rows in ([0, 3000], [-1, 5]):
        with pytest.raises(GraphcError, match="among the data's 3,000"):
            engine.run(data, np.int32(rows))


def test_rows_past_two_to_the_31_elements_are_reached():
    width, rows = 2**16, 2**15 + 2
    huge = np.zeros((rows, width), np.uint8)  # its pages are never touched, but for the last row's
    huge[-1, -1] = 7
    engine = Engine(ir.Function({"y": ir.placeholder("data", "x", (ir.BATCH, width)).sum(1)}), Store({}))
    assert engine.run({"x": huge}, np.int32([rows - 1, 0])).outputs["y"].tolist() == [7, 0]
