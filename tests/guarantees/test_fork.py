"""A child can use graphc whatever its parent's other threads were doing when it was forked."""

import pytest

from support import jobs

FORK_WHEN_BUSY = """
import contextlib, faulthandler, signal, threading, time
from llvmlite.binding import ffi
import graphc as gc
from graphc_compiler import network
from graphc_compiler.cpu.language import llvm
from support.models import line

busy, x = threading.Event(), np.ones((3, 2), "f")

def slowly(function):
    def slow(*arguments, **keywords):
        if not busy.is_set():
            with {holding}:
                busy.set()
                time.sleep(0.5)
        return function(*arguments, **keywords)
    return slow

def work():
    while not done:
        line().predict(x)

{function} = slowly({function})
done, thread = False, threading.Thread(target=work)
thread.start()
assert busy.wait(120)
for _ in range(5):
    if (child := os.fork()) == 0:
        faulthandler.register(signal.SIGALRM, sys.stdout, chain=True)
        signal.alarm(60)
        model = line(seed=1)
        os._exit(not np.allclose(model.predict(x), x @ model.params["dense_0"]["kernel"]))
    print(os.waitpid(child, 0)[1], end=" ", flush=True)
done = True
"""


@pytest.mark.parametrize(
    ("function", "holding"),
    [
        ("llvm.object_code", "contextlib.nullcontext()"),
        ("network.Network.initial_weights", "contextlib.nullcontext()"),
        ("network.Network.initial_weights", "ffi.lib._lock"),
    ],
)
def test_a_fork_while_another_thread_compiles_or_predicts(tmp_path, function, holding):
    cache = {"GRAPHC_CACHE": tmp_path} if function == "llvm.object_code" else {}
    assert jobs.finish(jobs.start(FORK_WHEN_BUSY.format(function=function, holding=holding), **cache)) == "0 0 0 0 0"
